package httpapi

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
)

func (s *server) controlBatch(control batch.Control) func(context.Context, *ByID) (batch.Batch, error) {
	return func(ctx context.Context, input *ByID) (batch.Batch, error) {
		h, err := s.wholeBatch(ctx, *input)
		if err != nil {
			return batch.Batch{}, err
		}
		return inTx(ctx, s.DB, func(tx *sqlx.Tx) (batch.Batch, error) {
			if h, err = batch.Lock(ctx, tx, scope(ctx), h.ID); err == nil {
				err = control(h, ctx, tx, scope(ctx))
			}
			if err != nil {
				return batch.Batch{}, err
			}
			return batch.Get(ctx, tx, scope(ctx), h.ID)
		})
	}
}

// Approval may replace a text that was written once.
type Approval struct {
	Text string `json:"text,omitempty" doc:"Your own wording. It can use the variables of the brief."`
}

func (s *server) approveBatch(ctx context.Context, input *update[*Approval]) (batch.Batch, error) {
	text := cmp.Or(input.Body, &Approval{}).Text
	if word := s.Policy.Words().For(caller(ctx).ID()).Find(text); word != "" {
		return batch.Batch{}, batch.SensitiveWord(word).Refusal()
	}
	return s.controlBatch(func(h *batch.Header, ctx context.Context, tx *sqlx.Tx, _ batch.Scope) error {
		return h.Approve(ctx, tx, text)
	})(ctx, &input.ByID)
}

// ResendRequest says how to send again. What it leaves out is as in the original.
type ResendRequest struct {
	Text           string     `json:"text,omitempty" doc:"A new text. It can use the variables of the old one."`
	Template       string     `json:"template,omitempty"`
	IncludeUnknown bool       `json:"include_unknown,omitempty" doc:"Also those who may have got it, and so may get it twice"`
	SendAt         *time.Time `json:"send_at,omitempty"`
	ExpiresAt      *time.Time `json:"expires_at,omitempty" doc:"Needed when the original has expired"`
}

type resendInput struct {
	ByID
	Idempotent
	Body *ResendRequest
}

// resending is what a resend and its preview start from.
type resending struct {
	batch.Unreached
	request batch.Request
}

func withResend[Out any](ctx context.Context, s *server, input *resendInput, work func(*resending) (Out, error)) (out Out, err error) {
	if input.Body == nil {
		input.Body = &ResendRequest{}
	}
	r := &resending{Unreached: batch.Unreached{IncludeUnknown: input.Body.IncludeUnknown}}
	if r.Header, err = s.wholeBatch(ctx, input.ByID); err != nil {
		return out, err
	}
	sender, err := s.sender(ctx)
	if err != nil {
		return out, err
	}
	r.request, err = sender.Resolve(ctx, s.DB, campaign.Spec{Template: input.Body.Template, Fields: batch.Fields{
		Category: r.Category, Text: input.Body.Text, Region: r.Region, SendAt: input.Body.SendAt, ExpiresAt: input.Body.ExpiresAt,
	}})
	if r.request.Text == "" {
		r.request.Approvals = r.Approvals
	}
	if err == nil {
		err = sender.Route(ctx, s.DB, &r.request)
	}
	if err != nil {
		return out, err
	}
	leave, err := s.awaitRoom(ctx, 0, r.Total)
	if err != nil {
		return out, err
	}
	defer leave()
	return work(r)
}

func (s *server) previewResend(ctx context.Context, input *resendInput) (campaign.Preview, error) {
	return withResend(ctx, s, input, func(r *resending) (campaign.Preview, error) {
		request, err := r.Fill(ctx, s.DB, r.request)
		if err != nil {
			return campaign.Preview{}, err
		}
		return s.previewer().Preview(ctx, request)
	})
}

// resendBatch waits a little for the workers to let go of a batch that has just been stopped.
func (s *server) resendBatch(ctx context.Context, input *resendInput) (batch.Batch, error) {
	return withResend(ctx, s, input, func(r *resending) (batch.Batch, error) {
		id, call := r.ID, &creation[*ResendRequest]{input.Idempotent, input.Body}
		return backoff.Retry(ctx, func() (batch.Batch, error) {
			b, err := create(ctx, s.DB, "resend "+id.String(), call, func(tx *sqlx.Tx) (_ batch.Batch, err error) {
				if r.Header, err = batch.Lock(ctx, tx, scope(ctx), id); err != nil {
					return batch.Batch{}, err
				}
				return r.Resend(ctx, tx, scope(ctx), r.request)
			})
			if err != nil && !errors.Is(err, batch.ErrBusy) {
				err = backoff.Permanent(err)
			}
			return b, err
		}, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(15*time.Second))
	})
}
