package coupon

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/sms"
)

// Claim decides several phones' claims in their order. One statement takes their codes from the stock
// and stores them under their keys. If another has taken what the decision rested on, it decides
// again, until ctx ends: the coupon's lock only saves that effort.
func Claim(ctx context.Context, db *sqlx.DB, merchantID, id uuid.UUID, phones []sms.Number, requests []idempotency.Request) []idempotency.Outcome[Code] {
	for {
		// Before the keys are read, or a twin's code could pass for that of an earlier claim.
		book, err := Open(ctx, db, merchantID, id, phones)
		if err != nil {
			return slices.Repeat([]idempotency.Outcome[Code]{{Err: err}}, len(phones))
		}
		outcomes := idempotency.Guarded(ctx, db, requests, func(fresh []int) ([]idempotency.Outcome[Code], idempotency.Write) {
			var grants batch.Grants
			decided := make([]idempotency.Outcome[Code], len(fresh))
			for i, place := range fresh {
				decided[i].Answer, decided[i].Err = book.claim(phones[place], &grants)
			}
			return decided, idempotency.Write{SQL: `issue_coupon_codes($6, NULL, $7, $8, $9)`, Args: []any{id, grants.Codes, grants.Phones, grants.Nths}}
		})
		if !slices.ContainsFunc(outcomes, lostRace) {
			return outcomes
		}
	}
}

func lostRace(outcome idempotency.Outcome[Code]) bool {
	return pq.As(outcome.Err, pqerror.UniqueViolation, pqerror.CheckViolation, pqerror.TRDeadlockDetected) != nil
}

func (b *Book) claim(phone sms.Number, grants *batch.Grants) (Code, error) {
	if err := b.checkValid(); err != nil {
		return Code{}, err
	}
	g, refusal := b.Take(phone)
	if refusal != nil {
		return Code{}, refusal
	}
	g.AddTo(grants)
	return Code{Code: g.Code.String(), CouponID: b.ID, CreatedAt: b.ReadAt}, nil
}
