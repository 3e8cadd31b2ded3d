package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fleet"
	"github.com/volley/volley/internal/schedule"
	"github.com/volley/volley/internal/testenv"
)

func TestSchedulersWithSkewedClocksAndKillsMakeOneBatchForEachDueTime(t *testing.T) {
	t.Parallel()
	testenv.Check(t, build("-ldflags=-w -checklinkname=0", "./testdata/skewed"))
	d, skews := deploy(t), []time.Duration{-2 * time.Hour, 0, 2 * time.Hour}
	smsc := d.carrier("rate=unlimited", nil)
	d.start("worker")
	d.volley("contact", "import", d.file(strings.Join(append(people(0, 3), people(10_000, 3000)...), "\n")))
	d.volley("contact", "set", "13800000000", "--tags", "chosen", "--attribute", "a=b")
	d.volley("audience", "create", "slow", "--where", "a=b") // read whole at each run, so that kills fall within one
	schedulers := make([]*fleet.Process, len(skews))
	start := func(i int) {
		schedulers[i] = d.start("skewed", fmt.Sprint("SKEW_SECONDS=", skews[i].Seconds()))
		var line struct{ Time time.Time }
		first, _, _ := strings.Cut(schedulers[i].Log(), "\n")
		if err := json.Unmarshal([]byte(first), &line); err != nil || (time.Until(line.Time)-skews[i]).Abs() > time.Minute {
			t.Fatalf("its clock shows %s: %v", line.Time, err)
		}
	}
	for i := range skews {
		start(i)
	}

	s := d.schedule("--cron", "* * * * * *", "--audience", "slow", "--expires-after", "30m")
	for round := range 9 {
		due := d.awaitRuns(s, 2*round+1)[0].ScheduledFor.Add(time.Duration(2*round+1) * time.Second)
		time.Sleep(time.Until(due) + time.Duration(round)*30*time.Millisecond)
		schedulers[round%3].Stop(syscall.SIGKILL)
		start(round % 3)
		for _, node := range d.redis {
			switch round {
			case 3:
				testenv.RedisClient(t, node.URL).FlushAll(t.Context())
			case 6:
				node.Cut()
			}
		}
	}
	d.volley("schedule", "pause", s.ID.String())
	runs := d.awaitRuns(s, 1)
	for i, run := range runs {
		if run.State != schedule.Ran || !run.ScheduledFor.Equal(s.NextRuns[0].Add(time.Duration(i)*time.Second)) || run.CreatedAt.Before(run.ScheduledFor) {
			t.Fatalf("run %d is %+v", i, run)
		}
		d.finish(batch.Batch{ID: *run.BatchID})
	}
	if batches := testenv.Count(t, d.db, `SELECT count(*) FROM batches`); batches != len(runs) || smsc.Stats().Parts != len(runs) {
		t.Errorf("%d runs made %d batches and %d texts", len(runs), batches, smsc.Stats().Parts)
	}
}
