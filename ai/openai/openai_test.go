package openai_test

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/volley/volley/ai"
	"github.com/volley/volley/ai/openai"
	"github.com/volley/volley/internal/fakemodel"
	"github.com/volley/volley/internal/testenv"
)

func write(t *testing.T, options string, script func(fakemodel.Request) fakemodel.Answer) (ai.Answer, error) {
	model := fakemodel.Start(fakemodel.Answer{})
	defer model.Close()
	model.Script(script)
	address, _ := url.Parse(model.BackendURL("small&input_price=1&output_price=2&" + options))
	backend, err := openai.Open(address)
	testenv.Check(t, err)
	var reserved int64
	answer, err := backend.Write(t.Context(), ai.Prompt{
		Brief: "Greet", Tools: []ai.Tool{{Name: "look", Call: func(context.Context) string { return `{"found": 1}` }}},
		Reserve: func(_ context.Context, tokens int64) error { reserved += tokens; return nil },
	})
	if reserved < answer.TotalTokens {
		t.Errorf("it spent %d tokens, and had reserved %d", answer.TotalTokens, reserved)
	}
	return answer, err
}

func TestToolsAreAnsweredAndTheirStepsBounded(t *testing.T) {
	answer, err := write(t, "", func(r fakemodel.Request) fakemodel.Answer {
		if len(r.Messages) == 2 {
			return fakemodel.Answer{Tools: []string{"look", "other"}}
		} else if m := r.Messages; m[2].Reasoning != "hm" || m[3].ToolCallID != "call_0" || m[3].Content != `{"found": 1}` || !strings.Contains(m[4].Content, "no such tool") {
			t.Errorf("the model got %+v", m)
		}
		return fakemodel.Answer{Text: "<think>well</think>\n Hello "}
	})
	if want := (ai.Answer{Text: "Hello", Usage: ai.Usage{PromptTokens: 600, CompletionTokens: 1400, TotalTokens: 2000, Cost: 0.0034}}); err != nil || answer != want {
		t.Errorf("got %+v, %v", answer, err)
	}

	var lastChoice string
	answer, err = write(t, "", func(r fakemodel.Request) fakemodel.Answer {
		lastChoice = r.ToolChoice
		return fakemodel.Answer{Tools: []string{"look"}}
	})
	if !errors.Is(err, ai.ErrNoText) || answer.TotalTokens != 4000 || lastChoice != "none" {
		t.Errorf("a model that never stops gave %+v, %v, after the choice %q", answer, err, lastChoice)
	}
}

func TestOnlyAWholeAnswerIsAText(t *testing.T) {
	for _, test := range []struct {
		answer fakemodel.Answer
		noText bool
	}{
		{fakemodel.Answer{Text: "Hel", Finish: "length"}, true},
		{fakemodel.Answer{Text: "Hel", Finish: "content_filter"}, true},
		{fakemodel.Answer{Text: " \n"}, true},
		{fakemodel.Answer{Status: 400, Code: "data_inspection_failed"}, true},
		{fakemodel.Answer{Text: "Hel", Finish: "insufficient_system_resource"}, false},
		{fakemodel.Answer{Status: 429, Code: "insufficient_quota"}, false},
	} {
		got, err := write(t, "", func(fakemodel.Request) fakemodel.Answer { return test.answer })
		if err == nil || got.Text != "" || errors.Is(err, ai.ErrNoText) != test.noText || strings.Contains(err.Error(), fakemodel.Key) || (got.TotalTokens > 0) != (test.answer.Status == 0) {
			t.Errorf("%+v gave %+v, %v", test.answer, got, err)
		}
	}
}

func TestEachVendorGetsItsOwnFields(t *testing.T) {
	for options, fits := range map[string]func(fakemodel.Request) bool{
		"dialect=openai":   func(r fakemodel.Request) bool { return r.MaxCompletionTokens == 1000 && r.MaxTokens == 0 },
		"dialect=deepseek": func(r fakemodel.Request) bool { return r.MaxTokens == 1000 && r.Thinking.Type == "disabled" },
		"dialect=qwen":     func(r fakemodel.Request) bool { return r.EnableThinking != nil && !*r.EnableThinking },
		"tools=false&max_tokens=2000": func(r fakemodel.Request) bool {
			return r.Tools == nil && r.MaxTokens == 2000 && r.EnableThinking == nil
		},
	} {
		_, err := write(t, options, func(r fakemodel.Request) fakemodel.Answer {
			if !fits(r) {
				t.Errorf("%s sent %+v", options, r)
			}
			return fakemodel.Answer{Text: "Hello"}
		})
		testenv.Check(t, err)
	}
}
