package httpapi

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/idempotency"
)

// gatherer stores single messages that come at the same moment in one transaction.
// A lone message waits for nothing: a group is what came while the last was stored.
type gatherer struct {
	db *sqlx.DB

	mu sync.Mutex
	// waiting has an entry for each kind whose messages are being stored.
	waiting map[singleKind][]*arrival
}

// singleKind is what messages must have in common to share a batch.
type singleKind struct {
	merchantID              uuid.UUID
	category                batch.Category
	sandboxKnown, onSandbox bool
	// expiresAt is zero unless the caller has set it.
	expiresAt time.Time
}

type arrival struct {
	single  *batch.Single
	request idempotency.Request
	done    chan idempotency.Outcome[batch.Message]
}

// store returns when the message's group has been dealt with, whatever becomes of its caller.
func (g *gatherer) store(single *batch.Single, expiresAt *time.Time, request idempotency.Request) idempotency.Outcome[batch.Message] {
	kind := singleKind{merchantID: single.MerchantID, category: single.Category, sandboxKnown: single.Sandbox != nil, onSandbox: single.OnSandbox()}
	if expiresAt != nil {
		kind.expiresAt = expiresAt.UTC()
	}
	a := &arrival{single, request, make(chan idempotency.Outcome[batch.Message], 1)}
	g.mu.Lock()
	others, busy := g.waiting[kind]
	g.waiting[kind] = append(others, a)
	g.mu.Unlock()
	if !busy {
		go g.work(kind)
	}
	return <-a.done
}

func (g *gatherer) work(kind singleKind) {
	for group := g.next(kind); len(group) > 0; group = g.next(kind) {
		requests := make([]idempotency.Request, len(group))
		for i, a := range group {
			requests[i] = a.request
		}
		ctx := context.Background() // the database's own timeouts bound it
		outcomes := idempotency.Try(ctx, g.db, requests, func(tx *sqlx.Tx, fresh []int) ([]batch.Message, error) {
			singles := make([]*batch.Single, len(fresh))
			for i, place := range fresh {
				singles[i] = group[place].single
			}
			return batch.StoreSingles(ctx, tx, singles)
		})
		for i, a := range group {
			a.done <- outcomes[i]
		}
	}
}

func (g *gatherer) next(kind singleKind) []*arrival {
	g.mu.Lock()
	defer g.mu.Unlock()
	waiting := g.waiting[kind]
	count := min(len(waiting), batch.MaxSingles)
	if g.waiting[kind] = waiting[count:]; count == 0 {
		delete(g.waiting, kind)
	}
	return waiting[:count]
}
