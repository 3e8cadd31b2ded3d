// Package httpapi is the REST door.
package httpapi

import (
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/volley/volley/internal/copywriter"

	"github.com/volley/volley/internal/webhook"
	"github.com/volley/volley/sms"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/jmoiron/sqlx"
	"golang.org/x/time/rate"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/deadletter"
	"github.com/volley/volley/internal/directory"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/internal/policy"
	"github.com/volley/volley/lock"
)

// Config is all that the API works with.
type Config struct {
	DB        *sqlx.DB
	Policy    *policy.Policy
	Directory *directory.Directory
	Writer    *copywriter.Writer
	Roster    *node.Roster
	// Locker has the coupons' locks.
	Locker *lock.Locker
	// TrustedProxies are those whose X-Forwarded-For is believed.
	TrustedProxies []netip.Prefix
	// NodeRate is the most requests a second that this process looks at.
	NodeRate int
	// RuleApproval makes each change to a rule wait for a second operator.
	RuleApproval bool
	// Callbacks are the channels whose carriers call back, by name.
	Callbacks    map[string]sms.Callbacks
	WebhookGuard webhook.Guard
	Logger       *slog.Logger
}

type server struct {
	Config
	api         huma.API
	deadLetters deadletter.Queue
	nodeBucket  *rate.Limiter
	capacity    capacity
	refusalLog  *rate.Limiter
	singles     *singleGatherer
	claims      *claimGatherer
	// limitable are the routes that a rule may name.
	limitable []string
	// longLists holds a token for each long list that is being stored.
	longLists chan struct{}
}

// New returns the API, with /openapi.json.
func New(settings Config) http.Handler {
	useProblems()
	config := huma.DefaultConfig("Volley", "1")
	config.Info.Description = "Batch SMS that accounts for every recipient."
	// No page that loads scripts from elsewhere, and no $schema link in the answers.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	config.RejectUnknownQueryParameters = true
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"key": {}}}

	mux := http.NewServeMux()
	s := &server{
		Config: settings, api: humago.New(mux, config), deadLetters: deadletter.Queue{DB: settings.DB},
		nodeBucket: rate.NewLimiter(rate.Limit(settings.NodeRate), settings.NodeRate), limitable: slices.Clone(groupRoutes),
		refusalLog: rate.NewLimiter(5, 20),
		singles:    newGatherer(batch.MaxSingles, settings.storeSingles),
		claims:     newClaimGatherer(settings),
		longLists:  make(chan struct{}, concurrentLongLists),
	}
	s.routes()
	// Set afterwards, or huma would read the body into memory.
	for _, path := range []string{"", "/preview", "/preview/skipped", "/test"} {
		config.Paths["/v1/batches"+path].Post.RequestBody = describeUpload[jsonBatch, formBatch](config.Components.Schemas)
	}
	config.Paths["/v1/contacts/import"].Post.RequestBody = describeUpload[jsonContacts, formContacts](config.Components.Schemas)
	config.Paths["/v1/bans/import"].Post.RequestBody = describeUpload[jsonBans, formBans](config.Components.Schemas)
	config.Paths["/v1/opt-outs/import"].Post.RequestBody = describeUpload[jsonOptOuts, formOptOuts](config.Components.Schemas)
	config.Paths["/v1/words"].Post.RequestBody = describeUpload[Words, formWords](config.Components.Schemas)
	config.Paths["/v1/generation-tasks"].Post.RequestBody = describeUpload[jsonTask, FileFields](config.Components.Schemas)
	config.Paths["/v1/columns"].Post.RequestBody = describeUpload[FileFields, FileFields](config.Components.Schemas)
	config.Paths["/v1/schedules"].Post.MaxBodyBytes, config.Paths["/v1/schedules/{id}"].Patch.MaxBodyBytes = maxScheduleBytes, maxScheduleBytes
	boundTimes(config.Components.Schemas)
	describeDownload(config.Paths["/v1/batches/preview/skipped"].Post)
	describeDownload(config.Paths["/v1/batches/{id}/export"].Get)
	describeDownload(config.Paths["/v1/opt-outs/export"].Get)
	mux.HandleFunc("POST "+sms.CallbackPath+"{channel}", s.callback)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.refuse(humago.NewContext(nil, r, w), newProblem(http.StatusNotFound, "no_route", "there is no such call; /openapi.json lists them"))
	})
	return mux
}

// boundTimes refuses the years that could be stored, and in another zone not be written back.
func boundTimes(schemas huma.Registry) {
	for _, schema := range schemas.Map() {
		for _, property := range schema.Properties {
			if property.Format == "date-time" {
				property.Pattern, property.PatternDescription = "^[12]", "in a year from 1000 to 2999"
				property.PrecomputeMessages()
			}
		}
	}
}

// schemaName puts its package before a name that needs it, as in RuleChanges and MerchantChanges.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name, from := huma.DefaultSchemaNamer(t, hint), path.Base(t.PkgPath())
	if t.PkgPath() == "" || from == "httpapi" || strings.Contains(strings.ToLower(name), from) {
		return name
	}
	return strings.ToUpper(from[:1]) + from[1:] + name
}

type answer[T any] struct{ Body T }

// route registers a handler behind the interceptor, and turns its errors into problems.
func route[In, Out any](s *server, who callers, method, path string, status int, summary string, handle func(context.Context, *In) (Out, error)) {
	name := method + " " + path
	isAudited := audited(name)
	_, parsedWhole := reflect.TypeFor[In]().FieldByName("Body")
	if who != operators {
		s.limitable = append(s.limitable, name)
	}
	huma.Register(s.api, huma.Operation{
		OperationID: huma.GenerateOperationID(method, path, new(answer[Out])), Method: method, Path: path, DefaultStatus: status,
		Summary: summary, Description: "Needs " + string(who) + ".", Middlewares: huma.Middlewares{observe(name), s.intercept(who, name, !parsedWhole)},
	}, func(ctx context.Context, input *In) (*answer[Out], error) {
		body, err := handle(ctx, input)
		if err != nil {
			return nil, s.problemFor(ctx, err, name)
		}
		if isAudited {
			recordChange(ctx, s, who, summary, input, body)
		}
		if who == operators && method != http.MethodGet {
			s.catchUp(ctx)
		}
		if call := visitOf(ctx).call; call != nil && method == http.MethodGet { // only those answers are too long for a socket's buffer
			_, response := humago.Unwrap(call)
			awaitReader(response)
		}
		return &answer[Out]{body}, nil
	})
}

// catchUp makes an operator's change hold on this node before it is answered. If that
// fails, the change stands all the same, and the next poll brings it.
func (s *server) catchUp(ctx context.Context) {
	if s.Policy != nil {
		_, _, _ = s.Policy.Sync(ctx), s.Directory.Sync(ctx), s.Writer.Sync(ctx)
	}
}
