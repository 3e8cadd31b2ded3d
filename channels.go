package volley

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/inbound"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/aliyun"
	"github.com/volley/volley/sms/gateway"
	"github.com/volley/volley/sms/sandbox"
	"github.com/volley/volley/sms/smpp"
	"github.com/volley/volley/sms/twilio"
)

func openChannel(address *url.URL, env sms.Env) (sms.Channel, error) {
	switch address.Scheme {
	case "sandbox":
		return sandbox.Open(address, env)
	case "smpp", "smpp+tls":
		return smpp.Open(address, env)
	case "twilio", "twilio+http":
		return twilio.Open(address, env)
	case "aliyun", "aliyun+http":
		return aliyun.Open(address, env)
	case "gateway+https", "gateway+http":
		return gateway.Open(address, env)
	default:
		return nil, errors.New("unknown kind of channel: start it with smpp://, smpp+tls://, twilio://, aliyun://, gateway+https:// or sandbox://")
	}
}

func (r *role) inbox() inbound.Inbox {
	return inbound.Inbox{DB: r.db, Pulse: &r.pulse, Logger: r.Logger}
}

func (r *role) openChannels(addresses URLs) ([]sms.Channel, error) {
	env := sms.Env{Logger: r.Logger, PublicURL: r.PublicURL, Receive: r.inbox().Receive}
	channels, err := openEach("VOLLEY_CHANNELS", addresses, func(address *url.URL) (sms.Channel, error) { return openChannel(address, env) })
	for _, c := range channels {
		r.atEnd(c.Close)
	}
	if err != nil {
		return nil, err
	}
	infos := make([]sms.Info, len(channels))
	for i, c := range channels {
		infos[i] = c.Info()
	}
	return channels, checkTogether(infos)
}

func checkTogether(channels []sms.Info) error {
	for i, info := range channels {
		switch {
		case info.Sandbox != channels[0].Sandbox:
			return errors.New("VOLLEY_CHANNELS: the sandbox cannot stand beside a real channel, where it would swallow real messages")
		case slices.ContainsFunc(channels[:i], func(other sms.Info) bool { return other.Name == info.Name }):
			return fmt.Errorf("VOLLEY_CHANNELS: two channels are named %q: give each its own name=", info.Name)
		}
	}
	return nil
}

// binds reports whether a channel takes up one of its account's connections as soon as it is open.
func binds(address string) bool { return strings.HasPrefix(strings.ToLower(address), "smpp") }

func describeChannel(address *url.URL) (sms.Info, error) {
	if binds(address.Scheme) {
		return smpp.Describe(address)
	}
	c, err := openChannel(address, sms.Env{Logger: slog.Default()})
	if err != nil {
		return sms.Info{}, err
	}
	return c.Info(), c.Close()
}

// openToSend opens a worker's channels, and records them for the API.
func (r *role) openToSend(ctx context.Context) ([]sms.Channel, error) {
	channels, err := r.openChannels(r.Channels)
	if err != nil {
		return nil, err
	}
	if channels[0].Info().Sandbox {
		r.Logger.Warn("on the sandbox: no message reaches a phone")
	} else if r.PublicURL == "" && len(callingBack(channels)) > 0 {
		r.Logger.Warn("VOLLEY_PUBLIC_URL is not set, so carriers are not told where to send receipts")
	}
	if err := postgres.InTx(ctx, r.db, func(tx *sqlx.Tx) error { return channel.Record(ctx, tx, channels) }); err != nil {
		return nil, fmt.Errorf("record the channels: %w", err)
	}
	return channels, nil
}

// openForCallbacks leaves SMPP out, where the API would take up one of the account's binds.
func (r *role) openForCallbacks() (map[string]sms.Callbacks, error) {
	channels, err := r.openChannels(slices.DeleteFunc(slices.Clone(r.Channels), binds))
	return callingBack(channels), err
}

func callingBack(channels []sms.Channel) map[string]sms.Callbacks {
	byName := map[string]sms.Callbacks{}
	for _, c := range channels {
		if c, ok := c.(sms.Callbacks); ok {
			byName[c.Info().Name] = c
		}
	}
	return byName
}
