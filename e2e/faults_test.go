package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fleet"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/sms/smpp/smpptest"
)

// within checks one of the promised times to recover, which rest on leases and not on speed.
func within(t *testing.T, limit time.Duration, what string, wait func()) {
	t.Helper()
	began := time.Now()
	wait()
	if took := time.Since(began); took > limit {
		t.Errorf("%s took %s, over %s", what, took, limit)
	} else {
		t.Logf("%s took %.1f s", what, took.Seconds())
	}
}

func TestWorkersKilledAgainAndAgainTextNobodyTwice(t *testing.T) {
	const total, window, kills = 100_000, 50, 12
	d := deploy(t)
	d.start("api", "VOLLEY_LISTEN="+testenv.FreeAddress(t))
	d.start("scheduler")
	d.start("scheduler")
	smsc := d.carrier("", slow(2*time.Millisecond))
	// Each worker gives the channel a name of its own, which tells whose the unknown messages are.
	startWorker := func(number int) *fleet.Process {
		return d.start("worker", "VOLLEY_CHANNELS="+smsc.URL(fmt.Sprintf("rate=unlimited&window=%d&name=worker%d", window, number)))
	}
	workers := []*fleet.Process{startWorker(0), startWorker(1)}
	b := d.send(people(0, total))
	for kill := range kills {
		d.awaitParts(smsc, (kill+1)*total/(kills+2))
		workers[kill].Stop(syscall.SIGKILL)
		workers = append(workers, startWorker(len(workers)))
	}

	b = d.finish(b)
	d.audit(b, smsc)
	leftBy := map[string]int{}
	for _, m := range d.messages(b, batch.Unknown) {
		leftBy[m.Channel]++
	}
	if len(leftBy) == 0 || slices.Max(slices.Collect(maps.Values(leftBy))) > 2*window {
		t.Errorf("the kills left these unknown: %v", leftBy)
	}
	t.Logf("%d kills: %d sent and %d unknown, %v; the carrier got %d", kills, b.Counts[batch.Sent], b.Counts[batch.Unknown], leftBy, smsc.Stats().Parts)
}

func TestAnotherSchedulerTakesOver(t *testing.T) {
	d := deploy(t)
	leader := d.start("scheduler")
	testenv.Check(t, leader.Await("leading"))
	standby := d.start("scheduler")
	testenv.Check(t, standby.Await("standing by"))
	d.start("worker")
	d.finish(d.send(people(0, 1)))
	if strings.Contains(standby.Log(), "leading") {
		t.Fatal("two leaders")
	}
	leader.Stop(syscall.SIGKILL)
	within(t, 5*time.Second, "the takeover", func() { testenv.Check(t, standby.Await("leading")) })
	d.finish(d.send(people(1, 1)))
}

func TestADeadWorkerIsSweptUpAfterAndAFrozenOneDoesNoHarm(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := deploy(t)
			smsc := d.carrier("rate=unlimited&window=10", slow(300*time.Millisecond))
			worker := d.run()
			b := d.send(people(0, 100))
			d.awaitParts(smsc, 15)
			worker.Signal(signal)
			within(t, 30*time.Second, "the sweep", func() {
				d.await(b, "the sweep", func(b batch.Batch) bool { return b.Counts[batch.Sending] == 0 && b.Counts[batch.Unknown] > 0 })
			})
			d.start("worker")
			d.awaitParts(smsc, 40)
			worker.Signal(syscall.SIGCONT)
			d.finish(b)
			worker.Stop(syscall.SIGTERM)
			d.audit(d.finish(b), smsc)
		})
	}
}

func TestTheBrokerMayBeDownOrLoseEverything(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=unlimited", nil)
	d.broker.Cut()
	d.start("scheduler")
	b := d.send(people(0, 2500))
	d.broker.Mend()
	testenv.Eventually(t, "the publish", func() bool {
		return testenv.Count(t, d.db, `SELECT count(*) FROM volley_outbox WHERE state <> 'published'`) == 0
	})

	testenv.DeleteQueue(t, d.amqpURL, d.queuePrefix+"."+batch.BulkQueue)
	d.start("worker")
	within(t, time.Minute, "publishing again", func() { d.awaitParts(smsc, 1) })
	b = d.finish(b)
	d.wantCounts(b, counts{batch.Sent: 2500})
	d.audit(b, smsc)
}

func TestBrokenLinksToTheServersOnlyDelay(t *testing.T) {
	t.Parallel()
	const total = 3000
	d := deploy(t)
	smsc := d.carrier("rate=500&window=20", slow(5*time.Millisecond))
	d.run()
	b := d.send(people(0, total))
	for _, link := range []*testenv.Proxy{d.database, d.broker, d.database, d.redis[0]} {
		d.awaitParts(smsc, smsc.Stats().Parts+200)
		link.DropReplies() // so that commits happen, and are not heard of
		time.Sleep(300 * time.Millisecond)
		link.Mend()
	}
	d.redis[0].Cut()
	d.awaitParts(smsc, smsc.Stats().Parts+200)
	d.redis[0].Mend()

	b = d.finish(b)
	d.wantCounts(b, counts{batch.Sent: total})
	d.audit(b, smsc)
}

func TestWithoutALockQuorumWorkGoesOn(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=unlimited", nil)
	d.redis[1].Cut()
	d.redis[2].DropReplies()
	testenv.Check(t, d.start("scheduler").Await("without a lock quorum"))
	d.run()
	d.audit(d.finish(d.send(people(0, 2500))), smsc)
}

func TestSIGTERMDrains(t *testing.T) {
	t.Parallel()
	d := deploy(t, "VOLLEY_DRAIN_TIMEOUT=4s")
	smsc := d.carrier("rate=unlimited&window=10", func(part smpptest.Part) smpptest.Answer {
		return smpptest.Answer{Delay: 500 * time.Millisecond, Silent: part.To == "8613800000003"}
	})
	worker := d.run()
	b := d.send(people(0, 60))
	d.awaitParts(smsc, 11)
	if status := worker.Stop(syscall.SIGTERM); status != 0 {
		t.Errorf("it exited with %d", status)
	}
	handed := smsc.Stats().Parts
	d.wantCounts(d.await(b, "a look", func(batch.Batch) bool { return true }), counts{batch.Sent: handed - 1, batch.Unknown: 1, batch.Pending: 60 - handed})

	d.start("worker")
	b = d.finish(b)
	d.wantCounts(b, counts{batch.Sent: 59, batch.Unknown: 1})
	d.audit(b, smsc)
}

func TestASecondSignalEndsTheDrain(t *testing.T) {
	t.Parallel()
	d := deploy(t, "VOLLEY_DRAIN_TIMEOUT=1h")
	smsc := d.carrier("rate=unlimited&timeout=1h", func(smpptest.Part) smpptest.Answer { return smpptest.Answer{Silent: true} })
	worker := d.run()
	d.send(people(0, 1))
	d.awaitParts(smsc, 1)
	worker.Signal(syscall.SIGTERM)
	testenv.Check(t, worker.Await("draining"))
	within(t, 30*time.Second, "the exit", func() { worker.Stop(syscall.SIGTERM) })
}
