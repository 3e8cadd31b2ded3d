package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/internal/webhook"
	"github.com/volley/volley/sms/smpp/smpptest"
)

func (d *deployment) endpoint(handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	d.Cleanup(server.Close)
	return server.URL
}

func (d *deployment) awaitDeadWebhooks(count int) {
	d.Helper()
	testenv.Eventually(d, "dead letters", func() bool {
		return testenv.Count(d, d.db, `SELECT count(*) FROM volley_dead_letters WHERE reason = 'webhook_failed'`) == count
	})
}

func TestWebhooksTellOfEverythingPastASlowEndpoint(t *testing.T) {
	t.Parallel()
	d := deploy(t, "VOLLEY_WEBHOOK_ALLOW=127.0.0.1")
	smsc := d.carrier("rate=unlimited&from=10690001", func(smpptest.Part) smpptest.Answer { return smpptest.Answer{Receipt: "DELIVRD"} })
	d.run()
	stuck := volleyJSON[webhook.Webhook](d, "webhook", "create", d.endpoint(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
	for range 20 {
		d.volley("webhook", "test", stuck.ID.String())
	}

	var mu sync.Mutex
	var secret string
	seen := map[string]int{}
	address := d.endpoint(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		var event struct {
			Type string
			Data struct{ Messages []batch.Message }
		}
		if verifier, _ := standardwebhooks.NewWebhook(secret); verifier.Verify(body, r.Header) != nil || json.Unmarshal(body, &event) != nil {
			t.Errorf("not a signed event: %s", body)
		}
		if seen[r.Header.Get("webhook-id")]++; seen[r.Header.Get("webhook-id")] == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		seen[event.Type]++
		for _, m := range event.Data.Messages {
			seen[string(m.State)]++
		}
	})
	mu.Lock()
	secret = volleyJSON[webhook.Webhook](d, "webhook", "create", address).Secret
	mu.Unlock()
	d.volley("merchant", "update", "shop", "--daily-quota", "3000")
	d.finish(d.send(people(0, 2500)))
	smsc.Reply("8613800000001", "10690001", "STOP")
	testenv.Eventually(t, "every event", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return seen["sent"] == 2500 && seen["delivered"] == 2500 && seen["batch.finished"] == 1 && seen["reply.received"] == 1 && seen["opt_out.added"] == 1 && seen["quota.warning"] == 1
	})
	if listed := d.volley("webhook", "list", "--json"); strings.Contains(listed, "whsec_") {
		t.Errorf("a secret is shown again: %s", listed)
	}
}

func TestWebhooksStayOffPrivateAddressesAndFollowNoRedirect(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	worker := d.run()
	var inner, outer atomic.Int32
	innerURL := d.endpoint(func(http.ResponseWriter, *http.Request) { inner.Add(1) })
	outerURL := d.endpoint(func(w http.ResponseWriter, r *http.Request) {
		outer.Add(1)
		http.Redirect(w, r, innerURL, http.StatusTemporaryRedirect)
	})
	d.wantRefusal("VOLLEY_WEBHOOK_ALLOW", "webhook", "create", outerURL)
	w := volleyJSON[webhook.Webhook](d, "webhook", "create", strings.Replace(outerURL, "127.0.0.1", "localhost", 1))
	d.volley("webhook", "test", w.ID.String())
	d.awaitDeadWebhooks(1)
	if outer.Load() != 0 {
		t.Fatal("a name led to a private address")
	}

	worker.Stop(syscall.SIGTERM)
	d.start("worker", "VOLLEY_WEBHOOK_ALLOW=127.0.0.1")
	d.volley("dlq", "replay", "--all")
	testenv.Eventually(t, "a try and three retries", func() bool { return outer.Load() == 4 })
	if d.awaitDeadWebhooks(1); inner.Load() != 0 {
		t.Error("a redirect was followed")
	}
}
