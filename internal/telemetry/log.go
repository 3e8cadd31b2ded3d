package telemetry

import (
	"context"
	"log/slog"
	"regexp"

	"go.opentelemetry.io/otel/trace"
)

// number matches a run of digits that is not part of an id, an address or a time.
var number = regexp.MustCompile(`(^|[^\w.:-]|: ?)(\d{3})\d{3,10}(\d{2})($|[^\w-])`)

// Mask hides the middle of whatever could be a phone number.
func Mask(text string) string {
	const hidden = "$1$2****$3$4"
	return number.ReplaceAllString(number.ReplaceAllString(text, hidden), hidden) // twice, since neighbours share a separator
}

// LogOptions mask the numbers in every value. Volley logs none, but a server's error may quote one.
func LogOptions(level slog.Level) *slog.HandlerOptions {
	return &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if kind := a.Value.Kind(); (kind == slog.KindString || kind == slog.KindAny) && a.Key != slog.LevelKey {
			a.Value = slog.StringValue(Mask(a.Value.String()))
		}
		return a
	}}
}

// WithTraces makes a handler add the ids of the trace that a record's context has.
func WithTraces(handler slog.Handler) slog.Handler { return traced{handler} }

type traced struct{ slog.Handler }

func (t traced) Handle(ctx context.Context, record slog.Record) error {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		record.AddAttrs(slog.String("trace_id", span.TraceID().String()), slog.String("span_id", span.SpanID().String()))
	}
	return t.Handler.Handle(ctx, record)
}

func (t traced) WithAttrs(attrs []slog.Attr) slog.Handler { return traced{t.Handler.WithAttrs(attrs)} }
func (t traced) WithGroup(name string) slog.Handler       { return traced{t.Handler.WithGroup(name)} }
