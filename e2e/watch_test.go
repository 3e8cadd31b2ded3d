package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/volley/volley/internal/alert"
	"github.com/volley/volley/internal/fakecarrier"
	"github.com/volley/volley/internal/fakemodel"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/sms"
)

// inbox has what a test's server was told.
type inbox[T any] struct {
	mu    sync.Mutex
	items []T
}

func (i *inbox[T]) add(items ...T) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.items = append(i.items, items...)
}
func (i *inbox[T]) all() []T { i.mu.Lock(); defer i.mu.Unlock(); return slices.Clone(i.items) }

// hearAlerts makes a webhook and a DingTalk robot the targets of the nodes that start from now on.
func (d *deployment) hearAlerts() (webhook, robot *inbox[string]) {
	webhook, robot = &inbox[string]{}, &inbox[string]{}
	plain := d.endpoint(func(_ http.ResponseWriter, r *http.Request) {
		var body struct{ Alerts []alert.Notice }
		_ = json.NewDecoder(r.Body).Decode(&body)
		for _, n := range body.Alerts {
			webhook.add(strings.TrimSpace(n.State + " " + n.Name + " " + n.Subject))
		}
	})
	var first sync.Once
	dingTalk := d.endpoint(func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Text struct{ Content string } }
		_ = json.NewDecoder(r.Body).Decode(&body)
		mac, answer := hmac.New(sha256.New, []byte("hunter2")), `{"errcode":0}`
		mac.Write([]byte(r.FormValue("timestamp") + "\nhunter2"))
		if r.FormValue("sign") != base64.StdEncoding.EncodeToString(mac.Sum(nil)) || r.FormValue("access_token") != "t" {
			d.Errorf("DingTalk was called with %s", r.URL)
		}
		if first.Do(func() { answer = `{"errcode":410100}` }); answer == `{"errcode":0}` { // it refuses with a 200
			robot.add(strings.Split(body.Text.Content, "\n")[1:]...)
		}
		_, _ = io.WriteString(w, answer)
	})
	d.set("VOLLEY_ALERT_URLS", plain+" "+strings.Replace(dingTalk, "http://", "dingtalk+http://hunter2@", 1)+"/robot/send?access_token=t")
	return webhook, robot
}

func deployWithAlerts(t *testing.T) (d *deployment, webhook, robot *inbox[string]) {
	t.Parallel()
	d = deploy(t)
	webhook, robot = d.hearAlerts()
	d.restartAPI()
	return d, webhook, robot
}

func (d *deployment) awaitOnce(heard *inbox[string], starts ...string) {
	d.Helper()
	for _, start := range starts {
		matching := func() int {
			return len(slices.DeleteFunc(heard.all(), func(s string) bool { return !strings.HasPrefix(s, start) }))
		}
		if testenv.Eventually(d, start, func() bool { return matching() > 0 }); matching() > 1 {
			d.Errorf("%q came more than once: %q", start, heard.all())
		}
	}
}

func TestAnOutageIsToldOnceWhileItLastsAndThenItsEnd(t *testing.T) {
	d, webhook, robot := deployWithAlerts(t)
	d.run()
	d.database.Cut()
	d.awaitOnce(webhook, "firing server_down postgresql")
	d.awaitOnce(robot, "[FIRING] server_down postgresql")
	d.database.Mend()
	d.finish(d.send(people(0, 1)))
	d.redis[0].Cut()
	d.send(people(1, 1))
	d.awaitOnce(webhook, "firing server_down redis", "firing redis_fallback", "resolved server_down postgresql", "firing server_down postgresql", "firing transactions_failing")
	d.awaitOnce(robot, "[RESOLVED] server_down postgresql", "[FIRING] server_down postgresql", "[FIRING] redis_fallback")
}

