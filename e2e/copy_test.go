package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/volley/volley/internal/batch"
)

// model is an OpenAI-compatible service whose answer a test can change.
type model struct {
	url    string
	calls  atomic.Int32
	answer atomic.Pointer[string] // a whole choice; nil for a 500
}

func startModel(t *testing.T) *model {
	m := &model{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.calls.Add(1)
		var request struct {
			Model    string
			Messages []struct{ Role, Content string }
		}
		err := json.NewDecoder(r.Body).Decode(&request)
		if err != nil || r.URL.Path != "/v1/chat/completions" || r.Header.Get("Authorization") != "Bearer hunter2" ||
			request.Model != "small" || request.Messages[1].Content != "Greet {{name}}" {
			t.Errorf("the model got %s %+v, %v", r.URL, request, err)
		}
		if choice := m.answer.Load(); choice != nil {
			_, _ = fmt.Fprintf(w, `{"choices": [%s]}`, *choice)
			return
		}
		w.WriteHeader(http.StatusInternalServerError)
		_, _ = io.WriteString(w, `{"error": {"type": "server_error", "message": "the key hunter2 broke us"}}`)
	}))
	t.Cleanup(server.Close)
	m.url = "openai+http://hunter2@" + server.Listener.Addr().String() + "/v1?model=small"
	return m
}

func (m *model) say(text, finish string) {
	m.answer.Store(new(fmt.Sprintf(`{"message": {"role": "assistant", "content": %q}, "finish_reason": %q}`, text, finish)))
}

func (d *deployment) sendBrief(rows []string) batch.Batch {
	return d.send(rows, "--text", "", "--brief", "Greet {{name}}")
}

func TestCopyIsCheckedAndWrittenOnce(t *testing.T) {
	t.Parallel()
	m := startModel(t)
	d := deploy(t, "VOLLEY_AI_BACKENDS="+m.url)
	smsc := d.carrier("rate=unlimited&window=100", nil)
	d.run()

	m.say("Hello {{name}}, and", "length")
	b := d.finish(d.sendBrief(people(0, 2500)))
	d.wantCounts(b, counts{batch.Dead: 2500})
	m.say("Hello you", "stop")
	d.volley("dlq", "replay", b.ID.String()+".1")
	if dead := d.messages(d.finish(b), batch.Dead)[0]; dead.Reason != batch.ReasonAIFailed || !strings.Contains(dead.Detail, "{{name}}") || dead.Text != "" {
		t.Errorf("got %+v", dead)
	}
	if m.calls.Load() != 8 || smsc.Stats().Parts != 0 {
		t.Errorf("%d calls, and %d parts sent", m.calls.Load(), smsc.Stats().Parts)
	}

	m.say(" Hello {{name}}!\n", "stop")
	d.volley("dlq", "replay", "--reason", batch.ReasonAIFailed)
	b = d.finish(b)
	d.wantCounts(b, counts{batch.Sent: 2500})
	d.audit(b, smsc)
	if b.Text != "Hello {{name}}!" || m.calls.Load() != 9 {
		t.Errorf("%d calls wrote %q", m.calls.Load(), b.Text)
	}
}

func TestAnOpenBreakerWaits(t *testing.T) {
	t.Parallel()
	m := startModel(t)
	d := deploy(t, "VOLLEY_AI_BACKENDS="+m.url)
	d.run()
	if dead := d.messages(d.finish(d.sendBrief(people(0, 1))), batch.Dead); len(dead) != 1 || !strings.HasSuffix(dead[0].Detail, "HTTP 500 server_error") {
		t.Fatalf("got %+v", dead)
	}
	b := d.awaitWaiting(d.sendBrief(people(1, 1)), "ai_unavailable")
	m.say("Hello {{name}}", "stop")
	d.wantCounts(d.finish(b), counts{batch.Sent: 1})
	if calls := m.calls.Load(); calls != 6 {
		t.Errorf("%d calls", calls)
	}
}

func TestTheSecondBackEndServesWhenTheFirstFails(t *testing.T) {
	t.Parallel()
	broken, backup := startModel(t), startModel(t)
	backup.say("Hello {{name}}", "stop")
	d := deploy(t, "VOLLEY_AI_BACKENDS="+broken.url+" "+backup.url)
	d.run()
	if sent := d.messages(d.finish(d.sendBrief(people(0, 1))), batch.Sent); len(sent) != 1 || sent[0].Text != "Hello N0" {
		t.Errorf("got %+v", sent)
	}
}
