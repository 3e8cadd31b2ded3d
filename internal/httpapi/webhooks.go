package httpapi

import (
	"context"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/webhook"
)

func (s *server) createWebhook(ctx context.Context, input *creation[webhook.Changes]) (webhook.Webhook, error) {
	var secret string // kept out of the stored answer
	created, err := create(ctx, s.DB, "webhooks", input, func(tx *sqlx.Tx) (webhook.Webhook, error) {
		secret = webhook.NewSecret()
		return webhook.Create(ctx, tx, s.WebhookGuard, caller(ctx).ID(), input.Body, secret)
	})
	created.Secret = secret
	return created, err
}

func (s *server) updateWebhook(ctx context.Context, input *update[webhook.Changes]) (webhook.Webhook, error) {
	return changeOwn(s, "webhook", func(ctx context.Context, tx *sqlx.Tx, merchantID, id uuid.UUID) (webhook.Webhook, error) {
		return webhook.Update(ctx, tx, s.WebhookGuard, merchantID, id, input.Body)
	})(ctx, &input.ByID)
}