func TestTroubleInTheFleetRaisesAlerts(t *testing.T) {
	d, webhook, _ := deployWithAlerts(t)
	model := fakemodel.Start(fakemodel.Answer{Status: 500})
	t.Cleanup(model.Close)
	d.set("VOLLEY_AI_BACKENDS", model.BackendURL("small"))
	d.overHTTP(fakecarrier.Gateway, func(to sms.Number) sms.Outcome {
		switch {
		case to%1000 >= 100:
			return sms.AccountFault
		case to%8 == 0:
			return sms.Unknown
		}
		return sms.Accepted
	})
	d.volley("merchant", "update", "shop", "--daily-quota", "120")
	d.run()
	d.finish(d.send(people(0, 100)))
	d.send(people(100, 1))
	for range 10 {
		d.sendBrief(people(101, 1))
	}
	d.awaitOnce(webhook, "firing unknown_rising", "firing quota_nearly_spent shop", "firing channel_held gateway", "firing breaker_open", "firing ai_degraded")
}

func TestOneTraceLeadsFromTheRequestToTheModelAndTheCarrier(t *testing.T) {
	d, _ := deployWithModel(t, fakemodel.Answer{Text: "Hello {{name}}"}, "OTEL_BSP_SCHEDULE_DELAY=100")
	var spans inbox[*traces.Span]
	d.set("OTEL_EXPORTER_OTLP_ENDPOINT", d.endpoint(func(_ http.ResponseWriter, r *http.Request) {
		var export collector.ExportTraceServiceRequest
		if body, _ := io.ReadAll(r.Body); proto.Unmarshal(body, &export) != nil || r.URL.Path != "/v1/traces" || leak.Match(body) {
			t.Errorf("the collector got %q", body)
		}
		for _, resource := range export.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				spans.add(scope.GetSpans()...)
			}
		}
	}))
	ops := map[string]string{"api": testenv.FreeAddress(t), "scheduler": testenv.FreeAddress(t), "worker": testenv.FreeAddress(t)}
	d.restartAPI("VOLLEY_OPS_LISTEN=" + ops["api"])
	d.start("scheduler", "VOLLEY_OPS_LISTEN="+ops["scheduler"])
	d.start("worker", "VOLLEY_OPS_LISTEN="+ops["worker"])
	d.finish(d.sendBrief(people(0, 3)))

	// lineage names a span's ancestors, each by its first word.
	lineage := func(name string) (names string) {
		all := spans.all()
		for i := slices.IndexFunc(all, func(s *traces.Span) bool { return s.GetName() == name }); i >= 0; {
			child := all[i]
			names = strings.Fields(child.GetName())[0] + " " + names
			i = slices.IndexFunc(all, func(s *traces.Span) bool { return slices.Equal(s.GetSpanId(), child.GetParentSpanId()) })
		}
		return names
	}
	testenv.Eventually(t, "the spans", func() bool {
		return strings.HasPrefix(lineage("write small"), "POST process") && strings.HasPrefix(lineage("send sandbox"), "POST process") && lineage("publish bulk") == "POST publish "
	})

	id := d.get(d.url + "/v1/me").Get("Trace-Id")
	testenv.Check(t, d.api.Await(`"trace_id":"`+id))
	testenv.Eventually(t, "the refusal's span", func() bool {
		return slices.ContainsFunc(spans.all(), func(s *traces.Span) bool { return hex.EncodeToString(s.GetTraceId()) == id })
	})

	for role, lines := range map[string][]string{
		"api":       {`http_request_seconds_count{route="POST /v1/batches",status="202"} 1`, `pool_connections{role="api",server="redis",state="idle"}`},
		"scheduler": {`outbox_lag_seconds{queue="bulk"} 0`, `server_up{role="scheduler",server="rabbitmq"} 1`},
		"worker":    {`sends_total{channel="sandbox",outcome="accepted"} 3`, `ai_tokens_total{backend=`, `limiter_passes_total 3`, `channel_up{channel="sandbox"} 1`},
	} {
		for _, line := range lines {
			testenv.Eventually(t, role+"'s "+line, func() bool { return strings.Contains(d.get("http://"+ops[role]+"/metrics").body, "\nvolley_"+line) })
		}
	}
}

type answer struct {
	http.Header
	status int
	body   string
}

func (d *deployment) get(address string) answer {
	request, _ := http.NewRequestWithContext(d.Context(), http.MethodGet, address, nil)
	response, err := http.DefaultClient.Do(request)
	testenv.Check(d, err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return answer{response.Header, response.StatusCode, string(body)}
}
