package httpapi

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/internal/rule"
	"github.com/volley/volley/sms"
)

var batchShape = shape{
	list: "recipients", instead: "audience",
	fields: []string{"category", "text", "template", "brief", "audience", "coupon", "region", "send_at", "expires_at", "industry", "write", "review", "max_parts"},
}

// The two forms of a batch's body, for the API's description only.
type (
	jsonBatch struct {
		campaign.Spec
		Recipients []jsonRecipient `json:"recipients,omitempty" maxItems:"5000000"`
	}
	jsonRecipient struct {
		Phone string            `json:"phone"`
		Vars  map[string]string `json:"vars,omitempty"`
	}
	formBatch struct {
		campaign.Spec
		FileFields
	}
)

func (s *server) createBatch(ctx context.Context, input *Idempotent) (batch.Batch, error) {
	return s.storeBatch(ctx, input, "batches", func(tx *sqlx.Tx, _ campaign.Sender, request batch.Request) (batch.Request, error) {
		if input.Key != "" {
			return request, nil
		}
		return request, batch.RefuseRepeat(ctx, tx, request.MerchantID, request.Fingerprint)
	})
}

func (s *server) testBatch(ctx context.Context, input *Idempotent) (batch.Batch, error) {
	return s.storeBatch(ctx, input, "test", func(_ *sqlx.Tx, sender campaign.Sender, request batch.Request) (batch.Request, error) {
		request.Fingerprint = nil // or the real send would pass for a repeat
		return sender.AsTest(request)
	})
}

func (s *server) storeBatch(
	ctx context.Context, input *Idempotent, route string, finish func(*sqlx.Tx, campaign.Sender, batch.Request) (batch.Request, error),
) (batch.Batch, error) {
	return withUpload(ctx, s, batchShape, func(u *upload) (batch.Batch, error) {
		sender, err := s.sender(ctx)
		if err != nil {
			return batch.Batch{}, err
		}
		return storeUpload(ctx, s, input, route, u, func(tx *sqlx.Tx, fingerprint []byte) (batch.Batch, error) {
			request, err := u.batchRequest(ctx, tx, s.tallying(sender))
			if request.Fingerprint = fingerprint; err == nil {
				request, err = finish(tx, sender, request)
			}
			if err != nil {
				return batch.Batch{}, err
			}
			return batch.Create(ctx, tx, request)
		})
	})
}

func (u *upload) batchRequest(ctx context.Context, db sqlx.QueryerContext, sender campaign.Sender) (batch.Request, error) {
	sendAt, sendErr := u.time("send_at")
	expiresAt, expiryErr := u.time("expires_at")
	maxParts, partsErr := strconv.Atoi(cmp.Or(u.fields["max_parts"], "0"))
	if partsErr != nil {
		partsErr = fault.Invalid.New("invalid_request", "max_parts must be a whole number")
	}
	if err := cmp.Or(sendErr, expiryErr, partsErr); err != nil {
		return batch.Request{}, err
	}
	var couponID *uuid.UUID
	if named := u.fields["coupon"]; named != "" {
		id, err := uuid.Parse(named)
		if couponID = &id; err != nil {
			return batch.Request{}, fault.Invalid.New("unknown_coupon", "coupon must be a coupon's id")
		}
	}
	request, err := sender.Request(ctx, db, campaign.Spec{Template: u.fields["template"], Audience: u.fields["audience"], Fields: batch.Fields{
		Category: batch.Category(u.fields["category"]), Text: u.fields["text"], Brief: u.fields["brief"], Region: u.fields["region"],
		CouponID: couponID, SendAt: sendAt, ExpiresAt: expiresAt,
		Writing: batch.Writing{Industry: u.fields["industry"], Write: u.fields["write"], Review: u.fields["review"], MaxParts: maxParts},
	}})
	if request.List == nil {
		request.List = u.reader(request.Numbers)
	}
	return request, err
}

// sender returns the calling merchant. It runs no SQL.
func (s *server) sender(ctx context.Context) (campaign.Sender, error) {
	m, err := s.Directory.Merchant(ctx, caller(ctx).ID())
	return campaign.Sender{Merchant: m, Banned: s.Policy.Bans().Phone, Words: s.Policy.Words().For(m.ID)}, err
}

// tallying counts the banned numbers as refusals, as a preview must not.
func (s *server) tallying(sender campaign.Sender) campaign.Sender {
	isBanned := sender.Banned
	sender.Banned = func(number sms.Number) bool {
		banned := isBanned(number)
		if banned {
			s.Policy.Refused(sender.ID, rule.Bans, 1)
		}
		return banned
	}
	return sender
}

func (s *server) getBatch(ctx context.Context, input *ByID) (batch.Batch, error) {
	id, err := input.uuid("batch")
	if err != nil {
		return batch.Batch{}, err
	}
	b, err := batch.Get(ctx, s.DB, scope(ctx), id)
	for _, role := range [...]node.Role{node.Worker, node.Scheduler} {
		if b.State == batch.Running && s.Roster.Count(role) == 0 {
			b.Waiting = &batch.Waiting{Reason: "no_" + string(role), Until: time.Now().UTC()}
		}
	}
	return b, err
}

func (s *server) listBatches(ctx context.Context, paging *Paging) (Page[batch.Batch], error) {
	return pageOf(*paging, uuid.Max, uuid.Parse, func(b batch.Batch) string { return b.ID.String() },
		func(before uuid.UUID, limit int) ([]batch.Batch, error) {
			return batch.List(ctx, s.DB, scope(ctx), before, limit)
		})
}
