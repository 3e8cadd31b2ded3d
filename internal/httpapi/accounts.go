package httpapi

import (
	"context"
	"crypto/sha256"
	"encoding/json"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/postgres"
)

// creation is a creating call with a small JSON body.
type creation[Body any] struct {
	Idempotent
	Body Body
}

func create[Body, Out any](ctx context.Context, db *sqlx.DB, route string, input *creation[Body], work func(*sqlx.Tx) (Out, error)) (out Out, err error) {
	body, err := json.Marshal(input.Body)
	if err != nil {
		return out, err
	}
	fingerprint := sha256.Sum256(body)
	return idempotency.Do(ctx, db, input.request(ctx, route, fingerprint[:]), work)
}

// NewMerchant is a merchant with its first key.
type NewMerchant struct {
	merchant.Merchant
	KeyID  uuid.UUID `json:"key_id"`
	Secret string    `json:"key,omitempty" doc:"Shown once: a repeat under the same Idempotency-Key leaves it out"`
}

func (s *server) createMerchant(ctx context.Context, input *creation[merchant.Changes]) (NewMerchant, error) {
	var key access.NewKey // kept out of the stored answer
	created, err := create(ctx, s.db, "merchants", input, func(tx *sqlx.Tx) (NewMerchant, error) {
		m, err := merchant.Create(ctx, tx, input.Body)
		if err == nil {
			key, err = access.Issue(ctx, tx, access.Holder{MerchantID: &m.ID})
		}
		return NewMerchant{Merchant: m, KeyID: key.ID}, err
	})
	created.Secret = key.Secret
	return created, err
}

// ByMerchant is a request about one merchant.
type ByMerchant struct {
	Merchant string `path:"merchant" doc:"Its id or its name"`
}

func (s *server) getMerchant(ctx context.Context, input *ByMerchant) (merchant.Merchant, error) {
	return merchant.Find(ctx, s.db, input.Merchant)
}

type merchantUpdate struct {
	ByMerchant
	Body merchant.Changes
}

func (s *server) updateMerchant(ctx context.Context, input *merchantUpdate) (m merchant.Merchant, err error) {
	err = postgres.InTx(ctx, s.db, func(tx *sqlx.Tx) error {
		if m, err = merchant.Find(ctx, tx, input.Merchant); err == nil {
			m, err = merchant.Update(ctx, tx, m.ID, input.Body)
		}
		return err
	})
	return m, err
}

func (s *server) listMerchants(ctx context.Context, paging *Paging) (Page[merchant.Merchant], error) {
	return pageOf(*paging, uuid.Nil, uuid.Parse, func(m merchant.Merchant) string { return m.ID.String() },
		func(after uuid.UUID, limit int) ([]merchant.Merchant, error) {
			return merchant.List(ctx, s.db, after, limit)
		})
}

// KeyRequest names who a new key is for.
type KeyRequest struct {
	Merchant string `json:"merchant,omitempty" doc:"A merchant's id or name"`
	Operator string `json:"operator,omitempty" doc:"An operator's name; a new one is added"`
}

func (s *server) createKey(ctx context.Context, input *creation[KeyRequest]) (access.NewKey, error) {
	var key access.NewKey // its secret is kept out of the stored answer
	created, err := create(ctx, s.db, "keys", input, func(tx *sqlx.Tx) (_ access.Key, err error) {
		key, err = issueKey(ctx, tx, input.Body)
		return key.Key, err
	})
	return access.NewKey{Key: created, Secret: key.Secret}, err
}

func issueKey(ctx context.Context, tx *sqlx.Tx, request KeyRequest) (access.NewKey, error) {
	if (request.Merchant == "") == (request.Operator == "") {
		return access.NewKey{}, fault.Invalid.New("invalid_request", "name either a merchant or an operator")
	} else if request.Operator != "" {
		return access.IssueToOperator(ctx, tx, request.Operator)
	}
	m, err := merchant.Find(ctx, tx, request.Merchant)
	if err != nil {
		return access.NewKey{}, err
	}
	return access.Issue(ctx, tx, access.Holder{MerchantID: &m.ID})
}

type keysInput struct {
	Paging
	Merchant string `query:"merchant" doc:"Only this merchant's, by id or name"`
}

func (s *server) listKeys(ctx context.Context, input *keysInput) (Page[access.Key], error) {
	var merchantID *uuid.UUID
	if input.Merchant != "" {
		m, err := merchant.Find(ctx, s.db, input.Merchant)
		if err != nil {
			return Page[access.Key]{}, err
		}
		merchantID = &m.ID
	}
	return pageOf(input.Paging, uuid.Nil, uuid.Parse, func(k access.Key) string { return k.ID.String() },
		func(after uuid.UUID, limit int) ([]access.Key, error) {
			return access.List(ctx, s.db, merchantID, after, limit)
		})
}

func (s *server) revokeKey(ctx context.Context, input *ByID) (access.Key, error) {
	id, err := input.uuid("key")
	if err != nil {
		return access.Key{}, err
	}
	return access.Revoke(ctx, s.db, id)
}
