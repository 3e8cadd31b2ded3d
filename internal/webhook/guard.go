package webhook

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"syscall"
	"time"

	"github.com/volley/volley/internal/fault"
)

const callTimeout = 15 * time.Second

// Guard keeps webhooks off the operator's own network, but for these ranges.
type Guard []netip.Prefix

var errPrivate = errors.New("the address is not public; an operator can allow it with VOLLEY_WEBHOOK_ALLOW")

// special are the ranges that Go takes for public, and that are shared, reserved, or lead on to IPv4.
var special = func() (ranges []netip.Prefix) {
	for _, text := range []string{"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4", "::/8", "2001::/32", "2002::/16", "fec0::/10"} {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	return ranges
}()

func (g Guard) allows(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	holds := func(r netip.Prefix) bool { return r.Contains(address) }
	return slices.ContainsFunc(g, holds) || address.IsGlobalUnicast() && !address.IsPrivate() && !slices.ContainsFunc(special, holds)
}

// checkURL only spares the merchant a wait: what a name stands for is checked at each connection.
func (g Guard) checkURL(text string) error {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.Hostname() == "" {
		return fault.Invalid.New("invalid_url", "url must be an address such as https://shop.example/volley")
	}
	if address, err := netip.ParseAddr(parsed.Hostname()); err == nil && !g.allows(address) {
		return fault.Invalid.New("invalid_url", "%v", errPrivate)
	}
	return nil
}

// client follows no redirect and uses no proxy, and looks at the very address that it is about to connect to.
func (g Guard) client() *http.Client {
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if target, err := netip.ParseAddrPort(address); err != nil || !g.allows(target.Addr()) {
			return errPrivate
		}
		return nil
	}}
	return &http.Client{
		Timeout: callTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{DialContext: dialer.DialContext, IdleConnTimeout: 30 * time.Second, MaxIdleConnsPerHost: 16, MaxResponseHeaderBytes: 64 << 10},
	}
}
