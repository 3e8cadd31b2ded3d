package volley

import (
	"context"

	"github.com/volley/volley/internal/httpapi"
)

// RunAPI serves REST until ctx ends, and then finishes the requests in hand. It
// needs PostgreSQL alone, so it goes on accepting while the other servers are down.
func RunAPI(ctx context.Context, config Config) error {
	return runRole(ctx, "api", config, func(r *role) error {
		mux := r.probes()
		mux.Handle("/", httpapi.New(r.db, r.Logger))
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
