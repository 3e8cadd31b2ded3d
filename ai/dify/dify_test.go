package dify_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/volley/volley/ai"
	"github.com/volley/volley/ai/dify"
	"github.com/volley/volley/internal/testenv"
)

func TestEachKindOfApp(t *testing.T) {
	const message = `{"answer": " Hello ", "metadata": {"usage": {"prompt_tokens": 3, "completion_tokens": 4, "total_tokens": 7, "total_price": "0.0012", "currency": "USD"}}}`
	const run = `{"data": {"status": %q, "total_tokens": 9, "outputs": %s}}`
	for _, test := range []struct {
		app, path, sent string
		status          int
		body, want      string
	}{
		{"chat", "/chat-messages", `"query":"Greet","user":"shop","response_mode":"blocking","auto_generate_name":false`, 200, message, "Hello 7 0.0012 <nil>"},
		{"completion&input=topic", "/completion-messages", `"topic":"Greet"`, 200, message, "Hello 7 0.0012 <nil>"},
		{"workflow&output_price=1000", "/workflows/run", `"industry":"retail"`, 200, fmt.Sprintf(run, "succeeded", `{"sms": "Hello"}`), "Hello 9 0.009 <nil>"},
		{"workflow&output=b", "/workflows/run", "", 200, fmt.Sprintf(run, "succeeded", `{"a": 1, "b": "Hello"}`), "Hello 9 0 <nil>"},
		{"workflow", "/workflows/run", "", 200, fmt.Sprintf(run, "failed", `{"text": "Error: no model"}`), ` 9 0 the workflow ended as "failed"`},
		{"chat", "/chat-messages", "", 200, `{"answer": ""}`, " 0 0 no usable text: the answer was blank"},
		{"chat", "/chat-messages", "", 400, `{"code": "provider_quota_exceeded", "message": "KEY", "status": 400}`, " 0 0 HTTP 400 provider_quota_exceeded"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if sent, _ := io.ReadAll(r.Body); r.URL.Path != "/v1"+test.path || r.Header.Get("Authorization") != "Bearer KEY" || !strings.Contains(string(sent), test.sent) {
				t.Errorf("%s sent %s to %s", test.app, sent, r.URL)
			}
			w.WriteHeader(test.status)
			_, _ = io.WriteString(w, test.body)
		}))
		address, _ := url.Parse(fmt.Sprintf("dify+http://KEY@%s/v1?app=%s", server.Listener.Addr(), test.app))
		backend, err := dify.Open(address)
		testenv.Check(t, err)
		answer, err := backend.Write(t.Context(), ai.Prompt{Brief: "Greet", Industry: "retail", User: "shop", Reserve: func(context.Context, int64) error { return nil }})
		if got := fmt.Sprint(answer.Text, " ", answer.TotalTokens, answer.Cost, err); got != test.want {
			t.Errorf("%s: got %q, want %q", test.app, got, test.want)
		}
		server.Close()
	}
}
