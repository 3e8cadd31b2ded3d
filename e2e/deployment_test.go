package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/caarlos0/env/v11"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fleet"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/sms/smpp/smpptest"
)

var bin string

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them fit than there are cores.
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Fatal(err)
	}
	var err error
	if bin, err = os.MkdirTemp("", "volley-bin-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(bin)
	if err := build("../cmd/..."); err != nil {
		log.Panic(err)
	}
	testenv.Main(m)
}

// build puts programs in bin, with the race detector if the tests have it.
func build(args ...string) error {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append([]string{"-race"}, args...)
	}
	if output, err := exec.Command("go", append([]string{"build", "-o", bin + "/", "-ldflags=-w"}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}

// deployment starts from an empty database, as an operator's would.
type deployment struct {
	*testing.T
	fleet.Fleet
	db                   *sqlx.DB
	api                  *fleet.Process
	url                  string
	amqpURL, queuePrefix string
	// The roles reach each server through a link that a test can break.
	database, broker *testenv.Proxy
	redis            []*testenv.Proxy
}

// deploy starts an API, and makes the merchant "shop". The test starts the other roles.
func deploy(t *testing.T, settings ...string) *deployment {
	databaseURL, listen := testenv.EmptyDatabase(t), testenv.FreeAddress(t)
	d := &deployment{T: t, url: "http://" + listen, database: testenv.NewProxy(t, databaseURL)}
	d.amqpURL, d.queuePrefix = testenv.RabbitMQ(t)
	d.broker = testenv.NewProxy(t, d.amqpURL)
	var lockNodes []string
	for i := range 3 {
		d.redis = append(d.redis, testenv.NewProxy(t, testenv.Redis(t)))
		lockNodes = append(lockNodes, d.redis[i].URL)
	}
	d.Fleet = fleet.Fleet{Bin: bin, Settings: append([]string{
		"VOLLEY_DATABASE_URL=" + d.database.URL, "VOLLEY_AMQP_URL=" + d.broker.URL, "VOLLEY_QUEUE_PREFIX=" + d.queuePrefix,
		"VOLLEY_REDIS_URL=" + lockNodes[0], "VOLLEY_LOCK_REDIS_URLS=" + strings.Join(lockNodes, " "),
		"VOLLEY_LISTEN=" + listen, "VOLLEY_URL=" + d.url, "VOLLEY_RETRY_DELAYS=50ms,50ms,50ms", "VOLLEY_CHANNELS=sandbox://",
		"VOLLEY_REDIS_TIMEOUT=5s", // a busy machine is not a Redis that has failed
		"GORACE=atexit_sleep_ms=0",
	}, settings...)}
	var err error
	d.db, err = postgres.Open(t.Context(), databaseURL)
	testenv.Check(t, err)
	t.Cleanup(func() { _ = d.db.Close() })

	d.volley("migrate")
	d.set("VOLLEY_OPERATOR_KEY", strings.TrimSpace(d.volley("operator", "create", "root")))
	d.api = d.start("api")
	d.newMerchant("shop")
	return d
}

func (d *deployment) set(name, value string) { d.Settings = append(d.Settings, name+"="+value) }

func (d *deployment) setting(name string) string { return env.ToMap(d.Settings)[name] }

// restartAPI gives it the settings that have changed since.
func (d *deployment) restartAPI(settings ...string) {
	d.api.Stop(syscall.SIGTERM)
	d.api = d.start("api", settings...)
}

// newMerchant also makes it the one that sends from now on.
func (d *deployment) newMerchant(name string) {
	d.set("VOLLEY_API_KEY", volleyJSON[httpapi.NewMerchant](d, "merchant", "create", name, "--region", "CN", "--sending-hours", "any").Secret)
}

var leak = regexp.MustCompile(`DATA RACE|138\d{8}|15005559|v[mo]k_|whsec_|hunter2|` + smpptest.Password)

// start starts a role, and at the test's end checks its log for races, numbers and secrets.
func (d *deployment) start(role string, settings ...string) *fleet.Process {
	d.Helper()
	p, err := d.Start(role, settings...)
	testenv.Check(d, err)
	d.Cleanup(func() {
		p.Stop(syscall.SIGKILL)
		// The times and ids in a log can look like numbers.
		if found := leak.FindString(regexp.MustCompile(`"time":"[^"]*"|[0-9a-f-]{36}`).ReplaceAllString(p.Log(), "")); found != "" {
			d.Errorf("the log of %s holds %q", role, found)
		}
		if d.Failed() {
			d.Logf("the log of %s:\n%.6000s", role, p.Log())
		}
	})
	return p
}

// run starts a scheduler and a worker, and returns the worker.
func (d *deployment) run() *fleet.Process {
	d.start("scheduler")
	return d.start("worker")
}

// awaitRoster waits until every node has counted those that have started so far.
func (d *deployment) awaitRoster() {
	var now time.Time
	testenv.Check(d, d.db.Get(&now, `SELECT now()`))
	testenv.Eventually(d, "the roster", func() bool {
		return testenv.Count(d, d.db, `SELECT count(*) FROM nodes WHERE seen_at < $1::timestamptz + interval '1 second'`, now) == 0
	})
}

func (d *deployment) volley(args ...string) string {
	d.Helper()
	output, err := d.Volley(args...)
	testenv.Check(d, err)
	return output
}

func volleyJSON[T any](d *deployment, args ...string) (value T) {
	d.Helper()
	testenv.Check(d, json.Unmarshal([]byte(d.volley(append(args, "--json")...)), &value))
	return value
}

func (d *deployment) wantRefusal(words string, args ...string) {
	d.Helper()
	if output, err := d.Volley(args...); err == nil || !strings.Contains(err.Error(), words) {
		d.Errorf("got %q, %v; want a failure that names %q", output, err, words)
	}
}

// people returns the rows of a list with distinct numbers.
func people(first, count int) (rows []string) {
	for i := first; i < first+count; i++ {
		rows = append(rows, fmt.Sprintf("%d,N%d", 13800000000+i, i))
	}
	return rows
}

// send sends a notification to rows of phone and name. Later flags override the defaults.
func (d *deployment) send(rows []string, flags ...string) batch.Batch {
	d.Helper()
	return volleyJSON[batch.Batch](d, d.sending(rows, flags...)...)
}

func (d *deployment) sending(rows []string, flags ...string) []string {
	return append([]string{"send", d.file("phone,name\n" + strings.Join(rows, "\n")), "--category", "notification", "--text", "Hi {{name}}"}, flags...)
}

func (d *deployment) file(content string) string {
	path := filepath.Join(d.TempDir(), "list.csv")
	testenv.Check(d, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// await returns the batch when done says so. At every look, its states must add up.
func (d *deployment) await(b batch.Batch, what string, done func(batch.Batch) bool) batch.Batch {
	d.Helper()
	testenv.Eventually(d, what, func() bool {
		var err error
		b, err = batch.Get(d.Context(), d.db, batch.Everything, b.ID)
		testenv.Check(d, err)
		sum := 0
		for _, count := range b.Counts {
			sum += count
		}
		if sum != b.Total {
			d.Fatalf("the states %v do not add up to %d", b.Counts, b.Total)
		}
		return done(b)
	})
	return b
}

func (d *deployment) awaitWaiting(b batch.Batch, reason string) batch.Batch {
	d.Helper()
	return d.await(b, "a wait for "+reason, func(b batch.Batch) bool { return b.Waiting != nil && b.Waiting.Reason == reason })
}

func (d *deployment) finish(b batch.Batch) batch.Batch {
	d.Helper()
	return d.await(b, "the batch to end", func(b batch.Batch) bool { return b.FinishedAt != nil })
}

type counts = map[batch.State]int

func (d *deployment) wantCounts(b batch.Batch, want counts) {
	d.Helper()
	for _, state := range batch.States {
		if b.Counts[state] != want[state] {
			d.Fatalf("the batch has %v, want %v", b.Counts, want)
		}
	}
}

func (d *deployment) messages(b batch.Batch, state batch.State) []batch.Message {
	return volleyJSON[httpapi.Page[batch.Message]](d, "batch", "messages", b.ID.String(), "--state", string(state), "--limit", "0").Items
}

// carrier starts an SMSC, and makes it the workers' channel.
func (d *deployment) carrier(options string, script func(smpptest.Part) smpptest.Answer) *smpptest.Server {
	smsc, err := smpptest.Start(script)
	testenv.Check(d, err)
	d.Cleanup(smsc.Close)
	d.set("VOLLEY_CHANNELS", smsc.URL(options))
	return smsc
}

func slow(latency time.Duration) func(smpptest.Part) smpptest.Answer {
	return func(smpptest.Part) smpptest.Answer { return smpptest.Answer{Delay: latency} }
}

func (d *deployment) awaitParts(smsc *smpptest.Server, count int) {
	d.Helper()
	testenv.Eventually(d, fmt.Sprint(count, " parts at the carrier"), func() bool { return smsc.Stats().Parts >= count })
}

// audit holds a finished batch of one-part texts against the carrier's own log.
func (d *deployment) audit(b batch.Batch, smsc *smpptest.Server) {
	d.Helper()
	texted := map[string]string{}
	for _, part := range smsc.Log() {
		if _, twice := texted["+"+part.To]; twice {
			d.Fatalf("%s was texted twice", part.To)
		}
		texted["+"+part.To] = part.Data
	}
	listed := counts{}
	for _, m := range d.messages(b, "") {
		listed[m.State]++
		if text, got := texted[m.Phone]; m.State != batch.Unknown && (m.State != batch.Sent || text != m.Text) || got && text != m.Text {
			d.Fatalf("the carrier has %q for %+v", text, m)
		}
	}
	d.wantCounts(b, listed)
}
