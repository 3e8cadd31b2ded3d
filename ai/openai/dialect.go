package openai

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/volley/volley/ai/internal/vendorhttp"
)

// dialect is where a vendor parts from the others.
type dialect struct {
	// host is a part of its hosts' names.
	host string
	// completionTokens asks for max_completion_tokens in place of max_tokens.
	completionTokens bool
	// noThinking is the field that keeps a model from spending its tokens on reasoning.
	noThinking string
}

var dialects = map[string]dialect{
	"plain":    {},
	"openai":   {host: ".openai.", completionTokens: true},
	"deepseek": {host: ".deepseek.", noThinking: `"thinking":{"type":"disabled"}`},
	"qwen":     {host: "dashscope", noThinking: `"enable_thinking":false`},
}

func dialectOf(address *url.URL) (dialect, error) {
	named := address.Query().Get("dialect")
	for name, d := range dialects {
		if name == named || named == "" && d.host != "" && strings.Contains(address.Host, d.host) {
			return d, nil
		}
	}
	if named != "" {
		return dialect{}, fmt.Errorf("dialect %q: use openai, deepseek, qwen or plain", named)
	}
	return dialect{}, nil
}

// speaker adds a dialect's field to a request, since the client has no way to.
type speaker struct {
	link *vendorhttp.Link
	dialect
}

func (s speaker) Do(request *http.Request) (*http.Response, error) {
	if s.noThinking == "" {
		return s.link.Do(request)
	}
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	spoken, err := http.NewRequestWithContext(request.Context(), request.Method, request.URL.String(), strings.NewReader("{"+s.noThinking+","+string(body[1:])))
	if err != nil {
		return nil, err
	}
	spoken.Header = request.Header
	return s.link.Do(spoken)
}
