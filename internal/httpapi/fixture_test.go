package httpapi_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// api is the door alone, with no scheduler or worker behind it.
type api struct {
	*testing.T
	db              *sqlx.DB
	database, redis *testenv.Proxy
	url             string
	operator, shop  string // keys
}

func newAPI(t *testing.T, settings ...string) *api {
	t.Parallel()
	db, url := testenv.Database(t)
	a := &api{T: t, db: db, database: testenv.NewProxy(t, url), redis: testenv.NewProxy(t, testenv.Redis(t))}
	a.url = a.node(settings...).url
	a.operator = a.newOperator("root")
	a.shop = a.newMerchant("shop").Secret
	return a
}

// node starts a further node, and returns a view of the API through it.
func (a *api) node(settings ...string) *api {
	listen := testenv.FreeAddress(a)
	config, err := volley.ParseConfig(append([]string{
		"VOLLEY_DATABASE_URL=" + a.database.URL, "VOLLEY_REDIS_URL=" + a.redis.URL, "VOLLEY_LISTEN=" + listen,
		"VOLLEY_REDIS_TIMEOUT=5s", // a busy machine is not a Redis that has failed
	}, settings...))
	testenv.Check(a, err)
	started := make(chan error, 2)
	config.Logger, config.OnReady = testenv.Logger(a), func() { started <- nil }
	testenv.Go(a, func(ctx context.Context) { started <- volley.RunAPI(ctx, config) })
	a.Cleanup(http.DefaultClient.CloseIdleConnections)
	testenv.Check(a, testenv.Receive(a, started))
	through := *a
	through.url = "http://" + listen
	return &through
}

func (a *api) newOperator(name string) string {
	var key access.NewKey
	testenv.Check(a, postgres.InTx(a.Context(), a.db, func(tx *sqlx.Tx) (err error) {
		key, err = access.IssueToOperator(a.Context(), tx, name)
		return err
	}))
	return key.Secret
}

type reply struct {
	*testing.T
	status int
	header http.Header
	body   string
}

// call takes a route such as "GET /v1/batches", and pairs of header and value.
func (a *api) call(key, route, body string, headers ...string) reply {
	method, path, _ := strings.Cut(route, " ")
	request, _ := http.NewRequestWithContext(a.Context(), method, a.url+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+key)
	request.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{T: a.T, body: err.Error()}
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return reply{a.T, response.StatusCode, response.Header, string(answer)}
}

func decode[T any](r reply, status int) (value T) {
	r.Helper()
	if err := json.Unmarshal([]byte(r.body), &value); err != nil || r.status != status {
		r.Fatalf("got %d %.500s; want %d: %v", r.status, r.body, status, err)
	}
	return value
}

func (r reply) wantProblem(status int, code, words string) {
	r.Helper()
	problem := decode[httpapi.Problem](r, status)
	if problem.Code != code || !strings.Contains(problem.Detail, words) || r.header.Get("Content-Type") != "application/problem+json" {
		r.Errorf("got %s %s; want %s that names %q", r.header, r.body, code, words)
	}
}

func (a *api) newMerchant(name string) httpapi.NewMerchant {
	return decode[httpapi.NewMerchant](a.call(a.operator, "POST /v1/merchants", fmt.Sprintf(`{"name": %q}`, name)), 201)
}

// messages follows a list to its end.
func (a *api) messages(key, path string) (all []batch.Message) {
	for cursor := ""; ; {
		page := decode[httpapi.Page[batch.Message]](a.call(key, "GET "+path+cursor, ""), 200)
		if all = append(all, page.Items...); page.NextCursor == nil {
			return all
		}
		cursor = "&cursor=" + *page.NextCursor
	}
}

// form returns a body and its Content-Type header, for pairs of field and value.
func form(fields ...string) (body string, header []string) {
	var buffer bytes.Buffer
	writer := multipart.NewWriter(&buffer)
	for pair := range slices.Chunk(fields, 2) {
		_ = writer.WriteField(pair[0], pair[1])
	}
	_ = writer.Close()
	return buffer.String(), []string{"Content-Type", writer.FormDataContentType()}
}

func recipients(count int) string {
	var rows []string
	for i := range count {
		rows = append(rows, fmt.Sprintf(`{"phone": "%d", "vars": {"name": "N%d"}}`, 13800000000+i, i))
	}
	return `"recipients": [` + strings.Join(rows, ",") + `]`
}

const greeting = `"category": "notification", "text": "Hi {{name}}"`
