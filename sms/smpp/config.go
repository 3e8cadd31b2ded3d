package smpp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/volley/volley/internal/trust"
	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/smpp/internal/pdu"
)

const maxBinds = 32

type config struct {
	info    sms.Info
	address string
	// tls is nil for plain TCP.
	tls  *tls.Config
	bind pdu.Bind
	// binds has the command of each connection.
	binds              []pdu.Command
	receipts           bool
	ids                idForm
	region             string
	timeout, keepAlive time.Duration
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
		region:  cmp.Or(query.Get("region"), "CN"),
	}
	var errs [8]error
	var receipts, ids string
	c.info, errs[0] = sms.ParseInfo(query, sms.Info{Name: c.address, Window: 10},
		"system_type", "timeout", "keepalive", "binds", "mode", "receipts", "receipt_ids", "region", "ca")
	c.timeout, errs[1] = sms.ParseDuration(query, "timeout", 60*time.Second)
	c.keepAlive, errs[2] = sms.ParseDuration(query, "keepalive", 10*time.Second)
	receipts, errs[3] = sms.ParseChoice(query, "receipts", "true", "false")
	ids, errs[4] = sms.ParseChoice(query, "receipt_ids", "same", "decimal", "hex")
	c.receipts, c.ids = receipts == "true", idForms[ids]
	c.binds, errs[5] = parseBinds(query)
	_, errs[6] = sms.NewParser(c.region)
	c.tls, errs[7] = parseTLS(address)
	return c, errors.Join(errs[:]...)
}

func parseBinds(query url.Values) (binds []pdu.Command, err error) {
	count, err := strconv.Atoi(cmp.Or(query.Get("binds"), "1"))
	if err != nil || count < 1 || count > maxBinds {
		return nil, fmt.Errorf("binds %q: use a whole number from 1 to %d", query.Get("binds"), maxBinds)
	}
	mode, err := sms.ParseChoice(query, "mode", "transceiver", "split")
	if mode == "split" {
		return append(slices.Repeat([]pdu.Command{pdu.BindTransmitter}, count), pdu.BindReceiver), nil
	}
	return slices.Repeat([]pdu.Command{pdu.BindTransceiver}, count), err
}

// senders counts the binds that submit, which come first.
func (config *config) senders() int {
	if receiver := slices.Index(config.binds, pdu.BindReceiver); receiver >= 0 {
		return receiver
	}
	return len(config.binds)
}

func parseTLS(address *url.URL) (*tls.Config, error) {
	authorities := address.Query().Get("ca")
	if !strings.HasSuffix(address.Scheme, "+tls") {
		if authorities != "" {
			return nil, errors.New("ca goes with smpp+tls://")
		}
		return nil, nil
	}
	pool, err := trust.Authorities(authorities)
	return &tls.Config{ServerName: address.Hostname(), MinVersion: tls.VersionTLS12, RootCAs: pool}, err
}

var international = pdu.Address{TON: 1, NPI: 1}

func addressOf(sender string) pdu.Address {
	digits := strings.TrimPrefix(sender, "+")
	switch numeric := strings.Trim(digits, "0123456789") == ""; {
	case sender == "": // the SMSC fills in the account's
		return pdu.Address{}
	case !numeric:
		return pdu.Address{TON: 5, Value: sender}
	case digits != sender:
		return pdu.Address{TON: international.TON, NPI: international.NPI, Value: digits}
	default:
		return pdu.Address{NPI: 1, Value: sender}
	}
}
