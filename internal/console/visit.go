package console

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"time"

	"golang.org/x/text/language"

	"github.com/volley/volley/internal/httpapi"
)

// visit is one request to the console.
type visit struct {
	*Config
	w http.ResponseWriter
	r *http.Request

	language string
	zone     *time.Location
	// These are set once the visitor is known.
	token string
	login *httpapi.Login
	me    httpapi.Me
	// problem is the first that the API has answered. It takes the page's place.
	problem *httpapi.Problem
}

var languages = language.NewMatcher([]language.Tag{language.English, language.SimplifiedChinese, language.TraditionalChinese})

func newVisit(config *Config, w http.ResponseWriter, r *http.Request) *visit {
	v := &visit{Config: config, w: w, r: r, language: "en", zone: time.UTC}
	accepted := cmp.Or(v.cookie("language"), r.Header.Get("accept-language"))
	if _, index := language.MatchStrings(languages, accepted[:min(len(accepted), 200)]); index > 0 {
		v.language = "zh"
	}
	if zone, err := time.LoadLocation(v.cookie("zone")); err == nil {
		v.zone = zone
	}
	patience := 2 * time.Minute
	if v.isUpload() {
		patience = time.Hour
	} else {
		r.Body = http.MaxBytesReader(w, r.Body, 1<<20)
	}
	if r.Method == http.MethodPost {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(patience)) // our own server supports it
	}
	return v
}

func (v *visit) isUpload() bool {
	return v.cookie("session") != "" && strings.HasPrefix(v.r.Header.Get("content-type"), "multipart/")
}

func (v *visit) query(name string) string { return v.r.URL.Query().Get(name) }

func (v *visit) operator() bool { return v.me.Operator != "" }

// pathTo joins names to a path, each as one segment whatever it holds.
func pathTo(path string, names ...string) string {
	segments := []string{path}
	for _, name := range names {
		segments = append(segments, url.PathEscape(name))
	}
	return strings.Join(segments, "/")
}

// with adds pairs of name and value to a path's query, but for the empty ones.
func with(path string, pairs ...string) string {
	path, rest, _ := strings.Cut(path, "?")
	query, _ := url.ParseQuery(rest)
	for i := 0; i < len(pairs); i += 2 {
		if query.Del(pairs[i]); pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}

// request returns a call to the API as the visitor would make it.
func (v *visit) request(method, path string, body io.Reader) *http.Request {
	ctx := v.r.Context()
	if v.login != nil {
		ctx = httpapi.WithLogin(ctx, *v.login)
	}
	request := httptest.NewRequestWithContext(ctx, method, path, body)
	request.RemoteAddr, request.Header["X-Forwarded-For"] = v.r.RemoteAddr, v.r.Header["X-Forwarded-For"]
	request.Header.Set("accept-language", v.language)
	request.Header.Set("content-type", "application/json")
	return request
}

func call[T any](v *visit, request *http.Request) (answer T, problem *httpapi.Problem) {
	recorder := httptest.NewRecorder()
	v.API.ServeHTTP(recorder, request)
	if recorder.Code/100 == 2 && json.Unmarshal(recorder.Body.Bytes(), &answer) == nil {
		return answer, nil
	}
	problem = &httpapi.Problem{Status: http.StatusNotFound, Detail: "There is no such page."}
	_ = json.Unmarshal(recorder.Body.Bytes(), problem) // a redirect is for a name such as ..
	return answer, problem
}

// fetch reads for a page. After a failure it returns nothing, and the page is not shown.
func fetch[T any](v *visit, path string) (answer T) {
	if v.problem == nil {
		answer, v.problem = call[T](v, v.request(http.MethodGet, path, nil))
	}
	return answer
}

func (v *visit) download(path string) {
	v.API.ServeHTTP(v.w, v.request(http.MethodGet, with(path, "state", v.query("state")), nil))
}
