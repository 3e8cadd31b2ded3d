package httpapi

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/volley/volley/internal/gather"
	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/pause"
)

// gatherer serves creating calls of one kind that come at the same moment in one transaction.
type gatherer[Kind comparable, In, Out any] struct {
	gather.Groups[Kind, arrival[In], idempotency.Outcome[Out]]
}

type arrival[In any] struct {
	input   In
	request idempotency.Request
	span    trace.SpanContext
}

func newGatherer[Kind comparable, In, Out any](
	most int, serve func(context.Context, Kind, []In, []idempotency.Request) []idempotency.Outcome[Out],
) *gatherer[Kind, In, Out] {
	g := &gatherer[Kind, In, Out]{}
	g.Most, g.Refuse = most, func(err error) idempotency.Outcome[Out] { return idempotency.Outcome[Out]{Err: err} }
	g.Serve = func(ctx context.Context, kind Kind, group []arrival[In]) []idempotency.Outcome[Out] {
		inputs, requests := make([]In, len(group)), make([]idempotency.Request, len(group))
		for i, a := range group {
			inputs[i], requests[i] = a.input, a.request
		}
		// The work of a group goes on in the trace of its first call.
		return serve(trace.ContextWithSpanContext(ctx, group[0].span), kind, inputs, requests)
	}
	return g
}

// join returns when the call's group has been dealt with, whatever becomes of ctx. That only ends the wait for a racing twin.
func (g *gatherer[Kind, In, Out]) join(ctx context.Context, kind Kind, input In, request idempotency.Request) idempotency.Outcome[Out] {
	for {
		if outcome := <-g.Join(kind, arrival[In]{input, request, trace.SpanContextFromContext(ctx)}); !errors.Is(outcome.Err, idempotency.ErrRacing) || pause.For(ctx, 5*time.Millisecond) != nil {
			return outcome
		}
	}
}
