//go:build !docker

// These tests set servers up in their own way, or use PostgreSQL's programs.

package e2e

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/localstack"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/internal/schedule"
	"github.com/volley/volley/internal/testenv"
)

// diagnose returns what the doctor prints, with single spaces, and whether it found no fault.
func (d *deployment) diagnose(settings ...string) (string, bool) {
	output, err := d.Command("volley", settings, "doctor").CombinedOutput()
	if found := leak.Find(output); found != nil {
		d.Errorf("the doctor shows %q", found)
	}
	return strings.Join(strings.Fields(string(output)), " "), err == nil
}

func TestTheDoctorSaysWhatToMend(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=10", nil)
	if said, sound := d.diagnose(); !sound || !strings.Contains(said, "no scheduler runs") || !strings.Contains(said, "takes messages") || smsc.Stats().Binds > 0 {
		t.Errorf("of a sound deployment it says: %s", said)
	}

	for _, address := range []string{"postgress://user:hunter2@host/db", `"postgres://user:hunter2@host/db?a=b"`, "postgres://user:hunter2/x@host/db"} {
		if said, _ := d.diagnose("VOLLEY_DATABASE_URL=" + address); !strings.Contains(said, "not an address like") {
			t.Errorf("of %s it says: %s", address, said)
		}
	}
	if said, _ := d.diagnose("VOLLEY_RULE_APPROVAL=yes", "VOLLEY_LOG_LEVEL=verbose"); strings.Count(said, "fault settings") != 2 || !strings.Contains(said, "true or false") {
		t.Errorf("of two bad values it says: %s", said)
	}

	testenv.Check(t, testenv.RedisClient(t, d.redis[0].URL).ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lru").Err())
	nowhere := testenv.FreeAddress(t)
	said, sound := d.diagnose(
		"VOLLEY_CHANELS=x", "VOLLEY_CHANNELS=smpp://user:hunter2@"+nowhere,
		"VOLLEY_DATABASE_URL="+testenv.EmptyDatabase(t)+"&synchronous_commit=off", "VOLLEY_AMQP_URL="+d.amqpURL+" amqp://user:hunter2@"+nowhere,
		"VOLLEY_LOCK_REDIS_URLS="+d.redis[1].URL+" "+testenv.NewProxy(t, d.redis[1].URL).URL)
	for _, want := range []string{
		"VOLLEY_CHANELS is not one of", "fault settings VOLLEY_CHANNELS, entry 1", "Turn fsync and synchronous_commit on", "Run: volley migrate",
		"ok rabbitmq node 1", "fault rabbitmq node 2", "Set maxmemory-policy noeviction", "nodes 1 and 2 are one server",
	} {
		if sound || !strings.Contains(said, want) {
			t.Fatalf("it does not fail with %q: %s", want, said)
		}
	}
}

func TestARestoredBackupTextsNobodyAgain(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=unlimited&window=20", slow(5*time.Millisecond))
	scheduler, worker := d.start("scheduler"), d.start("worker")
	later := d.send(people(9000, 1), "--send-at", time.Now().Add(time.Hour).Format(time.RFC3339))
	d.volley("contact", "import", d.file("13800009999"))
	d.volley("audience", "create", "all")
	plan := d.schedule("--cron", "* * * * * *", "--audience", "all")
	d.atNoon("--daily-quota", "1000") // so that the backup finds the batch partly sent
	b := d.awaitWaiting(d.send(people(0, 2500)), "daily_quota")
	backup, restored := filepath.Join(t.TempDir(), "volley.dump"), testenv.EmptyDatabase(t)
	run := func(program string, args ...string) {
		if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", program, err, output)
		}
	}
	run("pg_dump", "--format=custom", "--file", backup, d.database.URL)
	d.wantRefusal("stop them all", "migrate", "--restored")
	d.atNoon("--daily-quota", "100000")
	d.finish(b)
	ran := d.awaitRuns(plan, 3)
	scheduler.Stop(syscall.SIGTERM)
	worker.Stop(syscall.SIGTERM)
	d.api.Stop(syscall.SIGTERM)

	run("pg_restore", "--single-transaction", "--dbname", restored, backup)
	d.set("VOLLEY_DATABASE_URL", restored)
	var err error
	testenv.Check(t, d.db.Close())
	d.db, err = postgres.Open(t.Context(), restored)
	testenv.Check(t, err)
	testenv.Eventually(t, "the backup's roster to be old", func() bool { _, err := d.Volley("migrate", "--restored"); return err == nil })
	d.api = d.start("api")
	d.atNoon("--daily-quota", "100000")
	d.run()

	if b = d.finish(b); b.Counts[batch.Unknown] < 1000 || b.Counts[batch.Sent] < 80 || d.messages(b, batch.Unknown)[0].Reason != "restored" {
		t.Errorf("the batch has %v", b.Counts)
	}
	d.wantCounts(d.await(later, "a look", func(batch.Batch) bool { return true }), counts{batch.Pending: 1})
	for _, run := range d.awaitRuns(plan, len(ran)+1) {
		if i := slices.IndexFunc(ran, func(old schedule.Run) bool { return old.ScheduledFor.Equal(run.ScheduledFor) }); i >= 0 && run.BatchID != nil && *run.BatchID != *ran[i].BatchID {
			t.Errorf("%s ran again", run.ScheduledFor)
		}
	}
	d.finish(d.send(people(9001, 1)))
	texted := map[string]bool{}
	for _, part := range smsc.Log() {
		if texted[part.To] && strings.HasPrefix(part.Data, "Hi N") {
			t.Fatalf("%s was texted again", part.To)
		}
		texted[part.To] = true
	}
}

