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

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/jmoiron/sqlx"
	"golang.org/x/time/rate"

	"github.com/volley/volley/internal/audience"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/deadletter"
	"github.com/volley/volley/internal/directory"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/internal/optout"
	"github.com/volley/volley/internal/policy"
	"github.com/volley/volley/internal/rule"
)

// Config is all that the API works with.
type Config struct {
	DB        *sqlx.DB
	Policy    *policy.Policy
	Directory *directory.Directory
	Roster    *node.Roster
	// TrustedProxies are those whose X-Forwarded-For is believed.
	TrustedProxies []netip.Prefix
	// NodeRate is the most requests a second that this process looks at.
	NodeRate int
	// RuleApproval makes each change to a rule wait for a second operator.
	RuleApproval bool
	Logger       *slog.Logger
}

type server struct {
	Config
	api         huma.API
	deadLetters deadletter.Queue
	nodeBucket  *rate.Limiter
	singles     *gatherer
	// limitable are the routes that a rule may name.
	limitable []string
	// longLists holds a token for each long list that is being stored.
	longLists chan struct{}
}

func (s *server) routes() {
	const get, post, put, patch, del = http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete

	route(s, merchants, post, "/v1/batches", http.StatusAccepted, "Send a batch", s.createBatch)
	route(s, merchants, post, "/v1/batches/preview", http.StatusOK, "See what a batch would do", s.previewBatch)
	route(s, merchants, post, "/v1/batches/preview/skipped", http.StatusOK, "Download the rows that a batch would leave out", s.previewSkipped)
	route(s, merchants, post, "/v1/batches/test", http.StatusAccepted, "Send a batch's first text to your test numbers", s.testBatch)
	route(s, anyKey, get, "/v1/batches", http.StatusOK, "List batches", s.listBatches)
	route(s, anyKey, get, "/v1/batches/{id}", http.StatusOK, "Get a batch", s.getBatch)
	route(s, anyKey, get, "/v1/batches/{id}/messages", http.StatusOK, "List the messages of a batch", s.listMessages)
	route(s, anyKey, get, "/v1/batches/{id}/export", http.StatusOK, "Download a batch as CSV", s.exportBatch)
	route(s, anyKey, post, "/v1/batches/{id}/pause", http.StatusOK, "Pause a batch", s.controlBatch((*batch.Header).Pause))
	route(s, anyKey, post, "/v1/batches/{id}/resume", http.StatusOK, "Resume a batch", s.controlBatch((*batch.Header).Resume))
	route(s, anyKey, post, "/v1/batches/{id}/cancel", http.StatusOK, "Cancel a batch", s.controlBatch((*batch.Header).Cancel))
	route(s, merchants, post, "/v1/batches/{id}/resend", http.StatusAccepted, "Send again to those who did not get it", s.resendBatch)
	route(s, merchants, post, "/v1/batches/{id}/resend/preview", http.StatusOK, "See what sending again would do", s.previewResend)
	route(s, merchants, post, "/v1/messages", http.StatusAccepted, "Send one message", s.createMessage)
	route(s, merchants, get, "/v1/quota", http.StatusOK, "Get today's quota", s.getOwnQuota)
	route(s, anyKey, get, "/v1/messages", http.StatusOK, "Find messages", s.findMessages)
	route(s, anyKey, get, "/v1/messages/{id}", http.StatusOK, "Get a message", s.getMessage)

	route(s, merchants, post, "/v1/contacts/import", http.StatusOK, "Import contacts", s.importContacts)
	route(s, merchants, get, "/v1/contacts", http.StatusOK, "List contacts", s.listContacts)
	route(s, merchants, get, "/v1/contacts/{phone}", http.StatusOK, "Get a contact", ofPhone(s, audience.GetContact))
	route(s, merchants, put, "/v1/contacts/{phone}", http.StatusOK, "Add or replace a contact", s.putContact)
	route(s, merchants, del, "/v1/contacts/{phone}", http.StatusOK, "Delete a contact", ofPhone(s, audience.DeleteContact))
	s.audiences().routes(s, "/v1/audiences")
	templates.routes(s, "/v1/templates")
	route(s, merchants, get, "/v1/opt-outs", http.StatusOK, "List opt-outs", s.listOptOuts)
	route(s, merchants, put, "/v1/opt-outs/{phone}", http.StatusOK, "Stop marketing to a number", ofPhone(s, optout.Add))
	route(s, merchants, del, "/v1/opt-outs/{phone}", http.StatusOK, "Undo an opt-out", ofPhone(s, optout.Remove))

	route(s, anyKey, get, "/v1/usage", http.StatusOK, "Get usage by day, merchant and channel", s.getUsage)
	route(s, anyKey, post, "/v1/erasures", http.StatusOK, "Erase one person's data", s.erase)
	route(s, operators, get, "/v1/retention", http.StatusOK, "Get the retention", s.getRetention)
	route(s, operators, put, "/v1/retention", http.StatusOK, "Set the retention", s.setRetention)

	route(s, operators, post, "/v1/merchants", http.StatusCreated, "Create a merchant", s.createMerchant)
	route(s, operators, get, "/v1/merchants", http.StatusOK, "List merchants", s.listMerchants)
	route(s, operators, get, "/v1/merchants/{merchant}", http.StatusOK, "Get a merchant", s.getMerchant)
	route(s, operators, patch, "/v1/merchants/{merchant}", http.StatusOK, "Change a merchant", s.updateMerchant)
	route(s, operators, get, "/v1/merchants/{merchant}/quota", http.StatusOK, "Get a merchant's quota for today", s.getQuota)
	route(s, operators, post, "/v1/keys", http.StatusCreated, "Create a key", s.createKey)
	route(s, operators, get, "/v1/keys", http.StatusOK, "List keys", s.listKeys)
	route(s, operators, post, "/v1/keys/{id}/revoke", http.StatusOK, "Revoke a key", s.revokeKey)

	route(s, operators, post, "/v1/rules", http.StatusCreated, "Create a rule", s.createRule)
	route(s, operators, get, "/v1/rules", http.StatusOK, "List rules", s.listRules)
	route(s, operators, get, "/v1/rules/{name}", http.StatusOK, "Get a rule", s.getRule)
	route(s, operators, patch, "/v1/rules/{name}", http.StatusOK, "Change a rule", s.updateRule)
	route(s, operators, del, "/v1/rules/{name}", http.StatusOK, "Delete a rule", s.deleteRule)
	route(s, operators, get, "/v1/rules/{name}/versions", http.StatusOK, "List a rule's versions", s.listVersions)
	route(s, operators, post, "/v1/rules/{name}/rollback", http.StatusOK, "Go back to an earlier version", s.rollBackRule)
	route(s, operators, post, "/v1/rules/{name}/versions/{version}/approve", http.StatusOK, "Approve a change", s.decideRule(rule.Applied))
	route(s, operators, post, "/v1/rules/{name}/versions/{version}/reject", http.StatusOK, "Reject a change", s.decideRule(rule.Rejected))
	route(s, operators, get, "/v1/refusals", http.StatusOK, "Count refusals by rule and day", s.listRefusals)

	route(s, operators, post, "/v1/bans", http.StatusCreated, "Ban a phone, an address or a merchant", s.createBan)
	route(s, operators, post, "/v1/bans/import", http.StatusOK, "Ban many", s.importBans)
	route(s, operators, get, "/v1/bans", http.StatusOK, "List the bans in force", s.listBans)
	route(s, operators, del, "/v1/bans/{id}", http.StatusOK, "Lift a ban", s.liftBan)

	route(s, operators, get, "/v1/dead-letters", http.StatusOK, "List dead letters", s.listDeadLetters)
	route(s, operators, get, "/v1/dead-letters/causes", http.StatusOK, "Count dead letters by cause", s.listCauses)
	route(s, operators, get, "/v1/dead-letters/{id}", http.StatusOK, "Get a dead letter", s.getDeadLetter)
	route(s, operators, post, "/v1/dead-letters/replay", http.StatusOK, "Replay dead letters", s.replay)
	route(s, operators, post, "/v1/dead-letters/discard", http.StatusOK, "Discard dead letters", s.discard)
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
		singles:   &gatherer{db: settings.DB, waiting: map[singleKind][]*arrival{}},
		longLists: make(chan struct{}, concurrentLongLists),
	}
	s.routes()
	// Set afterwards, or huma would read the body into memory.
	for _, path := range []string{"", "/preview", "/preview/skipped", "/test"} {
		config.Paths["/v1/batches"+path].Post.RequestBody = describeUpload[jsonBatch, formBatch](config.Components.Schemas)
	}
	config.Paths["/v1/contacts/import"].Post.RequestBody = describeUpload[jsonContacts, formContacts](config.Components.Schemas)
	config.Paths["/v1/bans/import"].Post.RequestBody = describeUpload[jsonBans, formBans](config.Components.Schemas)
	describeDownload(config.Paths["/v1/batches/preview/skipped"].Post)
	describeDownload(config.Paths["/v1/batches/{id}/export"].Get)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.refuse(humago.NewContext(nil, r, w), newProblem(http.StatusNotFound, "no_route", "there is no such call; /openapi.json lists them"))
	})
	return mux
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
	if who != operators {
		s.limitable = append(s.limitable, name)
	}
	huma.Register(s.api, huma.Operation{
		OperationID: huma.GenerateOperationID(method, path, new(answer[Out])), Method: method, Path: path, DefaultStatus: status,
		Summary: summary, Description: "Needs " + string(who) + ".", Middlewares: huma.Middlewares{s.intercept(who, name)},
	}, func(ctx context.Context, input *In) (*answer[Out], error) {
		body, err := handle(ctx, input)
		if err != nil {
			return nil, s.problemFor(ctx, err, path)
		}
		if who == operators && method != http.MethodGet {
			s.catchUp(ctx)
		}
		return &answer[Out]{body}, nil
	})
}

// catchUp makes an operator's change hold on this node before it is answered. If that
// fails, the change stands all the same, and the next poll brings it.
func (s *server) catchUp(ctx context.Context) {
	if s.Policy != nil {
		_, _ = s.Policy.Sync(ctx), s.Directory.Sync(ctx)
	}
}
