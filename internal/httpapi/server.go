// Package httpapi is the REST door.
package httpapi

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/deadletter"
)

type server struct {
	api         huma.API
	db          *sqlx.DB
	deadLetters deadletter.Queue
	logger      *slog.Logger
	// longLists holds a token for each long list that is being stored.
	longLists chan struct{}
}

func (s *server) routes() {
	const get, post, patch = http.MethodGet, http.MethodPost, http.MethodPatch

	route(s, merchants, post, "/v1/batches", http.StatusAccepted, "Send a batch", s.createBatch)
	route(s, anyKey, get, "/v1/batches", http.StatusOK, "List batches", s.listBatches)
	route(s, anyKey, get, "/v1/batches/{id}", http.StatusOK, "Get a batch", s.getBatch)
	route(s, anyKey, get, "/v1/batches/{id}/messages", http.StatusOK, "List the messages of a batch", s.listMessages)
	route(s, anyKey, get, "/v1/messages", http.StatusOK, "Find messages", s.findMessages)
	route(s, anyKey, get, "/v1/messages/{id}", http.StatusOK, "Get a message", s.getMessage)

	route(s, operators, post, "/v1/merchants", http.StatusCreated, "Create a merchant", s.createMerchant)
	route(s, operators, get, "/v1/merchants", http.StatusOK, "List merchants", s.listMerchants)
	route(s, operators, get, "/v1/merchants/{merchant}", http.StatusOK, "Get a merchant", s.getMerchant)
	route(s, operators, patch, "/v1/merchants/{merchant}", http.StatusOK, "Change a merchant", s.updateMerchant)
	route(s, operators, post, "/v1/keys", http.StatusCreated, "Create a key", s.createKey)
	route(s, operators, get, "/v1/keys", http.StatusOK, "List keys", s.listKeys)
	route(s, operators, post, "/v1/keys/{id}/revoke", http.StatusOK, "Revoke a key", s.revokeKey)

	route(s, operators, get, "/v1/dead-letters", http.StatusOK, "List dead letters", s.listDeadLetters)
	route(s, operators, get, "/v1/dead-letters/causes", http.StatusOK, "Count dead letters by cause", s.listCauses)
	route(s, operators, get, "/v1/dead-letters/{id}", http.StatusOK, "Get a dead letter", s.getDeadLetter)
	route(s, operators, post, "/v1/dead-letters/replay", http.StatusOK, "Replay dead letters", s.replay)
	route(s, operators, post, "/v1/dead-letters/discard", http.StatusOK, "Discard dead letters", s.discard)
}

// New returns the API, with /openapi.json.
func New(db *sqlx.DB, logger *slog.Logger) http.Handler {
	useProblems()
	config := huma.DefaultConfig("Volley", "1")
	config.Info.Description = "Batch SMS that accounts for every recipient."
	// No page that loads scripts from elsewhere, and no $schema link in the answers.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.RejectUnknownQueryParameters = true
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"key": {}}}

	mux := http.NewServeMux()
	s := &server{
		api: humago.New(mux, config), db: db, deadLetters: deadletter.Queue{DB: db}, logger: logger,
		longLists: make(chan struct{}, concurrentLongLists),
	}
	s.routes()
	// Set afterwards, or huma would read the body into memory.
	config.Paths["/v1/batches"].Post.RequestBody = describeUpload(config.Components.Schemas)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.refuse(humago.NewContext(nil, r, w), newProblem(http.StatusNotFound, "no_route", "there is no such call; /openapi.json lists them"))
	})
	return mux
}

type answer[T any] struct{ Body T }

// route registers a handler behind the key check, and turns its errors into problems.
func route[In, Out any](s *server, who audience, method, path string, status int, summary string, handle func(context.Context, *In) (Out, error)) {
	huma.Register(s.api, huma.Operation{
		OperationID: huma.GenerateOperationID(method, path, new(Out)), Method: method, Path: path, DefaultStatus: status,
		Summary: summary, Description: "Needs " + string(who) + ".", Middlewares: huma.Middlewares{s.admit(who)},
	}, func(ctx context.Context, input *In) (*answer[Out], error) {
		body, err := handle(ctx, input)
		if err != nil {
			return nil, s.problemFor(ctx, err, path)
		}
		return &answer[Out]{body}, nil
	})
}
