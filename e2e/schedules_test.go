package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fleet"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/schedule"
	"github.com/volley/volley/internal/testenv"
)

// skewedScheduler builds the scheduler with a time.Now that is off by SKEW_SECONDS, and returns
// its folder. Go reads the clock without the C library, so nothing can be preloaded to do that.
func skewedScheduler(t *testing.T) string {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	testenv.Check(t, err)
	// By way of a link, since a toolchain that lies in the module cache takes no overlay.
	dir := t.TempDir()
	link, original := dir+"/go", dir+"/go/src/time/time.go"
	testenv.Check(t, os.Symlink(strings.TrimSpace(string(root)), link))
	source, err := os.ReadFile(original)
	testenv.Check(t, err)
	const reading = "sec, nsec, mono := runtimeNow()\n"
	skewed := strings.NewReplacer(reading, reading+"sec += int64(skew)\n", "package time\n", "package time\nimport \"syscall\"\n").Replace(string(source)) +
		`var skew = func() int { text, _ := syscall.Getenv("SKEW_SECONDS"); seconds, _ := atoi(text); return seconds }()`
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": {original: dir + "/time.go"}})
	testenv.Check(t, os.WriteFile(dir+"/time.go", []byte(skewed), 0o600))
	testenv.Check(t, os.WriteFile(dir+"/overlay.json", overlay, 0o600))
	build := exec.Command(link+"/bin/go", "build", "-trimpath", "-overlay", dir+"/overlay.json", "-gcflags=all=-N -l", "-o", dir+"/", "../cmd/scheduler")
	build.Env = append(os.Environ(), "GOROOT="+link, "GOTOOLCHAIN=local")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return dir
}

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

// Not parallel, since the build takes the whole machine.
func TestSchedulersWithSkewedClocksAndKillsMakeOneBatchForEachDueTime(t *testing.T) {
	d, skews := deploy(t), []time.Duration{-2 * time.Hour, 0, 2 * time.Hour}
	smsc := d.carrier("rate=unlimited", nil)
	d.start("worker")
	d.volley("contact", "import", d.file(strings.Join(append(people(0, 3), people(10_000, 3000)...), "\n")))
	d.volley("contact", "set", "13800000000", "--tags", "chosen", "--attribute", "a=b")
	d.volley("audience", "create", "slow", "--where", "a=b") // read whole at each run, so that kills fall within one
	skewedBin, schedulers := skewedScheduler(t), make([]*fleet.Process, len(skews))
	start := func(i int) {
		d.Bin = skewedBin
		schedulers[i] = d.start("scheduler", fmt.Sprint("SKEW_SECONDS=", skews[i].Seconds()))
		d.Bin = bin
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
