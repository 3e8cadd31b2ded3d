package outbox

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

const traceHeader = "traceparent"

// traceOf returns the place in a trace at which a message is added, as W3C writes it.
func traceOf(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceHeader]
}

func startSpan(ctx context.Context, parent, name string, kind trace.SpanKind, queue string) (context.Context, trace.Span) {
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceHeader: parent})
	return otel.Tracer("volley").Start(ctx, name, trace.WithSpanKind(kind), //nolint:spancheck // the caller ends it
		trace.WithAttributes(attribute.String("messaging.system", "rabbitmq"), attribute.String("messaging.destination.name", queue)))
}

// StartSpan continues the trace in which the message was added.
func (c Claimed) StartSpan(ctx context.Context) (context.Context, trace.Span) {
	return startSpan(ctx, c.trace, "process "+c.Kind, trace.SpanKindConsumer, c.Queue)
}
