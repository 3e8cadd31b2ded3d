// Package console is the door for people. It renders on the server, and does all that it does
// through the API, in this process and under the visitor's own key.
package console

import (
	"embed"
	"log/slog"
	"net/http"

	"github.com/jmoiron/sqlx"
)

const root = "/console"

//go:embed assets
var assets embed.FS

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"

// Config is all that the console works with.
type Config struct {
	API http.Handler
	// DB holds the log-ins.
	DB *sqlx.DB
	// HTTPS says that visitors come over TLS, which a proxy has ended.
	HTTPS  bool
	Logger *slog.Logger
}

// who is what a page asks of its visitor.
type who int

const (
	anybody who = iota
	// aMerchant is a merchant, or an operator who has chosen one.
	aMerchant
	anOperator
)

// entry is a page, and with a label its place in the menu.
type entry struct {
	path, label string
	needs       who
	build       func(*visit) page
}

type menuGroup struct {
	label   string
	entries []entry
}

func menu() []menuGroup {
	return []menuGroup{
		{"", []entry{{"/", "Overview", anybody, overview}}},
		{"Sending", []entry{
			{"/new", "New batch", aMerchant, composer}, {"/batches", "Batches", anybody, batches}, {"/batches/{id}", "", anybody, oneBatch},
			{"/search", "Search", anybody, search}, {"/schedules", "Schedules", aMerchant, schedules}, {"/schedules/{id}", "", aMerchant, oneSchedule},
			{"/usage", "Usage", anybody, usagePage},
		}},
		{"People", []entry{
			{"/audiences", "Audiences", aMerchant, audiences}, {"/opt-outs", "Opt-outs", aMerchant, optOuts}, {"/replies", "Replies", anybody, replies},
			{"/coupons", "Coupons", aMerchant, coupons},
		}},
		{"Texts", []entry{
			{"/templates", "Templates", aMerchant, templates}, {"/generations", "Generations", anybody, generations},
			{"/prompts", "Prompt and presets", anOperator, prompts}, {"/words", "Word lists", anOperator, words},
		}},
		{"Operations", []entry{
			{"/dead-letters", "Dead letters", anOperator, deadLetters}, {"/rules", "Rules", anOperator, rules}, {"/rules/{name}", "", anOperator, oneRule},
			{"/bans", "Bans", anOperator, bans}, {"/merchants", "Merchants and keys", anOperator, merchants},
			{"/webhooks", "Webhooks", aMerchant, webhooks}, {"/audit", "Audit log", anybody, auditLog}, {"/reference", "API reference", anybody, reference},
		}},
	}
}

// New returns the handler for /console/.
func New(config Config) http.Handler {
	mux := http.NewServeMux()
	handle := func(method, path string, serve func(*visit)) {
		if path == "/" {
			path += "{$}"
		}
		mux.HandleFunc(method+" "+root+path, func(w http.ResponseWriter, r *http.Request) { serve(newVisit(&config, w, r)) })
	}
	for _, group := range menu() {
		for _, e := range group.entries {
			handle(http.MethodGet, e.path, loggedIn(func(v *visit) { v.show(e.needs, e.build) }))
		}
	}
	handle(http.MethodGet, "/login", func(v *visit) { v.showLogin("") })
	handle(http.MethodPost, "/login", (*visit).logIn)
	handle(http.MethodGet, "/enter", (*visit).enter)
	handle(http.MethodPost, "/logout", loggedIn((*visit).logOut))
	handle(http.MethodPost, "/choose", (*visit).choose)
	handle(http.MethodGet, "/do/{action}", loggedIn((*visit).showForm))
	handle(http.MethodPost, "/do/{action}", loggedIn((*visit).act))
	handle(http.MethodPost, "/new/{step}", loggedIn((*visit).compose))
	handle(http.MethodGet, "/batches/{id}/export", loggedIn(func(v *visit) { v.download(pathTo("/v1/batches", v.r.PathValue("id"), "export")) }))
	handle(http.MethodGet, "/opt-outs/export", loggedIn(func(v *visit) { v.download("/v1/opt-outs/export") }))
	handle(http.MethodGet, "/{rest...}", loggedIn(func(v *visit) { v.fail(http.StatusNotFound, "There is no such page.") }))
	mux.Handle("GET "+root+"/assets/", http.StripPrefix(root, http.FileServerFS(assets)))

	protected := http.NewCrossOriginProtection().Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"content-security-policy": contentPolicy, "x-content-type-options": "nosniff", "referrer-policy": "same-origin", "cache-control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		protected.ServeHTTP(w, r)
	})
}
