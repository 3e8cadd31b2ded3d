// Package openai is a back end for any service with OpenAI's chat completions.
package openai

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	chat "github.com/sashabaranov/go-openai"

	"github.com/volley/volley/ai"
)

// Backend implements [ai.Backend].
type Backend struct {
	name   string
	model  string
	client *chat.Client
}

// Open returns the back end for a URL such as
// openai+https://KEY@api.deepseek.com/v1?model=deepseek-chat.
func Open(address *url.URL) (*Backend, error) {
	query := address.Query()
	model := query.Get("model")
	if address.Host == "" || model == "" || len(query) > 1 {
		return nil, errors.New("write it as openai+https://KEY@HOST/v1?model=NAME")
	}
	base := url.URL{Scheme: strings.TrimPrefix(address.Scheme, "openai+"), Host: address.Host, Path: strings.TrimSuffix(address.Path, "/")}
	config := chat.DefaultConfig(address.User.Username())
	config.BaseURL = base.String()
	return &Backend{name: address.Host + "/" + model, model: model, client: chat.NewClientWithConfig(config)}, nil
}

// Name implements [ai.Backend].
func (b *Backend) Name() string { return b.name }

// Write implements [ai.Backend].
func (b *Backend) Write(ctx context.Context, prompt ai.Prompt) (string, error) {
	response, err := b.client.CreateChatCompletion(ctx, chat.ChatCompletionRequest{
		Model: b.model,
		Messages: []chat.ChatCompletionMessage{
			{Role: chat.ChatMessageRoleSystem, Content: prompt.Instructions},
			{Role: chat.ChatMessageRoleUser, Content: prompt.Brief},
		},
	})
	if err != nil {
		return "", describe(err)
	}
	if len(response.Choices) == 0 {
		return "", errors.New("an answer without choices")
	}
	choice := response.Choices[0]
	switch text := strings.TrimSpace(choice.Message.Content); {
	case choice.Message.Refusal != "":
		return "", fmt.Errorf("%w: the model refused", ai.ErrNoText)
	case choice.FinishReason != chat.FinishReasonStop:
		return "", fmt.Errorf("%w: the answer ended with %q", ai.ErrNoText, choice.FinishReason)
	case text == "":
		return "", fmt.Errorf("%w: the answer was blank", ai.ErrNoText)
	default:
		return text, nil
	}
}

// describe keeps the status and the code of a refusal. Its message is left
// out, since vendors quote the key in it.
func describe(err error) error {
	if refusal, ok := errors.AsType[*chat.APIError](err); ok {
		code := refusal.Type
		if refusal.Code != nil {
			code = fmt.Sprint(refusal.Code)
		}
		if refusal.HTTPStatusCode == http.StatusBadRequest && (code == "data_inspection_failed" || code == "content_filter") {
			return fmt.Errorf("%w: the vendor's moderation refused the brief", ai.ErrNoText)
		}
		return fmt.Errorf("HTTP %d %s", refusal.HTTPStatusCode, code)
	}
	if failure, ok := errors.AsType[*chat.RequestError](err); ok {
		return fmt.Errorf("HTTP %d", failure.HTTPStatusCode)
	}
	return err
}
