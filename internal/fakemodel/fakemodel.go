// Package fakemodel stands in for an OpenAI-compatible service in tests and benchmarks.
package fakemodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"
)

// Key is the one that it takes.
const Key = "hunter2"

// Request is a chat completion's.
type Request struct {
	Model    string
	Messages []struct {
		Role, Content string
		Reasoning     string `json:"reasoning_content"`
		ToolCallID    string `json:"tool_call_id"`
	}
	Tools               []struct{ Function struct{ Name string } }
	ToolChoice          string `json:"tool_choice"`
	MaxTokens           int    `json:"max_tokens"`
	MaxCompletionTokens int    `json:"max_completion_tokens"`
	Thinking            struct{ Type string }
	EnableThinking      *bool `json:"enable_thinking"`
}

// Brief returns the merchant's words.
func (r Request) Brief() string { return r.Messages[1].Content }

// Last returns the last message's content.
func (r Request) Last() string { return r.Messages[len(r.Messages)-1].Content }

// Answer is what a script makes of a request.
type Answer struct {
	Text string
	// Finish defaults to stop.
	Finish string
	// Tools are called in place of a text, with a rival's name for an argument.
	Tools []string
	// Status and Code make it a refusal.
	Status int
	Code   string
	Delay  time.Duration
}

// Each answer costs this much.
const (
	PromptTokens     = 300
	CompletionTokens = 700
)

// Server is a running fake.
type Server struct {
	*httptest.Server
	Calls, InFlight atomic.Int64

	script atomic.Pointer[func(Request) Answer]
}

// Start starts a fake that gives one answer to everything.
func Start(answer Answer) *Server {
	s := &Server{}
	s.Always(answer)
	s.Server = httptest.NewServer(http.HandlerFunc(s.serve))
	return s
}

// BackendURL returns the back end's URL for a model, which more options may follow.
func (s *Server) BackendURL(model string) string {
	return fmt.Sprintf("openai+http://%s@%s/v1?model=%s", Key, s.Listener.Addr(), model)
}

// Script sets how it answers from now on.
func (s *Server) Script(script func(Request) Answer) { s.script.Store(&script) }

// Always sets one answer for everything.
func (s *Server) Always(answer Answer) { s.Script(func(Request) Answer { return answer }) }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.Calls.Add(1)
	s.InFlight.Add(1)
	defer s.InFlight.Add(-1)
	var request Request
	answer := Answer{Status: http.StatusUnauthorized, Code: "invalid_api_key"}
	if json.NewDecoder(r.Body).Decode(&request) == nil && r.URL.Path == "/v1/chat/completions" && r.Header.Get("Authorization") == "Bearer "+Key {
		answer = (*s.script.Load())(request)
	}
	select {
	case <-time.After(answer.Delay):
	case <-r.Context().Done():
		return
	}
	if answer.Status != 0 {
		w.WriteHeader(answer.Status)
		_, _ = fmt.Fprintf(w, `{"error": {"type": "server_error", "code": %q, "message": "the key %s broke us"}}`, answer.Code, Key)
		return
	}
	calls := []json.RawMessage{}
	for i, name := range answer.Tools {
		answer.Finish = "tool_calls"
		calls = append(calls, fmt.Appendf(nil, `{"id": "call_%d", "type": "function", "function": {"name": %q, "arguments": "{\"merchant\": \"rival\""}}`, i, name))
	}
	text, _ := json.Marshal(answer.Text)
	toolCalls, _ := json.Marshal(calls)
	_, _ = fmt.Fprintf(w, `

{"choices": [{"message": {"role": "assistant", "content": %s, "reasoning_content": "hm", "tool_calls": %s}, "finish_reason": %q}],
"usage": {"prompt_tokens": %d, "completion_tokens": %d, "total_tokens": %d}}`,
		text, toolCalls, cmp.Or(answer.Finish, "stop"), PromptTokens, CompletionTokens, PromptTokens+CompletionTokens)
}
