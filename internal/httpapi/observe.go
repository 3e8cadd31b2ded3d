package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/volley/volley/internal/audit"
	"github.com/volley/volley/internal/rule"
	"github.com/volley/volley/internal/telemetry"
)

// observe gives each call a span, and counts it.
func observe(route string) func(huma.Context, func(huma.Context)) {
	return func(call huma.Context, next func(huma.Context)) {
		request, _ := humago.Unwrap(call)
		began, ctx := time.Now(), propagation.TraceContext{}.Extract(call.Context(), propagation.HeaderCarrier(request.Header))
		ctx, span := telemetry.Span(ctx, route, trace.SpanKindServer)
		status := 0
		defer func() {
			failure := ""
			if span.SetAttributes(attribute.Int("http.response.status_code", status)); status >= http.StatusInternalServerError {
				failure = http.StatusText(status)
			}
			telemetry.End(span, failure)
			telemetry.Requests.WithLabelValues(route, strconv.Itoa(status)).Observe(time.Since(began).Seconds())
		}()
		call.SetHeader("Trace-Id", span.SpanContext().TraceID().String())
		next(statusWatch{huma.WithContext(call, ctx), &status})
	}
}

type humaContext huma.Context

type statusWatch struct {
	humaContext
	status *int
}

func (w statusWatch) SetStatus(status int) { *w.status = status; w.humaContext.SetStatus(status) }

func (w statusWatch) Unwrap() huma.Context { return w.humaContext }

// logRefusal logs a sample of those by limits and bans, so that a flood does not become one in the log.
func (s *server) logRefusal(ctx context.Context, route string, p *Problem) {
	if (p.Status == http.StatusTooManyRequests || p.Code == "banned" || p.Code == "unauthorized") && s.refusalLog.Allow() {
		s.Logger.InfoContext(ctx, "refused", "route", route, "code", p.Code, "rule", p.Rule)
	}
}

// unaudited are the calls that change nothing, and those that are traffic with a record of its own.
var unaudited = []string{rule.SendOne, rule.Generate, rule.ClaimCoupon, "POST /v1/coupon-codes/{code}/redeem", "POST /v1/measurements", "POST /v1/columns"}

func audited(route string) bool {
	return !strings.HasPrefix(route, http.MethodGet) && !strings.Contains(route, "/preview") && !slices.Contains(unaudited, route)
}

// recordChange adds a call that has succeeded to the audit log.
func recordChange[In, Out any](ctx context.Context, s *server, who callers, action string, input *In, answer Out) {
	v, made := visitOf(ctx), struct{ ID string }{}
	e := audit.Entry{Operator: v.caller.Operator, MerchantID: v.caller.MerchantID, Action: action}
	if v.call == nil { // from Direct
		e.Operator = "(database)"
	} else {
		e.Address, e.Target = v.ip.String(), v.call.URL().Path
	}
	if data, err := json.Marshal(answer); err == nil && json.Unmarshal(data, &made) == nil && !strings.Contains(e.Target, made.ID) {
		e.Target += "/" + made.ID
	}
	// A merchant's may hold people's data, or a secret in a URL.
	if body := reflect.ValueOf(input).Elem().FieldByName("Body"); body.IsValid() && who == operators {
		data, _ := json.Marshal(body.Interface()) // it came as JSON
		e.Detail = strings.ToValidUTF8(string(data[:min(len(data), 2000)]), "")
	}
	e.Target, e.Detail = telemetry.Mask(strings.ToValidUTF8(e.Target, "?")), telemetry.Mask(e.Detail)
	if err := audit.Record(context.WithoutCancel(ctx), s.DB, e); err != nil {
		s.Logger.ErrorContext(ctx, "a change is missing from the audit log", "action", action, "target", e.Target, "operator", e.Operator, "error", err)
	}
}
