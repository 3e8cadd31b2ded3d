package httpapi

import (
	"context"

	"github.com/volley/volley/internal/batch"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/quota"
)

// NewMerchant is a merchant with its first key.
type NewMerchant struct {
	merchant.Merchant
	KeyID  uuid.UUID `json:"key_id"`
	Secret string    `json:"key,omitempty" doc:"Shown once: a repeat under the same Idempotency-Key leaves it out"`
}

func (s *server) createMerchant(ctx context.Context, input *creation[merchant.Changes]) (NewMerchant, error) {
	var key access.NewKey // kept out of the stored answer
	created, err := create(ctx, s.DB, "merchants", input, func(tx *sqlx.Tx) (NewMerchant, error) {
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
	return merchant.Find(ctx, s.DB, input.Merchant)
}

type merchantUpdate struct {
	ByMerchant
	Body merchant.Changes
}

func (s *server) updateMerchant(ctx context.Context, input *merchantUpdate) (merchant.Merchant, error) {
	m, err := merchant.Find(ctx, s.DB, input.Merchant)
	if err != nil {
		return m, err
	}
	return inTx(ctx, s.DB, func(tx *sqlx.Tx) (merchant.Merchant, error) {
		if m, err = merchant.Update(ctx, tx, m.ID, input.Body); err != nil || input.Body.Hours == nil && input.Body.Timezone == nil {
			return m, err
		}
		return m, batch.Wake(ctx, tx, m.ID)
	})
}

func (s *server) getQuota(ctx context.Context, input *ByMerchant) (quota.Status, error) {
	m, err := merchant.Find(ctx, s.DB, input.Merchant)
	if err != nil {
		return quota.Status{}, err
	}
	return s.quotaOf(ctx, m.ID)
}

func (s *server) getOwnQuota(ctx context.Context, _ *struct{}) (quota.Status, error) {
	return s.quotaOf(ctx, caller(ctx).ID())
}

func (s *server) quotaOf(ctx context.Context, merchantID uuid.UUID) (quota.Status, error) {
	sandbox, err := channel.OnSandbox(ctx, s.DB)
	if err != nil {
		return quota.Status{}, err
	}
	return quota.Get(ctx, s.DB, merchantID, sandbox)
}

func (s *server) listMerchants(ctx context.Context, paging *Paging) (Page[merchant.Merchant], error) {
	return pageOf(*paging, uuid.Nil, uuid.Parse, func(m merchant.Merchant) string { return m.ID.String() },
		func(after uuid.UUID, limit int) ([]merchant.Merchant, error) {
			return merchant.List(ctx, s.DB, after, limit)
		})
}

// KeyRequest names who a new key is for.
type KeyRequest struct {
	Merchant string `json:"merchant,omitempty" doc:"A merchant's id or name"`
	Operator string `json:"operator,omitempty" doc:"An operator's name; a new one is added"`
}

func (s *server) createKey(ctx context.Context, input *creation[KeyRequest]) (access.NewKey, error) {
	if s.RuleApproval && input.Body.Operator != "" && input.Body.Operator != caller(ctx).Operator {
		return access.NewKey{}, fault.Forbidden.New("forbidden",
			"while rules need a second operator's approval, another operator's key can only be made with volley operator create")
	}
	var key access.NewKey // its secret is kept out of the stored answer
	created, err := create(ctx, s.DB, "keys", input, func(tx *sqlx.Tx) (_ access.Key, err error) {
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
		m, err := merchant.Find(ctx, s.DB, input.Merchant)
		if err != nil {
			return Page[access.Key]{}, err
		}
		merchantID = &m.ID
	}
	return pageOf(input.Paging, uuid.Nil, uuid.Parse, func(k access.Key) string { return k.ID.String() },
		func(after uuid.UUID, limit int) ([]access.Key, error) {
			return access.List(ctx, s.DB, merchantID, after, limit)
		})
}

func (s *server) revokeKey(ctx context.Context, input *ByID) (access.Key, error) {
	id, err := input.uuid("key")
	if err != nil {
		return access.Key{}, err
	}
	return inTx(ctx, s.DB, func(tx *sqlx.Tx) (access.Key, error) { return access.Revoke(ctx, tx, id) })
}
