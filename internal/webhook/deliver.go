package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/inbound"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/jobs"
)

const (
	reasonFailed = "webhook_failed"
	// For so long after an event, an endpoint's Retry-After is heeded without spending a retry.
	patience = 24 * time.Hour
)

type caller struct {
	db     *sqlx.DB
	client *http.Client
}

// Register makes a worker call webhooks. The worker has to take from [Queue].
func Register(worker *jobs.Worker, db *sqlx.DB, guard Guard) {
	c := caller{db, guard.client()}
	jobs.Register(worker, jobs.Handler[Call]{Work: c.work})
}

func (c caller) work(ctx context.Context, job *jobs.Job[Call]) error {
	w, err := one(ctx, c.db, `SELECT secret, `+columns+` FROM webhooks WHERE id = $1 AND NOT disabled`, job.Args.WebhookID)
	var body []byte
	if err == nil {
		body, err = c.bodyOf(ctx, job.Args)
	}
	switch {
	case fault.IsMissing(err): // the webhook has gone, or what it was about
		return nil
	case err != nil && postgres.IsOutage(err):
		return jobs.Snooze(time.Second)
	case err != nil:
		return err
	}
	return c.post(ctx, w, job.Args, body)
}

func (c caller) bodyOf(ctx context.Context, call Call) ([]byte, error) {
	switch call.Type {
	case batchFinished:
		return envelope(call, func(id uuid.UUID) (batch.Batch, error) { return batch.Get(ctx, c.db, batch.Everything, id) })
	case replyReceived:
		return envelope(call, func(id uuid.UUID) (inbound.Reply, error) { return inbound.GetReply(ctx, c.db, id) })
	case messageOutcomes:
		return envelope(call, func(writes batch.Writes) (map[string][]batch.Message, error) {
			messages, err := writes.Outcomes(ctx, c.db)
			return map[string][]batch.Message{"messages": messages}, err
		})
	}
	return envelope(call, func(data json.RawMessage) (json.RawMessage, error) { return data, nil })
}

// envelope wraps what an event's stored data stands for.
func envelope[Stored, Data any](call Call, read func(Stored) (Data, error)) ([]byte, error) {
	var stored Stored
	if err := json.Unmarshal(call.Data, &stored); err != nil {
		return nil, err
	}
	data, err := read(stored)
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Type      string    `json:"type"`
		Timestamp time.Time `json:"timestamp"`
		Data      Data      `json:"data"`
	}{call.Type, call.At, data})
}

func signedRequest(ctx context.Context, w Webhook, id string, body []byte) (*http.Request, error) {
	signer, err := standardwebhooks.NewWebhook(w.Secret)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, signErr := signer.Sign(id, now, body)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL, bytes.NewReader(body))
	if err := errors.Join(signErr, err); err != nil {
		return nil, err
	}
	for name, value := range map[string]string{
		"Content-Type": "application/json", "User-Agent": "Volley",
		"webhook-id": id, "webhook-timestamp": strconv.FormatInt(now.Unix(), 10), "webhook-signature": signature,
	} {
		request.Header.Set(name, value)
	}
	return request, nil
}

func (c caller) post(ctx context.Context, w Webhook, call Call, body []byte) error {
	request, err := signedRequest(ctx, w, call.ID, body)
	if err != nil {
		return err
	}
	response, err := c.client.Do(request)
	if err != nil {
		if err = jobs.WithReason(reasonFailed, errors.Unwrap(err)); errors.Is(err, errPrivate) { // without the URL, which may hold a secret
			return jobs.GiveUp(err)
		}
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // so that the connection serves again

	switch wait := retryAfter(response); {
	case response.StatusCode/100 == 2:
		return nil
	case response.StatusCode == http.StatusGone:
		_, err := c.db.ExecContext(ctx, `UPDATE webhooks SET disabled = true WHERE id = $1 AND url = $2`, w.ID, w.URL)
		return err
	case wait > 0 && time.Since(call.At) < patience:
		return jobs.Snooze(min(wait, time.Hour))
	}
	return jobs.WithReason(reasonFailed, fmt.Errorf("the endpoint answered %d", response.StatusCode))
}

func retryAfter(response *http.Response) time.Duration {
	header := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	} else if moment, err := http.ParseTime(header); err == nil {
		return time.Until(moment)
	}
	return 0
}
