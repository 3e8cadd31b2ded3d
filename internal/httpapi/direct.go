package httpapi

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"

	"github.com/jmoiron/sqlx"
)

// Direct returns a transport that makes the dead-letter calls in this process,
// without a key. It is for the CLI in the hands of someone who has the database's password.
func Direct(db *sqlx.DB, logger *slog.Logger) http.RoundTripper {
	return direct{New(Config{DB: db, Logger: logger})}
}

type direct struct{ handler http.Handler }

func (d direct) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	d.handler.ServeHTTP(recorder, request.WithContext(context.WithValue(request.Context(), visitKey{}, &visit{})))
	return recorder.Result(), nil
}
