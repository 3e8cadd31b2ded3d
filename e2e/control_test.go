package e2e

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/deadletter"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/sms/smpp/smpptest"
)

func (d *deployment) control(verb string, b batch.Batch, flags ...string) batch.Batch {
	d.Helper()
	return volleyJSON[batch.Batch](d, append([]string{"batch", verb, b.ID.String()}, flags...)...)
}

func (d *deployment) awaitTurns(count int) {
	d.Helper()
	testenv.Eventually(d, "the turns to leave", func() bool { return testenv.Count(d, d.db, `SELECT count(*) FROM volley_outbox`) == count })
}

func TestPausingAndResumingTextsEachOnce(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=400&window=20", slow(5*time.Millisecond))
	d.run()
	d.start("worker")
	b := d.send(people(0, 4000))
	for range 5 {
		d.awaitParts(smsc, smsc.Stats().Parts+1)
		paused := d.control("pause", b)
		d.awaitTurns(0)
		// A mark that had begun before the pause may still end after it: one group for each worker.
		if marked, got := b.Total-paused.Counts[batch.Pending], smsc.Stats().Parts; paused.State != batch.Paused || got > marked+20 {
			t.Fatalf("%s with %d marked, and the carrier has %d", paused.State, marked, got)
		}
		d.control("resume", b)
	}
	d.audit(d.finish(b), smsc)
	d.wantRefusal("batch_finished", "batch", "pause", b.ID.String())
}

// failing refuses the second of [people] for good and the third for now, until broken is cleared.
func failing(broken *atomic.Bool) func(smpptest.Part) smpptest.Answer {
	broken.Store(true)
	return func(part smpptest.Part) (answer smpptest.Answer) {
		if broken.Load() {
			answer.Status = map[string]uint32{"8613800000001": smpptest.BadDestination, "8613800000002": smpptest.SystemError}[part.To]
		}
		return answer
	}
}

func TestCancelSkipsTheRestAndRulesOutAReplay(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=100", failing(new(atomic.Bool)))
	d.run()
	b := d.await(d.send(people(0, 3000)), "a dead letter", func(b batch.Batch) bool { return b.Counts[batch.Dead] == 1 })
	d.control("cancel", b)
	if b = d.finish(b); b.State != batch.Cancelled || b.Counts[batch.Pending] != 0 || d.messages(b, batch.Skipped)[0].Reason != batch.ReasonCancelled {
		t.Errorf("got %+v", b)
	}
	if got := smsc.Stats().Parts; got != b.Counts[batch.Sent]+1+4 {
		t.Errorf("the carrier saw %d for %v", got, b.Counts)
	}
	if outcome := volleyJSON[deadletter.Outcome](d, "dlq", "replay", "--all"); outcome.Count != 0 || outcome.Refused[batch.ReasonCancelled] != 1 {
		t.Errorf("the replay: %+v", outcome)
	}
	d.wantRefusal("batch_cancelled", "batch", "resume", b.ID.String())

	later := d.send(people(0, 2), "--send-at", time.Now().Add(time.Hour).Format(time.RFC3339))
	d.wantCounts(d.finish(d.control("cancel", later)), counts{batch.Skipped: 2})
	if mended := d.control("resend", later, "--text", "Without the typo"); mended.State != batch.Scheduled {
		t.Errorf("its resend is %s", mended.State)
	}
	one := volleyJSON[batch.Message](d, "message", "send", "13800138000", "--category", "notification", "--text", "Hi")
	d.wantRefusal("single_message", "batch", "cancel", one.BatchID.String())
}

func TestAPausedBatchStaysSoThroughAReplayAndYetExpires(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=20", failing(new(atomic.Bool)))
	d.run()
	b := d.await(d.send(people(2, 3000)), "a dead letter", func(b batch.Batch) bool { return b.Counts[batch.Dead] == 1 })
	key := d.Settings[slices.IndexFunc(d.Settings, func(s string) bool { return strings.HasPrefix(s, "VOLLEY_API_KEY") })]
	d.set("VOLLEY_API_KEY", "")
	d.control("pause", b)
	d.awaitTurns(0)
	sent := smsc.Stats().Parts
	d.volley("dlq", "replay", "--all")
	d.Settings = append(d.Settings, key)
	d.wantRefusal("paused_by_operator", "batch", "resume", b.ID.String())
	d.wantRefusal("paused_by_operator", "batch", "resend", b.ID.String())
	if b = d.control("show", b); b.State != batch.Paused || b.Counts[batch.Dead] != 0 || smsc.Stats().Parts != sent {
		t.Errorf("got %+v", b)
	}

	brief := d.send(people(5000, 2000), "--expires-at", time.Now().Add(6*time.Second).Format(time.RFC3339))
	d.control("pause", brief)
	if brief = d.finish(brief); brief.State != batch.Finished || d.messages(brief, batch.Skipped)[0].Reason != batch.ReasonExpired {
		t.Errorf("got %+v", brief)
	}
	d.wantRefusal("expires_at", "batch", "resend", brief.ID.String())
}

