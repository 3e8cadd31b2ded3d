package main

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/copytask"
	"github.com/volley/volley/internal/fakemodel"
	"github.com/volley/volley/internal/faultlink"
	"github.com/volley/volley/internal/pause"
	database "github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/internal/redisclient"
	"github.com/volley/volley/queue"
	"github.com/volley/volley/sms/smpp/smpptest"
)

// fault is one way in which a target breaks. Two faults never hit one target at once.
type fault struct {
	target, how string
	// strike returns when the fault has ended.
	strike func(blow) error
	// outlastsLeases makes it last longer than any lease.
	outlastsLeases bool
}

func (f fault) String() string { return f.target + " " + f.how }

const wiped = "wiped"

func catalogue(brokers int) (faults []fault) {
	if brokers > 1 {
		faults = append(faults, fault{target: rabbit, how: "node lost", strike: blow.loseNode})
	}
	for _, role := range []string{api, scheduler, worker} {
		faults = append(faults,
			fault{target: role, how: "killed", strike: blow.killRole},
			fault{target: role, how: "frozen", strike: blow.freezeRole, outlastsLeases: true},
			fault{target: role, how: "restarted in turn", strike: blow.restartInTurn})
	}
	for _, server := range []string{postgres, rabbit, redis, smsc} {
		faults = append(faults,
			fault{target: server, how: "link drops replies", strike: onLinks((*faultlink.Link).DropReplies, (*faultlink.Link).Mend)},
			fault{target: server, how: "link silent", strike: hinder((*faultlink.Link).Stall)})
	}
	return append(faults, []fault{
		{target: rabbit, how: "restarted", strike: down(one, syscall.SIGTERM)},
		{target: rabbit, how: "killed", strike: down(one, syscall.SIGKILL)},
		{target: rabbit, how: wiped, strike: blow.wipeBroker},
		{target: rabbit, how: "memory alarm", strike: blow.raiseAlarm},
		{target: rabbit, how: "queue deleted", strike: onQueue(deleteQueue)},
		{target: rabbit, how: "unreadable message", strike: onQueue(publishNoise)},
		{target: redis, how: "flushed, one", strike: flush(one)},
		{target: redis, how: "flushed, all", strike: flush(all)},
		{target: redis, how: "frozen, one", strike: freeze(one)},
		{target: redis, how: "frozen, all", strike: freeze(all)},
		{target: redis, how: "killed, one", strike: down(one, syscall.SIGKILL)},
		{target: redis, how: "killed, all", strike: down(all, syscall.SIGKILL)},
		{target: postgres, how: "restarted", strike: down(one, syscall.SIGINT)},
		{target: postgres, how: "crashed", strike: down(one, syscall.SIGQUIT)},
		{target: postgres, how: "commits cut", strike: hinder((*faultlink.Link).CutCommits)},
		{target: postgres, how: "old snapshot", strike: blow.holdSnapshot},
		{target: smsc, how: "hangs", strike: carrierAnswers(1, smpptest.Answer{Silent: true})},
		{target: smsc, how: "throttles", strike: carrierAnswers(2, smpptest.Answer{Status: smpptest.Throttled})},
		{target: smsc, how: "errs", strike: carrierAnswers(3, smpptest.Answer{Status: smpptest.SystemError})},
		{target: smsc, how: "talks nonsense", strike: carrierAnswers(2000, smpptest.Answer{Raw: []byte("HTTP/1.1 502 Bad Gateway\r\n\r\n")})},
		{target: smsc, how: "hangs up", strike: carrierAnswers(2000, smpptest.Answer{HangUp: true})},
		{target: model, how: "hangs", strike: modelAnswers(fakemodel.Answer{Delay: time.Hour})},
		{target: model, how: "throttles", strike: modelAnswers(fakemodel.Answer{Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded"})},
		{target: model, how: "talks nonsense", strike: modelAnswers(fakemodel.Answer{Text: nonsense})},
		{target: model, how: "hangs up", strike: blow.dropModelCalls},
	}...)
}

// blow is one use of a fault.
type blow struct {
	*world
	ctx    context.Context
	target string
	// pick chooses the side, the node and the queue.
	pick  int
	until time.Time
}

func (b blow) hold() { _ = pause.For(b.ctx, time.Until(b.until)) }

// someOf returns one side's things, or every third time both sides'.
func someOf[T any](b blow, bySide []T) []T {
	if side := b.pick % (sides + 1); side < sides {
		return bySide[side : side+1]
	}
	return bySide
}

// around does something to all at once, holds, and undoes it.
func around[T any](b blow, things []T, do, undo func(T) error) error {
	var each errgroup.Group
	for _, thing := range things {
		each.Go(func() error {
			err := do(thing)
			b.hold()
			return errors.Join(err, undo(thing))
		})
	}
	return each.Wait()
}

func (b blow) killRole() error {
	return around(b, someOf(b, b.roles[b.target]),
		func(r *role) error { r.Stop(syscall.SIGKILL); return nil }, func(r *role) error { return r.start(b.ctx) })
}

func (b blow) freezeRole() error {
	return around(b, someOf(b, b.roles[b.target]),
		func(r *role) error { r.Signal(syscall.SIGSTOP); return nil }, func(r *role) error { r.Signal(syscall.SIGCONT); return nil })
}

func (b blow) restartInTurn() error {
	for _, r := range b.roles[b.target] {
		if r.Stop(syscall.SIGTERM) != 0 {
			return errors.New("it did not end well at SIGTERM")
		} else if err := r.start(b.ctx); err != nil {
			return err
		}
	}
	return nil
}

// hinder keeps the connections.
func hinder(how func(*faultlink.Link)) func(blow) error {
	return onLinks(func(link *faultlink.Link) error { how(link); return nil }, func(link *faultlink.Link) error { link.Resume(); return nil })
}

func onLinks(do, undo func(*faultlink.Link) error) func(blow) error {
	return func(b blow) error {
		var links []*faultlink.Link
		for _, side := range someOf(b, b.links[:]) {
			links = append(links, side[b.target]...)
		}
		return around(b, links, do, undo)
	}
}

// nodes chooses among a target's servers.
type nodes func(blow) []*server

func all(b blow) []*server { return b.servers[b.target] }
func one(b blow) []*server { return all(b)[b.pick%len(all(b)):][:1] }

func down(chosen nodes, signal syscall.Signal) func(blow) error {
	return func(b blow) error {
		return around(b, chosen(b), func(s *server) error { s.end(signal); return nil }, func(s *server) error { return s.start(b.ctx) })
	}
}

func freeze(chosen nodes) func(blow) error {
	return func(b blow) error {
		return around(b, chosen(b), func(s *server) error { return s.Signal(syscall.SIGSTOP) }, func(s *server) error { return s.Signal(syscall.SIGCONT) })
	}
}

func flush(chosen nodes) func(blow) error {
	return func(b blow) (err error) {
		for _, s := range chosen(b) {
			client, openErr := redisclient.Open(s.URL)
			if openErr != nil {
				return openErr
			}
			err = errors.Join(err, client.FlushAllAsync(b.ctx).Err(), client.ScriptFlush(b.ctx).Err(), client.Close())
		}
		return err
	}
}

func (b blow) wipeBroker() error {
	err := around(b, all(b),
		func(s *server) error { s.end(syscall.SIGKILL); return nil }, func(s *server) error { return os.RemoveAll(filepath.Join(s.dir, "data")) })
	for _, s := range all(b) { // a new cluster forms in order
		err = errors.Join(err, s.start(b.ctx))
	}
	return err
}

// loseNode leaves it down, so that work has to move again without it.
func (b blow) loseNode() error {
	b.lost = one(b)[0]
	b.lost.end(syscall.SIGKILL)
	return nil
}

func (b blow) raiseAlarm() error {
	watermark := func(share string) func(*server) error {
		return func(s *server) error { return s.Control("set_vm_memory_high_watermark", share) }
	}
	b.until = b.until.Add(3 * time.Second) // the command takes that long
	return around(b, one(b), watermark("0.0001"), watermark("0.4"))
}

func onQueue(do func(channel *amqp.Channel, name string) error) func(blow) error {
	return func(b blow) error {
		connection, err := amqp.Dial(one(b)[0].URL)
		if err != nil {
			return err
		}
		defer connection.Close()
		channel, err := connection.Channel()
		if err != nil {
			return err
		}
		names := []string{batch.BulkQueue, batch.UrgentQueue, batch.BulkQueue, copytask.Queue, queue.Dead}
		return do(channel, "volley."+names[b.pick%len(names)])
	}
}

func deleteQueue(channel *amqp.Channel, name string) error {
	_, err := channel.QueueDelete(name, false, false, false)
	return err
}

func publishNoise(channel *amqp.Channel, name string) error {
	return channel.Publish("", name, false, false, amqp.Publishing{Body: []byte("\xff\x00" + rand.Text())})
}

// holdSnapshot leaves it open through the next rounds, since its harm grows with its age.
func (b blow) holdSnapshot() error {
	db, err := database.OpenUnhurried(b.ctx, one(b)[0].URL)
	if err != nil {
		return err
	}
	time.AfterFunc(2*time.Minute, func() { _ = db.Close() })
	_, err = db.ExecContext(b.ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM volley_outbox`)
	return err
}

// carrierAnswers gives one part in so many an answer.
func carrierAnswers(every int, answer smpptest.Answer) func(blow) error {
	return func(b blow) error {
		count := 0
		b.carrier.mood.Store(new(func(smpptest.Part) smpptest.Answer {
			if count++; count%every == 0 {
				return answer
			}
			return smpptest.Answer{}
		}))
		b.hold()
		b.carrier.mood.Store(nil)
		return nil
	}
}

const nonsense = "Traceback: upstream error 502"

var soundCopy = fakemodel.Answer{Text: "Hello {{name}}, your order is on its way."}

func modelAnswers(answer fakemodel.Answer) func(blow) error {
	return func(b blow) error {
		b.model.Always(answer)
		b.hold()
		b.model.Always(soundCopy)
		return nil
	}
}

func (b blow) dropModelCalls() error {
	b.model.Script(func(fakemodel.Request) fakemodel.Answer { panic(http.ErrAbortHandler) })
	b.hold()
	b.model.Always(soundCopy)
	return nil
}
