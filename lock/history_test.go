//go:build !docker

// This test signals server processes, which containers cannot stand in for.

package lock_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/localstack"
	"github.com/volley/volley/internal/redisclient"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/lock"
)

const (
	contenderSetting = "LOCK_TEST_CONTENDER"
	contenderLease   = 2 * time.Second
)

// tenure is one hold, on the machine's monotonic clock, which all processes share.
type tenure struct {
	Name                          string
	Token                         int64
	Asked, Got, Leaving, Unlocked int64
}

func machineClock() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return now.Nano()
}

// contend is a process that locks in every way until its input ends, and prints its tenures.
func contend(urls []string) {
	var clients []redis.UniversalClient
	for _, url := range urls {
		client, _ := redisclient.Open(url)
		clients = append(clients, client)
	}
	running, stop := context.WithCancel(context.Background())
	go func() { _, _ = io.ReadAll(os.Stdin); stop() }()
	var callers sync.WaitGroup
	var printing sync.Mutex
	for _, name := range []string{"unfair", "fair"} {
		locker := lock.New(clients, lock.Config{Lease: contenderLease, Fair: name == "fair", MaxWait: 200 * time.Millisecond})
		for _, take := range []func(context.Context, string) (*lock.Lock, error){locker.Lock, locker.TryLock} {
			callers.Go(func() {
				for ; running.Err() == nil; time.Sleep(rand.N(5 * time.Millisecond)) {
					t := tenure{Name: name, Asked: machineClock()}
					held, err := take(context.Background(), name)
					if err != nil {
						continue
					}
					t.Token, t.Got = held.Token(), machineClock()
					time.Sleep(rand.N(2 * time.Millisecond))
					t.Leaving = machineClock()
					held.Unlock()
					t.Unlocked = machineClock()
					printing.Lock()
					_ = json.NewEncoder(os.Stdout).Encode(t)
					printing.Unlock()
				}
			})
		}
	}
	callers.Wait()
}

// step is an input of fencedMutex, and mutexState its state.
type (
	step struct {
		token  int64
		unlock bool
	}
	mutexState struct {
		token int64
		held  bool
	}
)

var fencedMutex = porcupine.Model{
	Init: func() any { return mutexState{} },
	Step: func(state, input, _ any) (bool, any) {
		before, s := state.(mutexState), input.(step)
		if s.unlock {
			return before == mutexState{s.token, true}, mutexState{s.token, false}
		}
		return !before.held && s.token > before.token, mutexState{s.token, true}
	},
}

// server is a Redis behind an address that outlasts it.
type server struct {
	*localstack.Server
	link *testenv.Proxy
}

func (s *server) start(t *testing.T) {
	var err error
	s.Server, err = localstack.StartRedis(t.Context(), t.TempDir(), "history")
	testenv.Check(t, err)
	t.Cleanup(s.Stop)
	if s.link == nil {
		s.link = testenv.NewProxy(t, s.URL)
	} else {
		s.link.LeadTo(s.URL)
	}
}

func (s *server) signal(signal syscall.Signal) { _ = s.Signal(signal) }

// disturb freezes and kills each node in turn. A node comes back empty, and so, as RedLock
// requires, only after a lease.
func disturb(t *testing.T, servers []*server) {
	for _, s := range servers {
		time.Sleep(300 * time.Millisecond)
		s.signal(syscall.SIGSTOP)
		time.Sleep(700 * time.Millisecond)
		s.signal(syscall.SIGCONT)
	}
	for _, s := range servers[:2] {
		time.Sleep(300 * time.Millisecond)
		s.signal(syscall.SIGKILL)
		time.Sleep(contenderLease)
		s.start(t)
	}
	servers[0].signal(syscall.SIGSTOP) // no quorum for a moment
	servers[2].signal(syscall.SIGSTOP)
	time.Sleep(700 * time.Millisecond)
	servers[0].signal(syscall.SIGCONT)
	servers[2].signal(syscall.SIGCONT)
	time.Sleep(time.Second)
}

func TestHistoriesAreLinearizable(t *testing.T) {
	if urls := os.Getenv(contenderSetting); urls != "" {
		contend(strings.Fields(urls))
		return
	}
	var servers []*server
	var urls []string
	for i := range 3 {
		servers = append(servers, &server{})
		servers[i].start(t)
		urls = append(urls, servers[i].link.URL)
	}
	outputs, stops := make([]bytes.Buffer, 3), []func(){}
	for i := range outputs {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), contenderSetting+"="+strings.Join(urls, " ")), &outputs[i], os.Stderr
		input, err := cmd.StdinPipe()
		testenv.Check(t, err)
		testenv.Check(t, cmd.Start())
		stops = append(stops, func() { _ = input.Close(); testenv.Check(t, cmd.Wait()) })
	}
	disturb(t, servers)

	histories := map[string][]porcupine.Operation{}
	for i, stop := range stops {
		stop()
		for line := range bytes.Lines(outputs[i].Bytes()) {
			var h tenure
			if json.Unmarshal(line, &h) != nil { // the child's own verdict
				continue
			}
			histories[h.Name] = append(histories[h.Name],
				porcupine.Operation{Input: step{token: h.Token}, Call: h.Asked, Return: h.Got},
				porcupine.Operation{Input: step{token: h.Token, unlock: true}, Call: h.Leaving, Return: h.Unlocked})
		}
	}
	for _, name := range []string{"unfair", "fair"} {
		t.Logf("%s: %d tenures", name, len(histories[name])/2)
		if result := porcupine.CheckOperationsTimeout(fencedMutex, histories[name], testenv.Patience); result != porcupine.Ok || len(histories[name]) < 100 {
			t.Errorf("the %s history is %s", name, result)
		}
	}
}
