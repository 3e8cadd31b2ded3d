package jobs

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"github.com/volley/volley/internal/gather"
	"github.com/volley/volley/outbox"
)

// together claims, and completes, the jobs that come at the same moment in one statement.
type together struct {
	claims      gather.Groups[struct{}, outbox.Bid, claimResult]
	completions gather.Groups[struct{}, outbox.Lease, error]
}

type claimResult struct {
	outbox.Claimed
	err error
}

func newTogether(db *sql.DB, lease time.Duration) *together {
	const most = 1000
	t := &together{}
	t.claims.Most, t.claims.Serve = most, func(ctx context.Context, _ struct{}, bids []outbox.Bid) []claimResult {
		ctx, cancel := context.WithTimeout(ctx, lease)
		defer cancel()
		claimed, err := outbox.Claim(ctx, db, lease, bids...)
		results := make([]claimResult, len(bids))
		for i, bid := range bids {
			var held bool
			if results[i].Claimed, held = claimed[bid.Token]; err != nil || !held {
				results[i].err = cmp.Or(err, outbox.ErrNotHeld)
			}
		}
		return results
	}
	t.completions.Most, t.completions.Spacing = most, 20*time.Millisecond
	t.completions.Serve = func(ctx context.Context, _ struct{}, leases []outbox.Lease) []error {
		ctx, cancel := context.WithTimeout(ctx, settleTimeout)
		defer cancel()
		held, err := outbox.Complete(ctx, db, leases...)
		errs := make([]error, len(leases))
		for i, lease := range leases {
			if err != nil || !held[lease.Token] {
				errs[i] = cmp.Or(err, outbox.ErrNotHeld)
			}
		}
		return errs
	}
	return t
}
