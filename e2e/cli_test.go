package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/testenv"
)

func TestMerchantsAndKeys(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	d.volley("merchant", "create", "某某商城", "--region", "cn", "--timezone", "Asia/Shanghai", "--daily-quota", "500", "--signature", "【某某】")
	want := merchant.Settings{Name: "某某商城", Region: "CN", Timezone: "Asia/Shanghai", DailyQuota: 500, TokenBudget: 10_000_000, Signature: "某某", Hours: "default", Notice: "default"}
	if got := volleyJSON[httpapi.Page[merchant.Merchant]](d, "merchant", "list").Items; len(got) != 2 || got[1].Settings != want {
		t.Errorf("got %+v", got)
	}

	d.set("VOLLEY_API_KEY", strings.TrimSpace(d.volley("key", "create", "--merchant", "某某商城")))
	b := d.send([]string{"13800138000,\x1b[2J"}, "--idempotency-key", "friday")
	if again := d.send([]string{"13800138000,\x1b[2J"}, "--idempotency-key", "friday"); again.ID != b.ID {
		t.Error("one key made two batches")
	}
	if shown := d.volley("batch", "messages", b.ID.String()); !strings.Contains(shown, `【某某】Hi \x1b[2J`) {
		t.Errorf("got %q", shown)
	}
	if listed := volleyJSON[httpapi.Page[batch.Batch]](d, "batch", "list").Items; len(listed) != 1 {
		t.Errorf("got %+v", listed)
	}

	keys := volleyJSON[httpapi.Page[access.Key]](d, "key", "list", "--merchant", "某某商城").Items
	d.volley("key", "revoke", keys[1].ID.String())
	d.wantRefusal("revoked", "batch", "list")
	d.wantRefusal("no such merchant", "merchant", "show", "nobody")
	d.wantRefusal("unknown command", "merchant", "crate")
	d.wantRefusal("volley migrate", "operator", "create", "root", "--database-url", testenv.EmptyDatabase(t))
}

func TestARoleRefusesBadSettings(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	for setting, words := range map[string]string{
		"VOLLEY_CHANNELS=": "VOLLEY_CHANNELS is not set",
		"VOLLEY_CHANNELS=smpp://u:hunter2@127.0.0.1:1":           "rate=unlimited",
		"VOLLEY_CHANNELS=smpp://u:hunter2#@127.0.0.1:1?rate=1":   "%23",
		"VOLLEY_CHANNELS=sandbox:// smpp://u@127.0.0.1:1?rate=1": "beside a real channel",
		"VOLLEY_AI_BACKENDS=openai+http://hunter2@127.0.0.1:1":   "model=",
		"VOLLEY_RETRY_DELAYS=1s":                                 "three durations",
		"VOLLEY_DRAIN_TIMEOUT=soon":                              "VOLLEY_DRAIN_TIMEOUT",
		"VOLLEY_REDIS_URL=redis://:hunter2@127.0.0.1:port":       "VOLLEY_REDIS_URL",
		"VOLLEY_DATABASE_URL=postgres://u:hunter2@127.0.0.1:x/":  "VOLLEY_DATABASE_URL",
		"VOLLEY_DATABASE_URL=" + testenv.EmptyDatabase(t):        "volley migrate",
	} {
		if _, err := d.Start("worker", setting); err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", setting, err)
		}
	}
}

func TestProbes(t *testing.T) {
	t.Parallel()
	d, ops := deploy(t), testenv.FreeAddress(t)
	d.start("worker", "VOLLEY_OPS_LISTEN="+ops)
	want := func(url string, status int) {
		t.Helper()
		if got := d.get(url).status; got != status {
			t.Errorf("%s answers %d", url, got)
		}
	}
	for _, path := range []string{"/healthz", "/readyz", "/metrics", "/debug/pprof/heap"} {
		want("http://"+ops+path, http.StatusOK)
	}
	want(d.url+"/readyz", http.StatusOK)
	want(d.url+"/debug/pprof/heap", http.StatusNotFound)
	d.database.Cut()
	want(d.url+"/readyz", http.StatusServiceUnavailable)
	want(d.url+"/healthz", http.StatusOK)
}
