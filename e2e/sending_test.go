package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/deadletter"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/sms/sandbox"
	"github.com/volley/volley/sms/smpp/smpptest"
)

func TestAFileReachesAnSMSCThroughTheThreePrograms(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=200&from=10690001", nil)
	d.run()
	b := volleyJSON[batch.Batch](d, "send", "../internal/list/testdata/bad-rows.csv", "--category", "notification", "--text", "Hi {{name}}", "--wait")
	d.wantCounts(b, counts{batch.Sent: 3, batch.Skipped: 4})
	var got []string
	for _, part := range smsc.Log() {
		got = append(got, fmt.Sprintf("%s %s %v %s", part.From, part.To, part.UCS2, part.Data))
	}
	slices.Sort(got)
	want := []string{
		"10690001 8613800138001 true \x00H\x00i\x00 \x5f\x20\x4e\x09",
		"10690001 8613800138002 true \x00H\x00i\x00 \x00Z\x00o\x00\xeb\x00,\x00 \x00L\x00i",
		"10690001 8613800138003 false Hi O'Neil & Co",
	}
	if !slices.Equal(got, want) || b.Sandbox {
		t.Errorf("the carrier got %q", got)
	}

	sent := d.messages(b, batch.Sent)[2]
	byID, err := batch.FindByCarrierID(t.Context(), d.db, batch.Everything, sent.CarrierIDs[0], batch.MessageID{Batch: b.ID, Position: b.Total}, 5)
	if err != nil || len(byID) != 1 || byID[0].ID != sent.ID {
		t.Errorf("by its carrier id: %+v, %v", byID, err)
	}
	if found := d.volley("message", "find", "138-0013-8003"); !strings.Contains(found, "Hi O'Neil & Co") {
		t.Errorf("by its number: %s", found)
	}
}

func TestEachFailureTouchesOnlyItsOwnRecipient(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	d.run()
	rows := people(0, 20)
	for number := sandbox.Rejected; number <= sandbox.Unanswered; number++ {
		rows = append(rows, number.String()+",X")
	}
	b := d.finish(d.send(rows))
	var got []string
	for _, m := range d.messages(b, "")[19:] {
		got = append(got, fmt.Sprint(m.State, " ", m.Reason, " ", m.Attempts))
	}
	want := []string{"sent  1", "failed rejected 1", "dead carrier_error 4", "dead carrier_error 4", "sent  2", "sent  1", "unknown no_answer 1"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestTheDeadLetterQueue(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=unlimited", func() func(smpptest.Part) smpptest.Answer {
		tries := map[string]int{}
		return func(part smpptest.Part) (answer smpptest.Answer) {
			if tries[part.To]++; tries[part.To] <= 4 {
				answer.Status = smpptest.SystemError
			}
			return answer
		}
	}())
	d.run()
	// Marketing allows a number three texts, so five attempts would be capped if each were charged.
	first, second := d.finish(d.send(people(0, 3), "--category", "marketing")), d.finish(d.send(people(3, 2)))
	d.wantCounts(first, counts{batch.Dead: 3})
	if listing := d.volley("dlq", "list"); !strings.Contains(listing, "5      message  carrier_error  SMPP status 0x08") {
		t.Errorf("the list:\n%s", listing)
	}
	letters := volleyJSON[httpapi.Page[deadletter.Letter]](d, "dlq", "list", "--batch", second.ID.String()).Items
	if shown := d.volley("dlq", "show", letters[0].ID); len(letters) != 2 || !strings.Contains(shown, "Hi N3") {
		t.Errorf("%d letters; the first:\n%s", len(letters), shown)
	}

	resolve := func(want int, args ...string) {
		t.Helper()
		if outcome := volleyJSON[deadletter.Outcome](d, append([]string{"dlq"}, args...)...); outcome.Count != want {
			t.Fatalf("dlq %v: %+v", args, outcome)
		}
	}
	d.wantRefusal("--all", "dlq", "replay")
	resolve(0, "replay", "--reason", "other")
	resolve(5, "replay", "--all", "--dry-run")
	resolve(1, "discard", letters[0].ID, "--database-url", d.database.URL)

	replays := make(chan error)
	for range 3 {
		go func() { _, err := d.Volley("dlq", "replay", "--reason", "carrier_error"); replays <- err }()
	}
	for range 3 {
		testenv.Check(t, testenv.Receive(t, replays))
	}
	d.wantCounts(d.finish(first), counts{batch.Sent: 3})
	d.wantCounts(d.finish(second), counts{batch.Sent: 1, batch.Failed: 1})
	resolve(0, "replay", "--all")
	if parts := smsc.Stats().Parts; parts != 5*4+4 {
		t.Errorf("the carrier got %d parts", parts)
	}
}

func TestThrottlingSpendsNoRetryAndRepeatsNoPart(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	throttles := 0
	smsc := d.carrier("rate=unlimited&window=100", func(part smpptest.Part) (answer smpptest.Answer) {
		if part.Number == 2 && throttles < 20 {
			throttles, answer.Status = throttles+1, smpptest.Throttled
		}
		return answer
	})
	d.run()
	b := d.finish(d.send(people(0, 4), "--text", strings.Repeat("a", 200)))
	for _, m := range d.messages(b, "") {
		var taken []smpptest.Part
		for _, part := range smsc.Log() {
			if "+"+part.To == m.Phone && part.Status == 0 {
				taken = append(taken, part)
			}
		}
		if m.State != batch.Sent || m.Attempts != 1 || len(m.CarrierIDs) != 3 || len(taken) != 3 || taken[2].Number != 2 || taken[2].Reference != taken[0].Reference {
			t.Errorf("%+v went as %+v", m, taken)
		}
	}
}

