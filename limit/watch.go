package limit

import (
	"context"
	"crypto/rand"
	"time"
)

const (
	probeInterval = 250 * time.Millisecond
	beatInterval  = time.Second
	nodeLife      = 5 * time.Second
)

func (l *Limiter) fall(cause error) {
	if l.config.OnError != nil {
		l.config.OnError(cause)
	}
	if !l.fallen.Swap(true) {
		l.config.Logger.Error("Redis failed; limits now hold in local memory", "error", cause)
	}
}

// watcher counts the nodes, and brings the limiter back to Redis.
type watcher struct {
	*Limiter
	// unmerged has been taken from local memory, and may or may not be in Redis under its name.
	unmerged []amount
	name     string
}

func (l *Limiter) watch(ctx context.Context) {
	defer close(l.stopped)
	w := &watcher{Limiter: l}
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for lastBeat := (time.Time{}); ; {
		if l.fallen.Load() || time.Since(lastBeat) >= beatInterval {
			lastBeat = time.Now()
			w.probe(ctx)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (w *watcher) probe(ctx context.Context) {
	fallen := w.fallen.Load()
	beating, cancel := context.WithTimeout(ctx, w.config.Timeout)
	defer cancel()
	nodes, err := w.remote.beat(beating, nodeLife)
	if err != nil {
		return
	}
	w.seenNodes.Store(nodes)
	// The counts go in before Redis decides again, and then what came in meanwhile.
	if w.merge(ctx) && fallen {
		w.fallen.Store(false)
		w.config.Logger.Info("Redis is back; limits hold there again")
		w.merge(ctx)
	}
}

// merge adds to Redis what local memory has admitted so far, and reports whether it could.
func (w *watcher) merge(ctx context.Context) bool {
	const step = 1000
	for more := true; more; {
		if len(w.unmerged) == 0 {
			w.name = rand.Text()
			if w.unmerged, more = w.local.takeOwed(step); len(w.unmerged) == 0 {
				continue
			}
		}
		merging, cancel := context.WithTimeout(ctx, 5*w.config.Timeout)
		err := w.remote.merge(merging, w.name, w.unmerged)
		cancel()
		if err != nil {
			return false
		}
		w.unmerged = nil
	}
	return true
}
