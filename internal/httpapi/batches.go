package httpapi

import (
	"cmp"
	"context"

	"github.com/danielgtaylor/huma/v2"
	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/sms"
)

// concurrentLongLists bounds the memory and the connections that storing lists takes.
const concurrentLongLists = 2

// Idempotent is the part of a request that every creating call takes.
type Idempotent struct {
	Key string `header:"Idempotency-Key" maxLength:"255" doc:"A repeat with the same key, within 7 days, gets the first answer"`
}

func (i Idempotent) request(ctx context.Context, route string, fingerprint []byte) idempotency.Request {
	return idempotency.Request{Caller: caller(ctx).ID(), Route: route, Key: i.Key, Fingerprint: fingerprint}
}

type batchInput struct {
	Idempotent
	call huma.Context
}

// Resolve keeps the call, so that the handler can stream its body.
func (b *batchInput) Resolve(call huma.Context) []error {
	b.call = call
	return nil
}

func (s *server) createBatch(ctx context.Context, input *batchInput) (batch.Batch, error) {
	upload, err := receive(input.call)
	if err != nil {
		return batch.Batch{}, err
	}
	defer upload.close()
	request, err := s.batchRequest(ctx, upload)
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
	return idempotency.Do(ctx, s.db, input.request(ctx, "batches", request.Fingerprint), func(tx *sqlx.Tx) (batch.Batch, error) {
		if input.Key == "" {
			if err := batch.RefuseRepeat(ctx, tx, request.MerchantID, request.Fingerprint); err != nil {
				return batch.Batch{}, err
			}
		}
		return batch.Create(ctx, tx, request)
	})
}

func (s *server) batchRequest(ctx context.Context, upload *upload) (request batch.Request, err error) {
	sender, err := merchant.Get(ctx, s.db, caller(ctx).ID())
	if err != nil {
		return request, err
	}
	request = batch.Request{MerchantID: sender.ID, Signature: sender.Signature}
	if request.Fields, err = upload.batchFields(); err != nil {
		return request, err
	}
	if request.Numbers, err = numberParser(cmp.Or(request.Region, sender.Region)); err != nil {
		return request, err
	}
	if request.Fingerprint, err = upload.fingerprint(); err != nil {
		return request, err
	}
	request.List = upload.reader(request.Numbers)
	request.Sandbox, err = channel.OnSandbox(ctx, s.db)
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
	return batch.Get(ctx, s.db, scope(ctx), id)
}

func (s *server) listBatches(ctx context.Context, paging *Paging) (Page[batch.Batch], error) {
	return pageOf(*paging, uuid.Max, uuid.Parse, func(b batch.Batch) string { return b.ID.String() },
		func(before uuid.UUID, limit int) ([]batch.Batch, error) {
			return batch.List(ctx, s.db, scope(ctx), before, limit)
		})
}