func TestTwoWorkersShareOnePace(t *testing.T) {
	t.Parallel()
	t.Run("with Redis", func(t *testing.T) { testOnePace(t, func(*deployment) []string { return nil }) })
	t.Run("without Redis", func(t *testing.T) { testOnePace(t, func(d *deployment) []string { d.redis[0].Cut(); return nil }) })
	t.Run("one without it", func(t *testing.T) {
		testOnePace(t, func(*deployment) []string { return []string{"VOLLEY_REDIS_URL=redis://" + testenv.FreeAddress(t)} })
	})
}

// prepare returns the second worker's own settings.
func testOnePace(t *testing.T, prepare func(*deployment) []string) {
	t.Parallel()
	const rate, messages = 600, 1500
	d := deploy(t)
	smsc := d.carrier(fmt.Sprint("window=100&rate=", rate), nil)
	own := prepare(d)
	d.run()
	d.start("worker", own...)
	d.awaitRoster()
	// Several batches, so that both workers have turns; two parts each, so that parts are what counts.
	var batches []batch.Batch
	for i := range 6 {
		batches = append(batches, d.send(people(i*messages, messages/6), "--text", strings.Repeat("a", 200)))
	}
	for _, b := range batches {
		d.wantCounts(d.finish(b), counts{batch.Sent: messages / 6})
	}
	// The benchmark holds every shorter stretch to the bound too, on a machine that is not busy with tests.
	log := smsc.Log()
	if seconds := log[len(log)-1].At.Sub(log[0].At).Seconds(); float64(len(log)) > rate*(seconds+0.5) {
		t.Errorf("%d parts in %.2f s", len(log), seconds)
	}
}

func TestNothingGoesBeforeItsTimeOrAfterItsExpiry(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=unlimited", func(part smpptest.Part) (answer smpptest.Answer) {
		if part.To == "8613800000000" {
			answer.Status = smpptest.SystemError
		}
		return answer
	})
	worker := d.run()
	in := func(length time.Duration) string { return time.Now().Add(length).Format(time.RFC3339Nano) }
	if b := d.send(people(1, 1), "--send-at", in(time.Hour)); b.State != batch.Scheduled {
		t.Errorf("it is %s", b.State)
	}
	soon := d.finish(d.send(people(2, 1), "--send-at", in(2*time.Second)))
	if log := smsc.Log(); len(log) != 1 || log[0].At.Before(*soon.SendAt) {
		t.Errorf("due at %s, and the carrier got %+v", soon.SendAt, log)
	}

	expiry := in(20 * time.Second)
	dead := d.finish(d.send(people(0, 1), "--expires-at", expiry))
	worker.Stop(syscall.SIGTERM)
	d.start("worker", "VOLLEY_CHANNELS=smpp://user:hunter2@"+testenv.FreeAddress(t)+"?rate=10")
	late := d.finish(d.awaitWaiting(d.send(people(3, 2), "--expires-at", expiry), "channel_unavailable"))
	if skipped := d.messages(late, batch.Skipped); len(skipped) != 2 || skipped[0].Reason != batch.ReasonExpired || skipped[0].Attempts != 0 {
		t.Errorf("skipped %+v", skipped)
	}
	if outcome := volleyJSON[deadletter.Outcome](d, "dlq", "replay", "--all"); outcome.Count != 0 || outcome.Refused[batch.ReasonExpired] != 1 {
		t.Errorf("the replay: %+v", outcome)
	}
	d.wantCounts(d.finish(dead), counts{batch.Dead: 1})
}

func TestTheSandboxAndTheRealWorldStayApart(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=unlimited", nil)
	d.start("worker", "VOLLEY_CHANNELS=sandbox://").Stop(syscall.SIGTERM)
	rehearsal := d.send(people(0, 2))
	d.start("worker").Stop(syscall.SIGTERM)
	inEarnest := d.send(people(2, 2))

	d.start("scheduler")
	realWorker := d.start("worker")
	if skipped := d.messages(d.finish(rehearsal), batch.Skipped); len(skipped) != 2 || skipped[0].Reason != batch.ReasonSandboxOnly {
		t.Errorf("skipped %+v", skipped)
	}
	d.audit(d.finish(inEarnest), smsc)

	realWorker.Stop(syscall.SIGTERM)
	waiting := d.send(people(4, 1))
	d.start("worker", "VOLLEY_CHANNELS=sandbox://")
	d.wantCounts(d.awaitWaiting(waiting, "channel_unavailable"), counts{batch.Pending: 1})
	if parts := smsc.Stats().Parts; parts != 2 {
		t.Errorf("the carrier got %d parts", parts)
	}
}

func TestTheNextChannelServesWhileTheFirstIsDown(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	backup := d.carrier("", nil)
	d.set("VOLLEY_CHANNELS", "smpp://user:hunter2@"+testenv.FreeAddress(t)+"?rate=10 "+backup.URL("rate=100&name=backup"))
	d.run()
	if sent := d.messages(d.finish(d.send(people(0, 2))), batch.Sent); len(sent) != 2 || sent[0].Channel != "backup" {
		t.Errorf("sent %+v", sent)
	}
}
