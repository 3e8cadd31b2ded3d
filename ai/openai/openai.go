// Package openai is an agent on any service with OpenAI's chat completions.
package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	chat "github.com/sashabaranov/go-openai"

	"github.com/volley/volley/ai"
	"github.com/volley/volley/ai/internal/vendorhttp"
)

const (
	// maxSteps is the most requests for one text. The last may call no tool.
	maxSteps = 4
	// maxToolCalls bounds what one answer may ask for.
	maxToolCalls = 8
	// framing is above the tokens that a vendor adds to a request.
	framing = 200
)

// Backend implements [ai.Backend].
type Backend struct {
	*vendorhttp.Link
	client  *chat.Client
	dialect dialect
	tools   bool
}

// Open returns the back end for a URL such as
// openai+https://KEY@api.deepseek.com/v1?model=deepseek-chat.
func Open(address *url.URL) (*Backend, error) {
	query := address.Query()
	if address.Host == "" || query.Get("model") == "" {
		return nil, errors.New("write it as openai+https://KEY@HOST/v1?model=NAME")
	} else if !slices.Contains([]string{"", "true", "false"}, query.Get("tools")) {
		return nil, errors.New("tools: use true or false")
	}
	link, linkErr := vendorhttp.Open(address, "", 1000, "dialect", "tools")
	dialect, err := dialectOf(address)
	if err := errors.Join(linkErr, err); err != nil {
		return nil, err
	}
	config := chat.DefaultConfig(link.Key)
	config.BaseURL, config.HTTPClient = link.Base, speaker{link, dialect}
	return &Backend{Link: link, client: chat.NewClientWithConfig(config), dialect: dialect, tools: query.Get("tools") != "false"}, nil
}

func (b *Backend) requestFor(prompt ai.Prompt) chat.ChatCompletionRequest {
	request := chat.ChatCompletionRequest{Model: b.Info().Model, Messages: []chat.ChatCompletionMessage{
		{Role: chat.ChatMessageRoleSystem, Content: prompt.Instructions},
		{Role: chat.ChatMessageRoleUser, Content: prompt.Brief},
	}}
	if b.dialect.completionTokens {
		request.MaxCompletionTokens = int(b.MaxTokens)
	} else {
		request.MaxTokens = int(b.MaxTokens) //nolint:staticcheck // only OpenAI has given it up
	}
	if prompt.Complaint != "" {
		request.Messages = append(request.Messages,
			chat.ChatCompletionMessage{Role: chat.ChatMessageRoleAssistant, Content: cmp.Or(prompt.Rejected, "…")},
			chat.ChatCompletionMessage{Role: chat.ChatMessageRoleUser, Content: prompt.Complaint})
	}
	for i := 0; b.tools && i < len(prompt.Tools); i++ {
		request.Tools = append(request.Tools, chat.Tool{Type: chat.ToolTypeFunction, Function: &chat.FunctionDefinition{
			Name: prompt.Tools[i].Name, Description: prompt.Tools[i].Description, Parameters: json.RawMessage(`{"type":"object","properties":{}}`),
		}})
	}
	return request
}

// Write implements [ai.Backend].
func (b *Backend) Write(ctx context.Context, prompt ai.Prompt) (answer ai.Answer, err error) {
	request := b.requestFor(prompt)
	for step := 1; ; step++ {
		if step == maxSteps && request.Tools != nil {
			request.ToolChoice = "none"
		}
		body, _ := json.Marshal(request) // the client reports a failure
		// No token is shorter than a byte.
		if err := prompt.Reserve(ctx, int64(len(body))+framing+b.MaxTokens); err != nil {
			return answer, err
		}
		response, err := b.client.CreateChatCompletion(ctx, request)
		if err != nil {
			return answer, describe(err)
		}
		used := response.Usage
		answer.Add(b.Info().Priced(ai.Usage{PromptTokens: int64(used.PromptTokens), CompletionTokens: int64(used.CompletionTokens), TotalTokens: int64(used.TotalTokens)}))
		if len(response.Choices) == 0 {
			return answer, errors.New("an answer without choices")
		}
		message := response.Choices[0].Message
		if len(message.ToolCalls) == 0 {
			answer.Text, err = textOf(response.Choices[0])
			return answer, err
		} else if step == maxSteps || len(message.ToolCalls) > maxToolCalls {
			return answer, fmt.Errorf("%w: the model kept calling tools", ai.ErrNoText)
		}
		request.Messages = append(request.Messages, message) // with its reasoning, which DeepSeek wants back
		for _, call := range message.ToolCalls {
			request.Messages = append(request.Messages, chat.ChatCompletionMessage{Role: chat.ChatMessageRoleTool, ToolCallID: call.ID, Content: run(ctx, prompt.Tools, call.Function.Name)})
		}
	}
}

func run(ctx context.Context, tools []ai.Tool, name string) string {
	if i := slices.IndexFunc(tools, func(tool ai.Tool) bool { return tool.Name == name }); i >= 0 {
		return tools[i].Call(ctx)
	}
	return `{"error": "there is no such tool"}`
}

func textOf(choice chat.ChatCompletionChoice) (string, error) {
	text := choice.Message.Content
	if _, after, thought := strings.Cut(text, "</think>"); thought { // as local servers give a model's reasoning
		text = after
	}
	switch text = strings.TrimSpace(text); {
	case choice.FinishReason == "insufficient_system_resource", choice.FinishReason == "aborted":
		return "", fmt.Errorf("the vendor broke off with %s", choice.FinishReason)
	case choice.Message.Refusal != "":
		return "", fmt.Errorf("%w: the model refused", ai.ErrNoText)
	case choice.FinishReason != chat.FinishReasonStop:
		return "", fmt.Errorf("%w: the answer ended with %q", ai.ErrNoText, vendorhttp.Word(string(choice.FinishReason)))
	case text == "":
		return "", fmt.Errorf("%w: the answer was blank", ai.ErrNoText)
	}
	return text, nil
}

func describe(err error) error {
	if refusal, ok := errors.AsType[*chat.APIError](err); ok {
		code := refusal.Type
		if refusal.Code != nil {
			code = fmt.Sprint(refusal.Code)
		}
		if refusal.HTTPStatusCode == http.StatusBadRequest && (code == "data_inspection_failed" || code == "content_filter") {
			return fmt.Errorf("%w: the vendor's moderation refused the brief", ai.ErrNoText)
		}
		return vendorhttp.Refusal(refusal.HTTPStatusCode, code)
	}
	if failure, ok := errors.AsType[*chat.RequestError](err); ok {
		return vendorhttp.Refusal(failure.HTTPStatusCode, "")
	}
	return err
}
