package httpapi

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/internal/rule"
	"github.com/volley/volley/sms"
)

// concurrentLongLists bounds the memory and the connections that storing lists takes.
const concurrentLongLists = 2

var batchShape = shape{list: "recipients", fields: []string{"category", "text", "brief", "region", "send_at", "expires_at"}}

// The two forms of a batch's body, for the API's description only.
type (
	jsonBatch struct {
		batch.Fields
		Recipients []jsonRecipient `json:"recipients" maxItems:"5000000"`
	}
	jsonRecipient struct {
		Phone string            `json:"phone"`
		Vars  map[string]string `json:"vars,omitempty"`
	}
	formBatch struct {
		batch.Fields
		FileFields
	}
)

func (s *server) createBatch(ctx context.Context, input *Idempotent) (batch.Batch, error) {
	upload, err := receive(visitOf(ctx).call, batchShape)
	if err != nil {
		return batch.Batch{}, err
	}
	defer upload.close()
	request, err := s.uploadedBatch(ctx, upload)
	if err != nil {
		return batch.Batch{}, err
	}

	if upload.list.Size() > smallBody {
		select {
		case s.longLists <- struct{}{}:
			defer func() { <-s.longLists }()
		case <-ctx.Done():
			return batch.Batch{}, ctx.Err()
		}
	}
	once := input.request(ctx, "batches", request.Fingerprint)
	once.OneAtATime = true
	return idempotency.Do(ctx, s.DB, once, func(tx *sqlx.Tx) (batch.Batch, error) {
		if input.Key == "" {
			if err := batch.RefuseRepeat(ctx, tx, request.MerchantID, request.Fingerprint); err != nil {
				return batch.Batch{}, err
			}
		}
		return batch.Create(ctx, tx, request)
	})
}

func (s *server) uploadedBatch(ctx context.Context, u *upload) (batch.Request, error) {
	sendAt, sendErr := u.time("send_at")
	expiresAt, expiryErr := u.time("expires_at")
	if err := cmp.Or(sendErr, expiryErr); err != nil {
		return batch.Request{}, err
	}
	request, err := s.batchRequest(ctx, batch.Fields{
		Category: batch.Category(u.fields["category"]), Text: u.fields["text"], Brief: u.fields["brief"], Region: u.fields["region"],
		SendAt: sendAt, ExpiresAt: expiresAt,
	})
	if err != nil {
		return request, err
	}
	if request.Fingerprint, err = u.fingerprint(); err != nil {
		return request, err
	}
	request.List = u.reader(request.Numbers)
	request.Sandbox, err = channel.OnSandbox(ctx, s.DB)
	return request, err
}

// batchRequest adds what follows from the caller. It runs no SQL.
func (s *server) batchRequest(ctx context.Context, fields batch.Fields) (batch.Request, error) {
	sender, err := s.Directory.Merchant(ctx, caller(ctx).ID())
	if err != nil {
		return batch.Request{}, err
	}
	bans := s.Policy.Bans()
	request := batch.Request{Fields: fields, MerchantID: sender.ID, Signature: sender.Signature, Banned: func(number sms.Number) bool {
		banned := bans.Phone(number)
		if banned {
			s.Policy.Tally.Add(rule.Bans, false, 1)
		}
		return banned
	}}
	request.Numbers, err = numberParser(cmp.Or(fields.Region, sender.Region))
	return request, err
}

func numberParser(region string) (*sms.Parser, error) {
	parser, err := sms.NewParser(region)
	if err != nil {
		return nil, fault.Invalid.New("invalid_region", "%v", err)
	}
	return parser, nil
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
