package monitor

import (
	"fmt"
	"sync"
	"time"

	"github.com/volley/volley/internal/alert"
	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/internal/telemetry"
	"github.com/volley/volley/lock"
)

const (
	failedProbes     = 2
	failedStatements = 10
	longHold         = 30 * time.Second
	// longOutage lets a channel bind, and bind again, in peace.
	longOutage = 20 * time.Second
)

// ownAlerts are those that a node can tell without the database.
func (m *Monitor) ownAlerts(report node.Report) (found []alert.Alert) {
	raise := func(name, subject, format string, args ...any) {
		found = append(found, alert.Alert{Name: name, Subject: subject, Summary: telemetry.Mask(fmt.Sprintf(format, args...))})
	}
	for _, s := range m.Servers {
		if m.failures[s.Name] >= failedProbes {
			raise("server_down", s.Name, "it does not answer a node")
		}
	}
	if failed := m.sqlErrors[len(m.sqlErrors)-1] - m.sqlErrors[0]; failed >= failedStatements {
		raise("transactions_failing", "", "%d statements failed on one node within a minute", failed)
	}
	if report.Fallback {
		raise("redis_fallback", "", "limits hold in local memory, divided among the nodes")
	}
	for _, b := range report.Breakers {
		if b.State == node.Open {
			raise("breaker_open", b.Name, "its calls go to the next back end, or to the presets")
		}
	}
	for use, held := range m.Locks.longest() {
		if held > longHold {
			raise("lock_held_too_long", use, "a node has held one for %s", held.Round(time.Second))
		}
	}
	if m.Links == nil {
		return found
	}
	for _, link := range m.Links() {
		telemetry.ChannelUp.WithLabelValues(link.Channel).Set(telemetry.One(link.State == channel.Ready))
		if link.State != channel.Down || m.downSince[link.Channel].IsZero() {
			m.downSince[link.Channel] = time.Now()
		}
		if link.State == channel.Held {
			raise("channel_held", link.Channel, "%s", link.Detail)
		} else if time.Since(m.downSince[link.Channel]) > longOutage {
			raise("channel_down", link.Channel, "a worker has no link to the carrier")
		}
	}
	return found
}

// Holds are the locks that a node has. Its zero value works.
type Holds struct {
	since sync.Map // from a hold to its start
}

type hold struct{ use, name string }

// Observe takes a locker's events.
func (h *Holds) Observe(use string, e lock.Event) {
	if e.Hold {
		h.since.Delete(hold{use, e.Name})
	} else if e.Err == nil {
		h.since.Store(hold{use, e.Name}, time.Now())
	}
}

func (h *Holds) longest() map[string]time.Duration {
	byUse := map[string]time.Duration{}
	for key, since := range h.since.Range {
		use := key.(hold).use
		byUse[use] = max(byUse[use], time.Since(since.(time.Time)))
	}
	return byUse
}