// certify writes a certificate for 127.0.0.1, which is its own authority, and its key.
func certify(t *testing.T, dir string) (certificate, key string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	private, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	testenv.Check(t, err)
	info, err := os.Stat(dir)
	testenv.Check(t, err)
	owner := info.Sys().(*syscall.Stat_t)
	certificate, key = filepath.Join(dir, "server.crt"), filepath.Join(dir, "server.key")
	for path, block := range map[string]*pem.Block{certificate: {Type: "CERTIFICATE", Bytes: server.Certificate().Raw}, key: {Type: "PRIVATE KEY", Bytes: private}} {
		testenv.Check(t, os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
		testenv.Check(t, os.Chown(path, int(owner.Uid), int(owner.Gid)))
	}
	return certificate, key
}

func TestTLSToAllThreeServers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	start := func(starter localstack.Starter, name string) string {
		server, err := starter(context.Background(), filepath.Join(dir, name), "hunter2")
		testenv.Check(t, err)
		t.Cleanup(server.Stop)
		return server.URL
	}
	database := start(localstack.StartPostgres, "postgres")
	ca, key := certify(t, filepath.Join(dir, "postgres", "data"))
	db, err := postgres.Open(t.Context(), database)
	testenv.Check(t, err)
	defer db.Close()
	db.MustExec(`ALTER SYSTEM SET ssl = on`)
	db.MustExec(`SELECT pg_reload_conf()`)
	broker, redis := testenv.FreeAddress(t), testenv.FreeAddress(t)
	start(localstack.RabbitMQWith(fmt.Sprintf("listeners.ssl.default = %s\nssl_options.certfile = %s\nssl_options.keyfile = %s\n", broker, ca, key)), "rabbitmq")
	start(localstack.RedisWith(fmt.Sprintf("tls-port %s\ntls-cert-file %s\ntls-key-file %s\ntls-auth-clients no\n", strings.Split(redis, ":")[1], ca, key)), "redis")

	untrusting := []string{
		"VOLLEY_DATABASE_URL=" + strings.Replace(database, "sslmode=disable", "sslmode=verify-full", 1), "VOLLEY_AMQP_URL=amqps://volley:hunter2@" + broker + "/",
		"VOLLEY_REDIS_URL=rediss://:hunter2@" + redis, "VOLLEY_LOCK_REDIS_URLS=",
	}
	d := deploy(t, untrusting[0]+"&sslrootcert="+ca, untrusting[1]+"?cacertfile="+ca, untrusting[2]+"?ca="+ca, untrusting[3])
	if said, sound := d.diagnose(untrusting...); sound || strings.Count(said, "x509: certificate") != 3 {
		t.Errorf("without the authority: %s", said)
	}
	testenv.Check(t, d.start("scheduler").Await("leading"))
	worker := d.start("worker")
	if b := d.send(people(0, 10), "--wait"); b.Counts[batch.Sent] != 10 || strings.Contains(worker.Log(), "Redis failed") {
		t.Errorf("sent %v", b.Counts)
	}
}
