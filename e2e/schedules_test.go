package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/schedule"
	"github.com/volley/volley/internal/testenv"
)

func (d *deployment) schedule(flags ...string) schedule.Schedule {
	d.Helper()
	return volleyJSON[schedule.Schedule](d, append([]string{"schedule", "create", "--category", "notification", "--text", "Hi"}, flags...)...)
}

// awaitRuns returns them oldest first.
func (d *deployment) awaitRuns(s schedule.Schedule, least int) (runs []schedule.Run) {
	d.Helper()
	testenv.Eventually(d, fmt.Sprint(least, " runs"), func() bool {
		return testenv.Count(d, d.db, `SELECT count(*) FROM schedule_runs WHERE schedule_id = $1`, s.ID) >= least
	})
	runs = volleyJSON[httpapi.Page[schedule.Run]](d, "schedule", "runs", s.ID.String(), "--limit", "0").Items
	slices.Reverse(runs)
	return runs
}

func TestALateRunIsCaughtUpWithinItsGraceAndElseMissed(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	zone := fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-13) // where it is 13:00 or just after
	morning := d.schedule("--cron", "0 8 * * *", "--timezone", zone, "--phones", "13800138000")
	generous := d.schedule("--cron", "0 8 * * *", "--timezone", zone, "--phones", "13800138000", "--grace", "7h")
	d.volley("audience", "create", "empty")
	empty := d.schedule("--cron", "0 8 * * *", "--timezone", zone, "--audience", "empty", "--grace", "7h")
	paused := d.schedule("--cron", "0 8 * * *", "--timezone", zone, "--phones", "13800138000", "--grace", "7h")
	d.volley("schedule", "pause", paused.ID.String())
	d.db.MustExec(`UPDATE schedules SET next_at = next_at - interval '3 days'`)
	d.volley("schedule", "resume", paused.ID.String())
	d.run()

	for id, want := range map[*schedule.Schedule]string{&morning: "missed missed missed", &generous: "missed missed ran", &empty: "missed missed failedno_recipients"} {
		var got []string
		for _, run := range d.awaitRuns(*id, 3) {
			got = append(got, run.State+run.Reason)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
	if batches := testenv.Count(t, d.db, `SELECT count(*) FROM batches`); batches != 1 || len(d.awaitRuns(paused, 0)) != 0 {
		t.Errorf("%d batches", batches)
	}
}

func TestAScheduleChangesLiveAndAOneOffEnds(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	d.run()
	s := d.schedule("--at", "2099-01-31 09:00", "--timezone", "Asia/Shanghai", "--phones", "13800138000,13800138001")
	if shown := d.volley("schedule", "show", s.ID.String()); !strings.Contains(shown, "Sat 2099-01-31 09:00:00 +08:00") {
		t.Errorf("got %s", shown)
	}
	d.volley("schedule", "run", s.ID.String())
	d.volley("schedule", "update", s.ID.String(), "--text", "Changed", "--at", time.Now().Add(5*time.Second).Format(time.RFC3339))
	runs := d.awaitRuns(s, 2)
	if b := d.finish(batch.Batch{ID: *runs[1].BatchID}); !runs[0].Manual || b.Text != "Changed" || b.Counts[batch.Sent] != 2 {
		t.Errorf("%+v gave %+v", runs, b)
	}
	if s = volleyJSON[schedule.Schedule](d, "schedule", "update", s.ID.String(), "--name", "done"); s.State != "finished" || len(s.NextRuns) != 0 {
		t.Errorf("got %+v", s)
	}
}
