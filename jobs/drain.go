package jobs

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/outbox"
	"github.com/volley/volley/queue"
)

// KindBrokerMessage is the kind of the dead letter of an unreadable broker message.
const KindBrokerMessage = "broker_message"

// DrainBroker moves what the broker has given up on into the lasting record of
// dead letters, until ctx ends. Run it beside the relay.
func DrainBroker(ctx context.Context, db *sql.DB, broker *queue.Broker, logger *slog.Logger) {
	broker.Consume(ctx, queue.Dead, 1, func(body []byte) queue.Verdict {
		// Requeueing would count toward the dead queue's own delivery limit.
		for {
			err := drain(ctx, db, body)
			if err == nil {
				return queue.Ack
			}
			logger.Warn("cannot record a broker's dead letter; will try again", "error", err)
			if pause.For(ctx, time.Second) != nil {
				return queue.Requeue
			}
		}
	})
}

func drain(ctx context.Context, db *sql.DB, body []byte) error {
	pointer, unreadable := outbox.ParsePointer(body)
	if unreadable == nil {
		// The worker that gets it next buries it unrun, in the way of its kind.
		return outbox.Crashed(ctx, db, pointer, maxCrashes)
	}
	payload, err := json.Marshal(map[string]string{"body": storable(string(body))})
	if err != nil {
		return err
	}
	sum := sha256.Sum256(body)
	return Bury(ctx, db, DeadLetter{
		ID: fmt.Sprintf("broker-%x", sum[:8]), Kind: KindBrokerMessage, Payload: payload,
		Cause: Cause{Reason: ReasonUnreadable, Detail: unreadable.Error()}, Attempts: 1,
	})
}
