package httpapi

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/batch"
)

// audience is who may make a call.
type audience string

const (
	merchants audience = "a merchant's key"
	operators audience = "an operator's key"
	anyKey    audience = "a merchant's key, which sees only its own, or an operator's"
)

type callerKey struct{}

func caller(ctx context.Context) access.Holder {
	holder, _ := ctx.Value(callerKey{}).(access.Holder)
	return holder
}

func scope(ctx context.Context) batch.Scope {
	holder := caller(ctx)
	return batch.Scope{MerchantID: holder.ID(), All: holder.OperatorID != nil}
}

// admit is the one check that stands before every call.
func (s *server) admit(who audience) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		holder, err := s.identify(ctx)
		switch {
		case errors.Is(err, access.ErrUnknownKey):
			ctx.SetHeader("WWW-Authenticate", "Bearer")
			s.refuse(ctx, newProblem(http.StatusUnauthorized, "unauthorized", "the key is missing, unknown or revoked: send Authorization: Bearer KEY"))
		case err != nil:
			s.refuse(ctx, s.problemFor(ctx.Context(), err, ctx.Operation().Path))
		case who == merchants && holder.MerchantID == nil, who == operators && holder.OperatorID == nil:
			s.refuse(ctx, newProblem(http.StatusForbidden, "forbidden", "this call needs "+string(who)))
		default:
			next(huma.WithValue(ctx, callerKey{}, holder))
		}
	}
}

func (s *server) identify(ctx huma.Context) (access.Holder, error) {
	if holder := caller(ctx.Context()); holder != (access.Holder{}) {
		return holder, nil // from Direct
	}
	scheme, secret, _ := strings.Cut(ctx.Header("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return access.Holder{}, access.ErrUnknownKey
	}
	return access.Authenticate(ctx.Context(), s.db, strings.TrimSpace(secret))
}

// Direct returns a transport that makes calls in this process, as an operator.
// It is for the CLI in the hands of someone who has the database's password.
func Direct(db *sqlx.DB, logger *slog.Logger) http.RoundTripper { return direct{New(db, logger)} }

type direct struct{ handler http.Handler }

func (d direct) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	operator := access.Holder{OperatorID: new(uuid.Nil)}
	d.handler.ServeHTTP(recorder, request.WithContext(context.WithValue(request.Context(), callerKey{}, operator)))
	return recorder.Result(), nil
}
