package limit

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/volley/volley/internal/pause"
)

// Middleware charges each request the hits that hitsFor names. It answers 429 to one
// that is over a limit, holds one back for a [LeakyBucket]'s delay, and sets the headers.
func (l *Limiter) Middleware(hitsFor func(*http.Request) []Hit) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			decision, err := l.Allow(r.Context(), hitsFor(r)...)
			decision.SetHeaders(w.Header().Set)
			if err == nil {
				err = pause.For(r.Context(), decision.Delay)
			}
			switch {
			case err == nil && decision.Allowed:
				next.ServeHTTP(w, r)
			case err == nil, errors.Is(err, ErrCostTooHigh):
				http.Error(w, "Too many requests. Please try again later.", http.StatusTooManyRequests)
			case r.Context().Err() != nil:
				w.WriteHeader(http.StatusServiceUnavailable)
			default:
				l.config.Logger.Error("cannot apply a limit", "error", err)
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
	}
}

// SetHeaders gives set, such as http.Header.Set, the decision's headers:
// RateLimit and RateLimit-Policy, the older three that they replace, and for a
// refusal Retry-After. For an allowed request the reset is the latest that it can be.
func (d Decision) SetHeaders(set func(name, value string)) {
	if d.Rule.Name == "" {
		return
	}
	seconds := func(length time.Duration) string { return strconv.Itoa(int(math.Ceil(length.Seconds()))) }
	reset := seconds(d.Rule.Window)
	if d.RetryAfter > 0 {
		reset = seconds(d.RetryAfter)
		set("Retry-After", reset)
	}
	set("RateLimit", fmt.Sprintf("%+q;r=%d;t=%s", d.Rule.Name, d.Remaining, reset))
	set("RateLimit-Policy", fmt.Sprintf("%+q;q=%d;w=%s", d.Rule.Name, d.Rule.Limit, seconds(d.Rule.Window)))
	set("RateLimit-Limit", strconv.FormatInt(d.Rule.Limit, 10))
	set("RateLimit-Remaining", strconv.FormatInt(d.Remaining, 10))
	set("RateLimit-Reset", reset)
}

// ParseIP reads an address, with or without a port, in its one plain form.
func ParseIP(text string) (netip.Addr, error) {
	text = strings.TrimSpace(text)
	address, err := netip.ParseAddr(strings.Trim(text, "[]"))
	if withPort, portErr := netip.ParseAddrPort(text); err != nil && portErr == nil {
		address, err = withPort.Addr(), nil
	}
	return address.Unmap().WithZone(""), err
}

// ClientIP returns who made a request. It believes X-Forwarded-For only as far as
// trusted proxies wrote it, which is from the right.
func ClientIP(r *http.Request, trusted ...netip.Prefix) netip.Addr {
	client, _ := ParseIP(r.RemoteAddr)
	for _, line := range slices.Backward(r.Header.Values("X-Forwarded-For")) {
		for _, text := range slices.Backward(strings.Split(line, ",")) {
			before, err := ParseIP(text)
			if err != nil || !slices.ContainsFunc(trusted, func(proxies netip.Prefix) bool { return proxies.Contains(client) }) {
				return client
			}
			client = before
		}
	}
	return client
}

// IPValue returns the [Hit.Value] for an address: for IPv6 its /64, since one
// subscriber has all of that.
func IPValue(address netip.Addr) string {
	if address = address.Unmap(); address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return address.String()
}
