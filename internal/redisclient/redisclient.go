// Package redisclient opens Redis clients that keep to their deadlines.
package redisclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/internal/trust"
)

const dialTimeout, ioTimeout = time.Second, 2 * time.Second

// The parsers' own errors may quote the password.
var errAddress = errors.New("not an address like redis://:PASSWORD@HOST:6379/0, redis+sentinel://HOST:26379?master_name=NAME or redis+cluster://HOST:6379")

// Open returns a client for one server, or with redis+sentinel:// or
// redis+cluster:// for those. It does not connect.
//
// By default the clients ignore contexts, and repeat a script that timed out.
func Open(address string) (redis.UniversalClient, error) {
	quieten()
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, errAddress
	}
	query := parsed.Query()
	authorities, err := trust.Authorities(query.Get("ca"))
	var topology string
	if parsed.Scheme, topology, _ = strings.Cut(parsed.Scheme, "+"); err != nil {
		return nil, err
	} else if authorities != nil && parsed.Scheme != "rediss" {
		return nil, errors.New("ca goes with rediss://")
	}
	query.Del("ca")
	parsed.RawQuery = query.Encode()
	address = parsed.String()
	secure := func(config *tls.Config) {
		if config != nil {
			// Each node of a cluster has a name of its own, which the dialer then fills in.
			config.RootCAs, config.ServerName = authorities, ""
		}
	}

	switch topology {
	case "":
		if o, err := redis.ParseURL(address); err == nil {
			o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = true, -1, 1
			o.DialTimeout, o.ReadTimeout, o.WriteTimeout = dialTimeout, ioTimeout, ioTimeout
			secure(o.TLSConfig)
			return redis.NewClient(o), nil
		}
	case "sentinel":
		if o, err := redis.ParseFailoverURL(address); err == nil && o.MasterName != "" {
			o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = true, -1, 1
			o.DialTimeout, o.ReadTimeout, o.WriteTimeout = dialTimeout, ioTimeout, ioTimeout
			secure(o.TLSConfig)
			return redis.NewFailoverClient(o), nil
		}
	case "cluster":
		if o, err := redis.ParseClusterURL(address); err == nil {
			o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = true, -1, 1
			o.DialTimeout, o.ReadTimeout, o.WriteTimeout = dialTimeout, ioTimeout, ioTimeout
			secure(o.TLSConfig)
			return redis.NewClusterClient(o), nil
		}
	}
	return nil, errAddress
}

// quieten keeps the client's line for each failed dial out of the log, where
// the limiter and the lock each report an outage once.
var quieten = sync.OnceFunc(func() { redis.SetLogger(debugLog{}) })

type debugLog struct{}

func (debugLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}
