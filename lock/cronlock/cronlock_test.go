package cronlock_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/lock"
	"github.com/volley/volley/lock/cronlock"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func newLocker(t *testing.T) *lock.Locker {
	locker := lock.New([]redis.UniversalClient{testenv.RedisClient(t, testenv.Redis(t))}, lock.Config{})
	t.Cleanup(locker.Close)
	return locker
}

func every(t *testing.T, option gocron.SchedulerOption, task func(), options ...gocron.JobOption) gocron.Scheduler {
	cron, err := gocron.NewScheduler(option)
	testenv.Check(t, err)
	_, err = cron.NewJob(gocron.DurationJob(20*time.Millisecond), gocron.NewTask(task), append(options, gocron.WithName("job"))...)
	testenv.Check(t, err)
	cron.Start()
	return cron
}

func TestANodeThatIsBehindDoesNotRunTheTickAgain(t *testing.T) {
	locker := newLocker(t)
	var runs, refusals atomic.Int32
	for range 2 {
		cron := every(t, gocron.WithDistributedLocker(cronlock.NewLocker(locker, time.Minute)), func() { runs.Add(1) },
			gocron.WithEventListeners(gocron.AfterLockError(func(uuid.UUID, string, error) { refusals.Add(1) })))
		defer func() { testenv.Check(t, cron.Shutdown()) }()
	}
	testenv.Eventually(t, "the later ticks", func() bool { return refusals.Load() >= 10 || runs.Load() > 1 })
	if runs.Load() != 1 {
		t.Errorf("%d runs", runs.Load())
	}
}

func TestOneLeadsUntilItResigns(t *testing.T) {
	locker := newLocker(t)
	first, second := cronlock.NewElector(locker, "leader"), cronlock.NewElector(locker, "leader")
	defer second.Resign()
	var runs atomic.Int32
	cron := every(t, gocron.WithDistributedElector(first), func() { runs.Add(1) })
	testenv.Eventually(t, "the leader's runs", func() bool { return runs.Load() >= 3 })
	if err := second.IsLeader(t.Context()); !errors.Is(err, lock.ErrHeld) {
		t.Errorf("the second got %v", err)
	}
	testenv.Check(t, cron.Shutdown())
	first.Resign()
	testenv.Check(t, second.IsLeader(t.Context()))
}
