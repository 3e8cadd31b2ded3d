// Package live keeps a copy of some tables in every node's memory, at most a second
// behind: changes are pushed, with a poll behind the push and a full reload behind that.
package live

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/pgnotify"
)

const (
	notifyChannel  = "volley_live"
	pollInterval   = 500 * time.Millisecond
	reloadInterval = 10 * time.Minute
	// freshSpacing bounds the queries that a flood of [Copy.Fresh] can cause.
	freshSpacing = 50 * time.Millisecond
)

// Topic is a set of tables that change together.
type Topic string

// The topics, as the table live_topics has them.
const (
	Accounts    Topic = "accounts"
	Rules       Topic = "rules"
	Bans        Topic = "bans"
	Channels    Topic = "channels"
	Words       Topic = "words"
	Copywriting Topic = "copywriting"
)

// Bump returns the version with which tx stamps its changes. Other writers of
// the topic wait until tx ends, and nodes hear of it when it commits.
func Bump(ctx context.Context, tx *sqlx.Tx, topic Topic) (version int64, err error) {
	err = tx.QueryRowContext(ctx, `
		UPDATE live_topics SET version = version + 1 WHERE name = $1 RETURNING version, pg_notify('`+notifyChannel+`', '')::text`,
		topic).Scan(&version, new(string))
	return version, err
}

// Hub is a node's one subscription, which all its copies share.
type Hub struct {
	db     *sqlx.DB
	logger *slog.Logger
	ctx    context.Context
	stop   context.CancelFunc

	following sync.WaitGroup
	bells     sync.Map // of pgnotify.Bell
}

// NewHub starts to listen.
func NewHub(db *sqlx.DB, databaseURL string, logger *slog.Logger) *Hub {
	h := &Hub{db: db, logger: logger}
	h.ctx, h.stop = context.WithCancel(context.Background())
	pgnotify.Listen(h.ctx, databaseURL, notifyChannel, func() {
		for bell := range h.bells.Range {
			bell.(pgnotify.Bell).Ring()
		}
	})
	return h
}

// Close stops every copy from following.
func (h *Hub) Close() {
	h.stop()
	h.following.Wait()
}

// Loader returns base with the changes after a version, or with a nil base everything.
// Others read base meanwhile. It may be given a change that it has had before.
type Loader[T any] func(ctx context.Context, db *sqlx.DB, base *T, after int64) (*T, error)

// Copy is a topic in memory. Without the database it stays as it last was.
type Copy[T any] struct {
	hub     *Hub
	topic   Topic
	load    Loader[T]
	current atomic.Pointer[T]

	mu      sync.Mutex
	version int64

	freshMu     sync.Mutex
	refreshedAt time.Time
}

// Follow loads a topic, and keeps it up to date until the hub is closed.
func Follow[T any](ctx context.Context, hub *Hub, topic Topic, load Loader[T]) (*Copy[T], error) {
	c, bell := &Copy[T]{hub: hub, topic: topic, load: load}, pgnotify.NewBell()
	hub.bells.Store(bell, nil)
	if err := c.reload(ctx); err != nil {
		return nil, fmt.Errorf("load the %s: %w", topic, err)
	}
	hub.following.Go(func() { c.repeat(bell, pollInterval, c.Sync) })
	// Apart, so that a long reload holds no change back.
	hub.following.Go(func() { c.repeat(nil, reloadInterval+rand.N(reloadInterval/5), c.reload) })
	return c, nil
}

func (c *Copy[T]) repeat(bell pgnotify.Bell, interval time.Duration, step func(context.Context) error) {
	for failing := false; ; {
		select {
		case <-c.hub.ctx.Done():
			return
		case <-bell:
		case <-time.After(interval):
		}
		err := step(c.hub.ctx)
		if err != nil && !failing && c.hub.ctx.Err() == nil {
			c.hub.logger.Warn("cannot follow changes; the last copy stands", "topic", c.topic, "error", err)
		}
		failing = err != nil
	}
}

// Get returns the copy.
func (c *Copy[T]) Get() *T { return c.current.Load() }

// Sync catches up with the database.
func (c *Copy[T]) Sync(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	next, version, err := c.advance(ctx, c.Get(), c.version)
	if err == nil {
		c.current.Store(next)
		c.version = version
	}
	return err
}

func (c *Copy[T]) reload(ctx context.Context) error {
	next, version, err := c.advance(ctx, nil, 0)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if next, version, err = c.advance(ctx, next, version); err == nil { // what changed meanwhile
		c.current.Store(next)
		c.version = version
	}
	return err
}

func (c *Copy[T]) advance(ctx context.Context, base *T, from int64) (next *T, version int64, err error) {
	if err := c.hub.db.GetContext(ctx, &version, `SELECT version FROM live_topics WHERE name = $1`, c.topic); err != nil {
		return nil, 0, err
	}
	if base != nil && version == from {
		return base, version, nil
	} else if version < from { // the database was restored from a backup
		base, from = nil, 0
	}
	next, err = c.load(ctx, c.hub.db, base, from)
	return next, version, err
}

// Fresh returns a copy that has every change committed before the call, if the
// database answers. However many call it, they share a few queries a second.
func (c *Copy[T]) Fresh() *T {
	asked := time.Now()
	c.freshMu.Lock()
	defer c.freshMu.Unlock()
	if c.refreshedAt.Before(asked) {
		time.Sleep(time.Until(c.refreshedAt.Add(freshSpacing)))
		c.refreshedAt = time.Now()
		_ = c.Sync(c.hub.ctx) // the poll reports failures
	}
	return c.Get()
}