func TestABatchThatFailsPausesItselfOnce(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	d.carrier("rate=unlimited", func(part smpptest.Part) (answer smpptest.Answer) {
		if strings.HasPrefix(part.Data, "Bad") && !strings.HasSuffix(part.To, "00") || part.To[len(part.To)-1] < '5' && strings.HasPrefix(part.Data, "Half") {
			answer.Status = smpptest.BadDestination
		}
		return answer
	})
	d.run()
	d.wantCounts(d.finish(d.send(people(0, 1000), "--text", "Half")), counts{batch.Sent: 500, batch.Failed: 500})
	b := d.send(people(0, 2000), "--text", "Bad")
	d.wantRefusal("paused itself", "batch", "show", b.ID.String(), "--wait")
	d.awaitTurns(0)
	if b = d.control("show", b); b.PausedBy != batch.ByFailures || b.Counts[batch.Failed] > 300 {
		t.Errorf("got %+v", b)
	}
	d.wantCounts(d.finish(d.control("resume", b)), counts{batch.Sent: 20, batch.Failed: 1980})
}

func TestAResendTakesEachRowOnce(t *testing.T) {
	t.Parallel()
	d, broken := deploy(t), new(atomic.Bool)
	smsc := d.carrier("rate=300", failing(broken))
	d.run()
	b := d.await(d.send(people(0, 2500)), "a dead letter", func(b batch.Batch) bool { return b.Counts[batch.Dead] == 1 })
	d.control("pause", b)
	broken.Store(false)
	d.wantRefusal("{{city}}", "batch", "resend", b.ID.String(), "--text", "{{city}}")

	var racers sync.WaitGroup
	var made atomic.Int32
	for range 3 {
		racers.Go(func() {
			if _, err := d.Volley("batch", "resend", b.ID.String(), "--text", "Again, {{name}}", "--wait"); err == nil {
				made.Add(1)
			} else if !strings.Contains(err.Error(), "nothing_to_resend") {
				t.Error(err)
			}
		})
	}
	racers.Go(func() { _, _ = d.Volley("dlq", "replay", "--all") })
	racers.Wait()
	d.volley("dlq", "replay", "--all")
	if b = d.control("resume", b); made.Load() != 1 || b.State != batch.Finished || b.Counts[batch.Dead]+b.Counts[batch.Pending] != 0 {
		t.Errorf("%d resends left %+v", made.Load(), b)
	}

	d.awaitTurns(0)
	taken := map[string]string{}
	for _, part := range smsc.Log() {
		if part.Status == 0 && taken[part.To] != "" {
			t.Fatalf("%s was texted twice", part.To)
		} else if part.Status == 0 {
			taken[part.To] = part.Data
		}
	}
	if len(taken) != 2500 || taken["8613800000000"] != "Hi N0" || taken["8613800000001"] != "Again, N1" || taken["8613800000002"] != "Again, N2" {
		t.Errorf("%d were texted", len(taken))
	}
}

func TestUnknownOnesGoAgainOnlyOnAnExplicitChoice(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	d.run()
	b := d.finish(d.send([]string{"+15005559006,Lost", "+15005559002,Dead", "13800138000,Fine", "123,Invalid"}))
	if p := volleyJSON[campaign.Preview](d, "batch", "resend", b.ID.String(), "--dry-run"); p.Total != 1 {
		t.Errorf("the preview: %+v", p)
	}
	if again := d.control("resend", b); again.Total != 1 || *again.ResendOf != b.ID || d.messages(b, batch.Failed)[0].ResentIn != again.ID.String() {
		t.Errorf("got %+v", again)
	}
	if outcome := volleyJSON[deadletter.Outcome](d, "dlq", "replay", "--batch", b.ID.String()); outcome.Matched != 0 {
		t.Errorf("the replay: %+v", outcome)
	}
	d.wantRefusal("--include-unknown", "batch", "resend", b.ID.String())
	if again := d.messages(d.control("resend", b, "--include-unknown"), ""); len(again) != 1 || again[0].Text != "Hi Lost" || again[0].Line != 2 {
		t.Errorf("got %+v", again)
	}
	d.wantRefusal("nothing_to_resend", "batch", "resend", b.ID.String(), "--include-unknown")
}
