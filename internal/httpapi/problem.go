package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/postgres"
)

const (
	problemType = "application/problem+json"
	mostCauses  = 10
)

// Problem is an error in the form of RFC 9457.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Code   string `json:"code" doc:"A stable name for the cause"`
	Detail string `json:"detail" doc:"The cause, and what to do about it"`
	Cause  string `json:"cause,omitempty" doc:"What lies behind a detail that is meant for end users"`
	Rule   string `json:"rule,omitempty" doc:"The rule that refused"`
}

func newProblem(status int, code, detail string) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Code: code, Detail: detail}
}

func (p *Problem) Error() string { return p.Detail }

// GetStatus implements [huma.StatusError].
func (p *Problem) GetStatus() int { return p.Status }

// ContentType implements [huma.ContentTypeFilter].
func (p *Problem) ContentType(string) string { return problemType }

// useProblems gives huma's own refusals the same form. It has only a global for that.
var useProblems = sync.OnceFunc(func() {
	huma.NewError = func(status int, message string, errs ...error) huma.StatusError {
		var causes []string
		for _, err := range errs[:min(len(errs), mostCauses)] {
			if problem := callersFault(err); problem != nil { // from reading the body
				return problem
			} else if detail, ok := errors.AsType[*huma.ErrorDetail](err); ok {
				causes = append(causes, fmt.Sprintf("%.200s: %.500s", detail.Location, detail.Message))
			}
		}
		if len(causes) > 0 {
			message = strings.Join(causes, "; ")
		}
		code := "invalid_request"
		switch {
		case status >= http.StatusInternalServerError:
			code = "internal"
		case status == http.StatusRequestEntityTooLarge:
			code, message = "too_large", "the body is over 1 MB, or for a schedule 16 MB: send a long list as a batch, or import it as contacts"
		case status == http.StatusUnsupportedMediaType:
			code, message = "unsupported_media_type", "send JSON, with Content-Type: application/json"
		case status == http.StatusBadRequest:
			code = "invalid_json"
		}
		return newProblem(status, code, message)
	}
})

var faultStatuses = map[fault.Kind]int{
	fault.Invalid:   http.StatusUnprocessableEntity,
	fault.Malformed: http.StatusBadRequest,
	fault.TooLarge:  http.StatusRequestEntityTooLarge,
	fault.NotFound:  http.StatusNotFound,
	fault.Conflict:  http.StatusConflict,
	fault.Forbidden: http.StatusForbidden,
}

// callersFault returns nil for any other error.
func callersFault(err error) *Problem {
	if f, ok := errors.AsType[*fault.Error](err); ok {
		return newProblem(faultStatuses[f.Kind], f.Code, f.Message)
	}
	problem, _ := errors.AsType[*Problem](err)
	return problem
}

// problemFor shows the caller its own faults, and keeps ours for the log.
func (s *server) problemFor(ctx context.Context, err error, path string) *Problem {
	if problem := callersFault(err); problem != nil {
		s.logRefusal(ctx, path, problem)
		return problem
	}
	if refused := pq.As(err); refused != nil && (refused.Code.Name() == "character_not_in_repertoire" || refused.Code.Name() == "untranslatable_character") {
		return newProblem(http.StatusUnprocessableEntity, "invalid_request", "a value is not UTF-8, or holds a NUL")
	}
	outage := postgres.IsOutage(err)
	if ctx.Err() == nil && (!outage || s.refusalLog.Allow()) { // an outage fails every call
		s.Logger.ErrorContext(ctx, "a request failed", "route", path, "error", err)
	}
	if ctx.Err() != nil || outage {
		return newProblem(http.StatusServiceUnavailable, "unavailable", "the database did not answer; try again, with the same Idempotency-Key")
	}
	return newProblem(http.StatusInternalServerError, "internal", "something went wrong on our side; the server's log has the cause")
}

// refuse answers from outside a handler.
func (s *server) refuse(ctx huma.Context, problem *Problem) {
	ctx.SetHeader("Content-Type", problemType)
	ctx.SetStatus(problem.Status)
	if err := json.NewEncoder(ctx.BodyWriter()).Encode(problem); err != nil {
		s.Logger.Debug("the caller left before its answer", "error", err)
	}
}
