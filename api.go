package volley

import (
	"context"
	"net/http"
	"strings"

	"github.com/volley/volley/internal/console"

	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/copywriter"

	"github.com/volley/volley/internal/webhook"

	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/node"
)

// RunAPI serves REST and the console until ctx ends, and then finishes the requests in hand. It
// goes on accepting while RabbitMQ or Redis is down.
func RunAPI(ctx context.Context, config Config) error {
	return runRole(ctx, node.API, config, func(r *role) error {
		limits, err := r.openPolicy(ctx)
		if err != nil {
			return err
		}
		writer, err := r.openWriter(ctx, limits, copywriter.Single, func(ctx context.Context) (bool, error) { return channel.OnSandbox(ctx, r.db) })
		if err != nil {
			return err
		}
		locker, err := r.openLocker("coupon", httpapi.CouponLocks)
		if err != nil {
			return err
		}
		callbacks, err := r.openForCallbacks()
		if err != nil {
			return err
		}
		mux := r.probes() // outside the API, and so outside its limits
		api := httpapi.New(httpapi.Config{
			DB: r.db, Policy: limits, Directory: writer.Directory, Writer: writer, Roster: r.roster, Locker: locker, Logger: r.Logger,
			TrustedProxies: r.TrustedProxies, NodeRate: r.NodeRate, RuleApproval: r.RuleApproval,
			Callbacks: callbacks, WebhookGuard: webhook.Guard(r.WebhookAllow),
		})
		mux.Handle("/", api)
		mux.Handle("/console/", console.New(console.Config{API: api, DB: r.db, HTTPS: strings.HasPrefix(r.PublicURL, "https:"), Logger: r.Logger}))
		mux.Handle("GET /{$}", http.RedirectHandler("/console/", http.StatusFound))
		server, err := r.serve("VOLLEY_LISTEN", r.Listen, mux)
		if err != nil {
			return err
		}
		r.atEnd(server.Close)
		if err := r.ready(); err != nil {
			return err
		}

		<-ctx.Done()
		draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.DrainTimeout)
		defer cancel()
		if server.Shutdown(draining) != nil {
			r.Logger.Warn("cut off the requests that outlasted the drain; they stored nothing")
		}
		return nil
	})
}
