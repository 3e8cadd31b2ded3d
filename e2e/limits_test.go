package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/quota"
	"github.com/volley/volley/internal/testenv"
)

// atNoon puts the merchant where no midnight falls within a test.
func (d *deployment) atNoon(flags ...string) {
	d.volley(append([]string{"merchant", "update", "shop", "--timezone", fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12)}, flags...)...)
}

func (d *deployment) awaitCounts(b batch.Batch, reason string, sent int) batch.Batch {
	d.Helper()
	return d.await(b, fmt.Sprint(sent, " sent and a wait for ", reason), func(b batch.Batch) bool {
		if b.Counts[batch.Sent] > sent {
			d.Fatalf("over the limit: %v", b.Counts)
		}
		return b.Counts[batch.Sent] == sent && b.Counts[batch.Sending] == 0 && b.Waiting != nil && b.Waiting.Reason == reason
	})
}

func TestAPhoneHasOneCapForSingleMessagesAndBatches(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=unlimited", nil)
	d.run()
	d.volley("rule", "create", "trial", "--category", "verification", "--dimension", "phone", "--limit", "1", "--window", "1h", "--shadow")
	one := volleyJSON[batch.Message](d, "message", "send", "13800138000", "--category", "verification", "--text", "Code 1234")
	d.awaitParts(smsc, 1)
	testenv.Eventually(t, "the code", func() bool { return volleyJSON[batch.Message](d, "message", "show", one.ID).State == batch.Sent })

	b := d.finish(d.send([]string{"13800138000,A", "13800138000,B", "13800138000,C", "13800138001,D"}, "--category", "verification"))
	if capped := d.messages(b, batch.Skipped); len(capped) != 1 || capped[0].Line != 4 || !strings.Contains(capped[0].Detail, "phone-verification") {
		t.Errorf("skipped %+v", capped)
	}
	d.wantRefusal("rate_limited", "message", "send", "13800138000", "--category", "verification", "--text", "Code")
	if used := volleyJSON[quota.Status](d, "quota").Used; used != 4 || smsc.Log()[0].Data != "Code 1234" {
		t.Errorf("%d parts were charged, and the carrier got %+v", used, smsc.Log())
	}
	testenv.Eventually(t, "the refusals", func() bool {
		listed := strings.Join(strings.Fields(d.volley("rule", "refusals")), " ")
		return strings.Contains(listed, "phone-verification 2 0") && strings.Contains(listed, "trial 0 2")
	})
}

func TestABatchWaitsForEachQuotaInTurn(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=unlimited&window=100", nil)
	d.atNoon("--daily-quota", "2000")
	d.volley("rule", "create", "shop", "--category", "*", "--dimension", "merchant", "--merchant", "shop", "--limit", "3000", "--window", "24h")
	d.volley("rule", "update", "global-minute", "--limit", "4000", "--window", "1h")
	d.run()
	d.start("worker")

	// Each leaves 5% for login codes.
	b := d.awaitCounts(d.send(people(0, 6000)), "daily_quota", 1900)
	if hours := time.Until(b.Waiting.Until).Hours(); hours < 10 || hours > 12 {
		t.Errorf("it waits until %s", b.Waiting.Until)
	}
	d.finish(d.send(people(9000, 1), "--category", "verification"))
	d.atNoon("--daily-quota", "100000")
	d.awaitCounts(b, "merchant_quota", 2850-1)
	d.volley("rule", "delete", "shop")
	d.awaitCounts(b, "global_quota", 3800-1)
	d.finish(d.send(people(9001, 1), "--category", "verification"))
	d.volley("rule", "rollback", "global-minute")

	d.audit(d.finish(b), smsc)
	if used := volleyJSON[quota.Status](d, "quota", "shop").Used; used != 6002 {
		t.Errorf("%d parts were charged", used)
	}
}

func TestAMessageThatCanNeverFitHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	d.volley("rule", "create", "tiny", "--category", "*", "--dimension", "merchant", "--merchant", "shop", "--limit", "2", "--window", "1d")
	d.run()
	long := strings.Repeat("a", 500)
	b := d.awaitCounts(d.send([]string{"13800000001," + long, "13800000002,A", "13800000003," + long, "13800000004,B"}), "retry", 2)
	if pending := d.messages(b, batch.Pending); len(pending) != 2 || !strings.Contains(pending[1].Detail, "tiny") {
		t.Errorf("pending: %+v", pending)
	}
	d.wantRefusal("too_costly", "message", "send", "13800000005", "--category", "notification", "--text", long)
	d.wantRefusal("above 0", "ban", "add", "phone", "13800000005", "--for", "0s")
}

func TestABucketRulePacesABatch(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=unlimited", nil)
	d.volley("rule", "create", "even", "--category", "notification", "--dimension", "merchant", "--algorithm", "leaky_bucket", "--limit", "100", "--window", "1s")
	d.run()
	d.audit(d.finish(d.send(people(0, 300))), smsc)
	if log := smsc.Log(); log[299].At.Sub(log[0].At) < 2500*time.Millisecond {
		t.Errorf("300 went in %s", log[299].At.Sub(log[0].At))
	}
}

func TestBansAreCheckedAgainJustBeforeSending(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=20", nil)
	b := d.send(people(0, 3000))
	if shown := d.volley("batch", "show", b.ID.String()); !strings.Contains(shown, "no_scheduler") {
		t.Errorf("it does not say why it waits:\n%s", shown)
	}
	path := filepath.Join(t.TempDir(), "bans.txt")
	testenv.Check(t, os.WriteFile(path, []byte("13800000001\n13800000003\n"), 0o600))
	if imported := volleyJSON[httpapi.Import](d, "ban", "import", "phone", path, "--for", "1h"); imported.Added != 2 {
		t.Errorf("got %+v", imported)
	}
	d.volley("ban", "lift", "phone", "13800000003")
	d.redis[0].Cut()
	d.run()

	d.await(b, "the first few", func(b batch.Batch) bool { return b.Counts[batch.Sent] > 10 && b.Counts[batch.Skipped] == 1 })
	d.volley("ban", "add", "merchant", "shop", "--reason", "fraud")
	b = d.finish(b)
	d.wantRefusal("banned", "batch", "list")
	d.set("VOLLEY_API_KEY", "")
	skipped := d.messages(b, batch.Skipped)
	if skipped[0].Phone != "+8613800000001" || skipped[1].Detail != batch.BannedMerchant || len(skipped) < 1000 || len(skipped)+smsc.Stats().Parts != 3000 {
		t.Errorf("the carrier got %d, and %d were skipped: %+v", smsc.Stats().Parts, len(skipped), skipped[:2])
	}
	if listed := d.volley("ban", "list"); !strings.Contains(listed, "fraud") || strings.Contains(listed, "13800000003") {
		t.Errorf("listed:\n%s", listed)
	}
}

func TestALimitIsExactAcrossProcesses(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	d.volley("rule", "create", "lists", "--route", "GET /v1/quota", "--dimension", "merchant", "--limit", "200", "--window", "1h")
	key := strings.TrimSpace(d.volley("key", "create", "--merchant", "shop"))
	urls := []string{d.url}
	for range 2 {
		listen := testenv.FreeAddress(t)
		d.start("api", "VOLLEY_LISTEN="+listen)
		urls = append(urls, "http://"+listen)
	}
	var passed, refused atomic.Int32
	var callers sync.WaitGroup
	for caller := range 9 {
		callers.Go(func() {
			for range 40 {
				request, _ := http.NewRequest(http.MethodGet, urls[caller%3]+"/v1/quota", nil)
				request.Header.Set("Authorization", "Bearer "+key)
				if response, err := http.DefaultClient.Do(request); err == nil && response.Body.Close() == nil {
					map[int]*atomic.Int32{200: &passed, 429: &refused}[response.StatusCode].Add(1)
				}
			}
		})
	}
	callers.Wait()
	if passed.Load() != 200 || refused.Load() != 160 {
		t.Errorf("%d passed and %d were refused", passed.Load(), refused.Load())
	}
}
