package smpp

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/smpp/internal/pdu"
)

type config struct {
	info      sms.Info
	address   string
	bind      pdu.Bind
	from      pdu.Address
	timeout   time.Duration
	keepAlive time.Duration
}

func parseConfig(address *url.URL) (config, error) {
	if address.Hostname() == "" || address.User.Username() == "" {
		return config{}, errors.New("write it as smpp://USER:PASSWORD@HOST:2775?from=SENDER&rate=N")
	}
	query := address.Query()
	password, _ := address.User.Password()
	c := config{
		address: net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "2775")),
		bind:    pdu.Bind{SystemID: address.User.Username(), Password: password, SystemType: query.Get("system_type")},
	}
	var errs [4]error
	c.info, errs[0] = sms.ParseInfo(query, sms.Info{Name: c.address, Window: 10}, "from", "system_type", "timeout", "keepalive")
	c.from, errs[1] = parseSender(query.Get("from"))
	c.timeout, errs[2] = parseDuration(query, "timeout", 60*time.Second)
	c.keepAlive, errs[3] = parseDuration(query, "keepalive", 10*time.Second)
	return c, errors.Join(errs[:]...)
}

var international = pdu.Address{TON: 1, NPI: 1}

func parseSender(from string) (pdu.Address, error) {
	// A plus sign that was not escaped in the URL arrives as a space.
	digits := strings.TrimLeft(from, "+ ")
	switch numeric := strings.Trim(digits, "0123456789") == ""; {
	case len(digits) > 20 || strings.ContainsFunc(from, func(r rune) bool { return r < ' ' || r > '~' }):
		return pdu.Address{}, fmt.Errorf("from %q: use at most 20 digits or ASCII letters", from)
	case from == "": // the SMSC fills in the account's sender
		return pdu.Address{}, nil
	case !numeric:
		return pdu.Address{TON: 5, Value: from}, nil
	case digits != from:
		return pdu.Address{TON: international.TON, NPI: international.NPI, Value: digits}, nil
	default:
		return pdu.Address{NPI: 1, Value: from}, nil
	}
}

func parseDuration(query url.Values, option string, fallback time.Duration) (time.Duration, error) {
	if !query.Has(option) {
		return fallback, nil
	}
	duration, err := time.ParseDuration(query.Get(option))
	if err != nil || duration <= 0 {
		return 0, fmt.Errorf("%s %q: use a duration such as 30s", option, query.Get(option))
	}
	return duration, nil
}
