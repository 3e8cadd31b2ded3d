package limit

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

// Algorithm is how a [Rule] counts.
type Algorithm uint8

const (
	// SlidingWindow never admits more than Limit in any stretch as long as Window.
	// Up to a Limit of 1,000 it is exact. Above that it keeps about 1,000 entries,
	// and may free room up to a thousandth of Window late.
	SlidingWindow Algorithm = iota
	// FixedWindow admits Limit in the Window that begins with the first hit. Twice
	// as much can pass around the edge between two windows.
	FixedWindow
	// TokenBucket holds Burst tokens, and gains Limit of them in each Window.
	TokenBucket
	// LeakyBucket lets Limit out in each Window, evenly. It admits a hit while at
	// most Burst waits before it, and [Decision.Delay] tells when its time comes.
	LeakyBucket
)

var algorithmNames = [...]string{"sliding_window", "fixed_window", "token_bucket", "leaky_bucket"}

func (a Algorithm) String() string { return algorithmNames[a] }

// ParseAlgorithm reads what [Algorithm.String] wrote.
func ParseAlgorithm(name string) (Algorithm, error) {
	for a, known := range algorithmNames {
		if name == known {
			return Algorithm(a), nil
		}
	}
	return 0, fmt.Errorf("unknown algorithm %q: use %s", name, strings.Join(algorithmNames[:], ", "))
}

// IsWindow tells the two windows from the two buckets.
func (a Algorithm) IsWindow() bool { return a == SlidingWindow || a == FixedWindow }

// Rule is one limit. Its counts belong to its Name, and survive a change of any other
// field; after one that makes it remember longer, call [Limiter.Extend].
type Rule struct {
	// Name is part of each key. It holds no colon.
	Name      string
	Algorithm Algorithm
	Limit     int64
	Window    time.Duration
	// Burst is for the buckets. For a [TokenBucket] the default is Limit.
	Burst int64
	// Shared says that all nodes draw on the same counts, as with a limit for all
	// traffic. Without Redis each node then gets only its share. Leave it unset for
	// a limit on one user or address, which each node then holds whole.
	Shared bool
}

// maxAmount keeps every sum exact in Lua's floating point.
const maxAmount = 1 << 50

// Validate says what is wrong with the rule, if anything.
func (r Rule) Validate() error {
	switch {
	case r.Name == "" || strings.IndexByte(r.Name, ':') >= 0:
		return errors.New("a rule needs a name without a colon")
	case int(r.Algorithm) >= len(algorithmNames):
		return errors.New("unknown algorithm")
	case r.Window < time.Millisecond:
		return errors.New("the window must be at least a millisecond")
	case r.Limit < 0 || r.Limit > maxAmount || r.Burst < 0 || r.Burst > maxAmount:
		return errors.New("the limit and the burst must be from 0 to 2^50")
	case r.Limit == 0 && !r.Algorithm.IsWindow():
		return errors.New("a bucket's limit must be above 0")
	}
	return nil
}

// gauge is a rule as the algorithms use it. Times are in microseconds.
type gauge struct {
	algorithm     Algorithm
	limit, window float64
	capacity      float64
}

func (r *Rule) gauge() gauge {
	g := gauge{algorithm: r.Algorithm, limit: float64(r.Limit), window: float64(r.Window.Microseconds()), capacity: float64(r.Limit)}
	switch r.Algorithm {
	case TokenBucket:
		g.capacity = float64(cmp.Or(r.Burst, r.Limit))
	case LeakyBucket:
		g.capacity = float64(r.Burst)
	default:
	}
	return g
}

// exactLimit is the largest limit for which a sliding window keeps every entry.
const exactLimit = 1000

func (g *gauge) isLong() bool { return g.algorithm == SlidingWindow && g.limit > exactLimit }

// grain is the stretch within which a sliding window's entries merge.
func (g *gauge) grain() float64 {
	if g.isLong() {
		return math.Ceil(g.window / exactLimit)
	}
	return 1
}

// needs returns the room that a charge needs. A leaky bucket only asks what waits before it.
func (g *gauge) needs(amount float64) float64 {
	if g.algorithm == LeakyBucket {
		return 0
	}
	return amount
}

// delay returns how long a charge waits behind what is held already.
func (g *gauge) delay(held float64) float64 {
	if g.algorithm == LeakyBucket {
		return math.Ceil(held * g.window / g.limit)
	}
	return 0
}

// dividedAmong returns one node's share.
func (g gauge) dividedAmong(nodes int) gauge {
	g.limit /= float64(nodes)
	if g.capacity = math.Floor(g.capacity / float64(nodes)); g.algorithm == TokenBucket {
		g.capacity = max(g.capacity, 1) // or no token would ever fit; the rate is still divided
	}
	return g
}

func duration(microseconds float64) time.Duration {
	const longest = float64(math.MaxInt64/1000) / 2
	return time.Duration(min(microseconds, longest)) * time.Microsecond
}
