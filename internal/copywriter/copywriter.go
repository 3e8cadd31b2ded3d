// Package copywriter turns a merchant's brief into a text: it checks the brief, reserves tokens,
// asks the back ends in turn, inspects what they give, and records what that cost.
package copywriter

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/volley/volley/internal/node"

	"github.com/volley/volley/internal/gather"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/sony/gobreaker/v2"

	"github.com/volley/volley/ai"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/directory"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/live"
	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/internal/policy"
	"github.com/volley/volley/internal/quota"
)

const (
	// tripAfter is above one job's four attempts, so that one bad brief cannot open a breaker.
	tripAfter = 5
	openFor   = 15 * time.Second
)

// Lane is a kind of traffic. Each has its own [Writer], and so its own breakers.
type Lane struct {
	Name string
	// call bounds a back end that sets no timeout, and whole a generation.
	call, whole time.Duration
	// spacing is the least time between two of a merchant's reservations.
	spacing time.Duration
}

// Single is for a caller who waits, and Bulk for the queue.
var (
	Single = Lane{"single", 15 * time.Second, 90 * time.Second, 0}
	Bulk   = Lane{"bulk", time.Minute, 8 * time.Minute, 40 * time.Millisecond}
)

// Config is all that a [Writer] works with.
type Config struct {
	DB        *sqlx.DB
	Hub       *live.Hub
	Policy    *policy.Policy
	Directory *directory.Directory
	// Backends are in failover order.
	Backends []ai.Backend
	Lane     Lane
	// OnSandbox says which of a merchant's quotas counts.
	OnSandbox func(context.Context) (bool, error)
	Logger    *slog.Logger
}

// Writer is safe for concurrent use.
type Writer struct {
	Config
	// openings reserve for a merchant's generations that come together in one statement.
	openings     gather.Groups[uuid.UUID, *job, error]
	library      *live.Copy[library]
	breakers     []*gobreaker.CircuitBreaker[ai.Answer]
	toolBreakers map[string]*gobreaker.CircuitBreaker[[]byte]
}

// Open loads the prompt and the presets, and follows them until the hub is closed.
func Open(ctx context.Context, config Config) (w *Writer, err error) {
	w = &Writer{Config: config, toolBreakers: map[string]*gobreaker.CircuitBreaker[[]byte]{}}
	w.openings.Most, w.openings.Spacing, w.openings.Serve = 200, config.Lane.spacing, w.open
	for _, backend := range config.Backends {
		w.breakers = append(w.breakers, gobreaker.NewCircuitBreaker[ai.Answer](w.breakerSettings(backend.Info().Name)))
	}
	for _, t := range (&job{}).tools() {
		w.toolBreakers[t.Name] = gobreaker.NewCircuitBreaker[[]byte](w.breakerSettings(t.Name))
	}
	w.library, err = live.Follow(ctx, config.Hub, live.Copywriting, loadLibrary)
	return w, err
}

func (w *Writer) breakerSettings(name string) gobreaker.Settings {
	return gobreaker.Settings{
		Name: name, Timeout: openFor,
		ReadyToTrip:  func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= tripAfter },
		IsSuccessful: func(err error) bool { return err == nil || errors.Is(err, ai.ErrNoText) },
		IsExcluded:   func(err error) bool { return errors.As(err, new(ownError)) },
		OnStateChange: func(name string, _, to gobreaker.State) {
			w.Logger.Warn("an AI breaker changed", "backend", name, "lane", w.Lane.Name, "state", to.String())
		},
	}
}

// Sync makes this node's own change take hold before it is answered.
func (w *Writer) Sync(ctx context.Context) error { return w.library.Sync(ctx) }

// Wait is the error of a commission that cannot be written just now. Waiting is no failure.
type Wait struct {
	Reason string
	Until  time.Time
}

// The reasons of a [Wait].
const (
	WaitQuota    = "daily_quota"
	WaitBudget   = "token_budget"
	WaitBreakers = "ai_unavailable"
)

func (w Wait) Error() string { return "waiting: " + w.Reason }

// Failure is the error of a generation that gave no text. Another try may.
type Failure struct{ Reason, Detail string }

// The reasons of a [Failure].
const (
	NoText   = "no_text"
	Rejected = "text_rejected"
)

func (f Failure) Error() string { return f.Detail }

// Options are what sets the ways in apart.
type Options struct {
	// Once, if it has a key, makes a repeat get the first generation.
	Once idempotency.Request
	// Refusal, if set, is the answer to all but a repeat.
	Refusal error
	// Pace, if set, is called before any back end is. It reports whether it had to wait.
	Pace func(context.Context) (waited bool, err error)
	// Keep, if set, stores a text in the statement that records it. That has the generation's
	// id as $1 and its outcome as $2, and Keep numbers its own arguments from $5.
	Keep idempotency.Write
}

// Write runs the chain. Its error is a [Wait], a [Failure], the caller's fault, or the database's.
func (w *Writer) Write(ctx context.Context, c Commission, options Options) (Generation, error) {
	for {
		j, err := w.begin(ctx, &c, options)
		if err == nil {
			return j.run(ctx)
		} else if options.Once.Key == "" {
			return Generation{}, err
		}
		// A repeat gets its first answer, whatever would refuse it now.
		first, findErr := findByKey(ctx, w.DB, options.Once)
		switch {
		case findErr != nil:
			return Generation{}, findErr
		case first != nil && first.State == Done:
			return *first, nil
		case first == nil && !errors.Is(err, idempotency.ErrRacing):
			return Generation{}, err
		}
		if err := pause.For(ctx, 100*time.Millisecond); err != nil {
			return Generation{}, err
		}
	}
}

func (w *Writer) smsQuota(ctx context.Context, merchantID uuid.UUID) (quota.Status, error) {
	sandbox, err := w.OnSandbox(ctx)
	if err != nil {
		return quota.Status{}, err
	}
	return quota.Get(ctx, w.DB, merchantID, sandbox)
}

// begin does all that comes before money is spent.
func (w *Writer) begin(ctx context.Context, c *Commission, options Options) (*job, error) {
	owner, err := w.Directory.Merchant(ctx, c.MerchantID)
	if err := cmp.Or(options.Refusal, err); err != nil {
		return nil, err
	}
	switch bans := w.Policy.Bans(); {
	case bans.Merchant(c.MerchantID):
		return nil, fault.Forbidden.New(batch.ReasonBanned, batch.BannedMerchant)
	case c.Phone != 0 && bans.Phone(c.Phone):
		return nil, batch.ErrBanned
	}
	lists := w.Policy.Words()
	if err := c.Check(lists.For(c.MerchantID)); err != nil {
		return nil, err
	}
	j := w.newJob(newInspector(c, owner, lists.For(c.MerchantID)), lists[c.MerchantID], options)
	if w.resting() {
		if _, found := j.shelf.presetFor(j.inspector); !found {
			return nil, Wait{WaitBreakers, time.Now().Add(2 * time.Second)}
		}
	}
	return j, <-w.openings.Join(c.MerchantID, j)
}

// Breakers returns the state of each back end's.
func (w *Writer) Breakers() (states []node.Breaker) {
	for _, breaker := range w.breakers {
		states = append(states, node.Breaker{Name: breaker.Name(), Lane: w.Lane.Name, State: breaker.State().String()})
	}
	return states
}

// resting reports whether there are back ends, and every one's breaker is open.
func (w *Writer) resting() bool {
	for _, breaker := range w.breakers {
		if breaker.State() != gobreaker.StateOpen {
			return false
		}
	}
	return len(w.breakers) > 0
}
