package volley

import (
	"context"
	"errors"
	"net/url"

	"github.com/volley/volley/ai"
	"github.com/volley/volley/ai/dify"
	"github.com/volley/volley/ai/openai"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/directory"
	"github.com/volley/volley/internal/policy"
)

func openBackend(address *url.URL) (ai.Backend, error) {
	switch address.Scheme {
	case "openai+https", "openai+http":
		return openai.Open(address)
	case "dify+https", "dify+http":
		return dify.Open(address)
	default:
		return nil, errors.New("unknown kind of back end: start it with openai+https:// or dify+https://")
	}
}

func (r *role) openWriter(ctx context.Context, limits *policy.Policy, lane copywriter.Lane, onSandbox func(context.Context) (bool, error)) (*copywriter.Writer, error) {
	backends, err := openEach("VOLLEY_AI_BACKENDS", r.AIBackends, openBackend)
	if err != nil {
		return nil, err
	}
	accounts, err := directory.Open(ctx, r.db, r.hub)
	if err != nil {
		return nil, err
	}
	writer, err := copywriter.Open(ctx, copywriter.Config{
		DB: r.db, Hub: r.hub, Policy: limits, Directory: accounts, Backends: backends, Lane: lane, OnSandbox: onSandbox, Logger: r.Logger,
	})
	r.monitor.Breakers = writer.Breakers
	return writer, err
}
