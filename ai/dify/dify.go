// Package dify is a back end for Dify's chat, completion and workflow apps.
package dify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/volley/volley/ai"
	"github.com/volley/volley/ai/internal/vendorhttp"
)

var paths = map[string]string{"chat": "/chat-messages", "completion": "/completion-messages", "workflow": "/workflows/run"}

// Backend implements [ai.Backend].
type Backend struct {
	*vendorhttp.Link
	// input and output are the names of the app's variables.
	app, input, output string
}

// Open returns the back end for a URL such as dify+https://KEY@api.dify.ai/v1?app=workflow.
func Open(address *url.URL) (*Backend, error) {
	query := address.Query()
	b := &Backend{app: query.Get("app"), input: cmp.Or(query.Get("input"), "query"), output: query.Get("output")}
	if address.Host == "" || paths[b.app] == "" {
		return nil, errors.New("write it as dify+https://KEY@HOST/v1?app=KIND, where the kind is chat, completion or workflow")
	}
	var err error
	if b.Link, err = vendorhttp.Open(address, "dify-"+b.app, 4000, "app", "input", "output"); err != nil {
		return nil, err
	}
	return b, nil
}

type request struct {
	Inputs       map[string]string `json:"inputs"`
	Query        string            `json:"query,omitempty"`
	User         string            `json:"user"`
	ResponseMode string            `json:"response_mode"`
	// To name a conversation would cost another call of a model.
	Name *bool `json:"auto_generate_name,omitempty"`
}

type response struct {
	Code     string
	Answer   *string
	Metadata struct {
		Usage struct {
			ai.Usage
			Price json.Number `json:"total_price"`
		}
	}
	Data struct {
		Status      string
		Outputs     map[string]json.RawMessage
		TotalTokens int64 `json:"total_tokens"`
	}
}

// Write implements [ai.Backend].
func (b *Backend) Write(ctx context.Context, prompt ai.Prompt) (answer ai.Answer, err error) {
	brief := prompt.Brief
	if prompt.Complaint != "" {
		brief = strings.Join([]string{brief, "Your last answer: " + prompt.Rejected, prompt.Complaint}, "\n\n")
	}
	// An app ignores the inputs that it does not declare.
	r := request{User: prompt.User, ResponseMode: "blocking", Inputs: map[string]string{
		"brief": brief, "industry": prompt.Industry, "banned_words": strings.Join(prompt.BannedWords, ", "), "instructions": prompt.Instructions,
	}}
	if r.Inputs[b.input] = brief; b.app == "chat" {
		r.Query, r.Name = brief, new(false)
	}
	if err := prompt.Reserve(ctx, int64(len(brief)+len(prompt.Instructions))+b.MaxTokens); err != nil {
		return answer, err
	}
	result, err := b.post(ctx, r)
	if err != nil {
		return answer, err
	}
	used := result.Metadata.Usage
	used.TotalTokens += result.Data.TotalTokens
	used.Cost, _ = used.Price.Float64() // a workflow has none
	answer.Usage = b.Info().Priced(used.Usage)
	if answer.Text, err = b.textOf(result); err == nil && answer.Text == "" {
		err = fmt.Errorf("%w: the answer was blank", ai.ErrNoText)
	}
	return answer, err
}

func (b *Backend) post(ctx context.Context, r request) (result response, err error) {
	body, _ := json.Marshal(r) // this type always can be
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, b.Base+paths[b.app], bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	call.Header.Set("Authorization", "Bearer "+b.Key)
	call.Header.Set("Content-Type", "application/json")
	answer, err := b.Do(call)
	if err != nil {
		return result, err
	}
	defer answer.Body.Close()
	if err = json.NewDecoder(answer.Body).Decode(&result); answer.StatusCode != http.StatusOK {
		return result, vendorhttp.Refusal(answer.StatusCode, result.Code)
	}
	return result, err
}

func (b *Backend) textOf(result response) (text string, err error) {
	if b.app != "workflow" {
		if result.Answer == nil {
			return "", errors.New("an answer without a text")
		}
		return strings.TrimSpace(*result.Answer), nil
	} else if result.Data.Status != "succeeded" {
		return "", fmt.Errorf("the workflow ended as %q", vendorhttp.Word(result.Data.Status))
	}
	output := result.Data.Outputs[cmp.Or(b.output, "text")]
	if b.output == "" && len(result.Data.Outputs) == 1 {
		for _, output = range result.Data.Outputs {
			break
		}
	}
	if json.Unmarshal(output, &text) != nil {
		return "", errors.New("the workflow gave no output that is a text: name it with output=")
	}
	return strings.TrimSpace(text), nil
}
