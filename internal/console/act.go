package console

import (
	"cmp"
	"crypto/rand"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/volley/volley/internal/httpapi"
)

// action is a form that makes one call. The names in braces in its paths, and those that it passes on, come from its own address or its fields.
type action struct {
	label, title, call string
	fields             []field
	// passes are put in the body as they are.
	passes []field
	// load, if set, is what is being edited, and within the part of it that has the fields.
	load, within string
	// warning makes it ask first.
	warning string
	// opens is the list in which the answer's id is shown.
	opens string
	// tells are the parts of the answer that are shown, as for a secret or an import.
	tells []field
}

var pathName = regexp.MustCompile(`\{\w+\}`)

func (v *visit) fill(path string) string {
	return pathName.ReplaceAllStringFunc(path, func(name string) string {
		name = strings.Trim(name, "{}")
		return url.QueryEscape(cmp.Or(v.query(name), v.r.PostForm.Get(name)))
	})
}

// target returns an action's call. A space is a plus sign only in its query.
func (v *visit) target(call string) string {
	path, query, _ := strings.Cut(call, "?")
	return with(strings.ReplaceAll(v.fill(path), "+", "%20") + "?" + v.fill(query))
}

// do returns the button of an action, for pairs of name and value.
func (v *visit) do(id string, pairs ...string) button {
	a := actions[id]
	b := button{Label: a.label, Href: with(root+"/do/"+id, append(pairs, "back", v.here())...), Post: a.fields == nil && a.warning == ""}
	if a.warning != "" {
		b.Tone = "danger"
	}
	return b
}

func (v *visit) primary(id string, pairs ...string) button {
	b := v.do(id, pairs...)
	b.Tone = "primary"
	return b
}

func (v *visit) formPage(a action, typed url.Values, trouble string) page {
	f := &form{Href: v.r.URL.RequestURI(), Label: a.label, Tone: "primary", Back: root + "/", Once: cmp.Or(typed.Get("once"), rand.Text())}
	if back := v.query("back"); strings.HasPrefix(back, root+"/") {
		f.Back = back
	}
	var stored object
	if a.warning != "" {
		f.Tone = "danger"
	} else if a.load != "" {
		f.Label = "Save"
	}
	if a.load != "" && typed == nil {
		stored = fetch[object](v, v.target(a.load))
	}
	for _, one := range a.fields {
		one.Value = cmp.Or(typed.Get(one.Name), v.decode(one, stored.get(a.within+one.Name)))
		if typed == nil && one.Value == "" {
			one.Value = v.decode(one, stored.get(a.within+one.Name+"_id"))
		}
		f.Fields, f.Upload = append(f.Fields, one), f.Upload || one.Kind == file
	}
	subject := cmp.Or(v.query("about"), v.query("name"), v.query("phone"), v.query("word"))
	return page{Title: cmp.Or(a.title, a.label), Subject: subject, Trouble: trouble, Blocks: []block{{Note: a.warning, Form: f}}}
}

func (v *visit) action() (action, bool) {
	a, known := actions[v.r.PathValue("action")]
	if !known {
		v.fail(http.StatusNotFound, "There is no such page.")
	}
	return a, known
}

func (v *visit) showForm() {
	if a, known := v.action(); known {
		v.show(anybody, func(v *visit) page { return v.formPage(a, nil, "") })
	}
}

func (v *visit) act() {
	a, known := v.action()
	if !known {
		return
	}
	method, path, _ := strings.Cut(a.call, " ")
	typed, answer, problem := v.submit(a, method, v.target(path))
	switch {
	case problem != nil:
		v.render(problem.Status, "page", v.formPage(a, typed, problem.Detail))
	case a.tells != nil:
		told := block{Buttons: []button{{Label: "Continue", Href: v.formPage(a, typed, "").Blocks[0].Form.Back, Tone: "primary"}}, Note: a.tells[0].Hint}
		for _, f := range a.tells {
			told.Facts = append(told.Facts, facts(fact{f.Label, code(v.decode(f, answer.get(f.Name)))})...)
		}
		v.render(http.StatusOK, "page", page{Title: cmp.Or(a.title, a.label), Notice: "Done.", Blocks: []block{told}})
	case a.opens != "":
		v.goTo(pathTo(root+a.opens, answer.text("id")))
	default:
		v.goTo(with(v.query("back"), "done", "1"))
	}
}

func (v *visit) submit(a action, method, path string) (url.Values, object, *httpapi.Problem) {
	if v.isUpload() {
		return forward[object](v, a.fields, path, true)
	}
	typed := v.r.PostForm
	for _, f := range a.passes {
		typed.Set(f.Name, v.query(f.Name))
	}
	body, err := v.bodyOf(a, typed, a.load != "")
	if err != nil {
		return typed, nil, &httpapi.Problem{Status: http.StatusUnprocessableEntity, Detail: err.Error()}
	}
	request := v.request(method, path, body)
	request.Header.Set("idempotency-key", cmp.Or(typed.Get("once"), rand.Text()))
	answer, problem := call[object](v, request)
	return typed, answer, problem
}

// forward streams an upload on to the API, with those of some fields that are not empty. Its first two parts are the
// form's token and its idempotency key. Without sameKey, each press of the button is a request of its own.
func forward[T any](v *visit, fields []field, path string, sameKey bool) (typed url.Values, answer T, problem *httpapi.Problem) {
	typed = url.Values{}
	parts, err := v.r.MultipartReader()
	for i := 0; i < 2 && err == nil; i++ {
		var part *multipart.Part
		if part, err = parts.NextPart(); err == nil {
			typed.Set(part.FormName(), readField(part))
		}
	}
	if err != nil || !v.isOwnForm(typed.Get("token")) {
		return typed, answer, &httpapi.Problem{Status: http.StatusForbidden, Detail: staleForm}
	}
	body, pipe := io.Pipe()
	form, copied := multipart.NewWriter(pipe), make(chan struct{})
	request := v.request(http.MethodPost, path, body)
	request.Header.Set("content-type", form.FormDataContentType())
	if request.Header.Set("idempotency-key", rand.Text()); sameKey {
		request.Header.Set("idempotency-key", typed.Get("once"))
	}
	go func() {
		defer close(copied)
		pipe.CloseWithError(v.copyParts(parts, form, fields, typed))
	}()
	answer, problem = call[T](v, request)
	_ = body.Close() // ends the copy, if the API has refused early
	<-copied
	return typed, answer, problem
}

func readField(part io.Reader) string {
	value, _ := io.ReadAll(io.LimitReader(part, 128<<10)) // the next part reports a failure, and the API a text that is too long
	return strings.ReplaceAll(string(value), "\r\n", "\n")
}

func (v *visit) copyParts(from *multipart.Reader, to *multipart.Writer, fields []field, typed url.Values) error {
	for {
		part, err := from.NextPart()
		if err == io.EOF { //nolint:errorlint // a form that is cut off wraps it
			return to.Close()
		} else if err != nil {
			return err
		}
		i := slices.IndexFunc(fields, func(f field) bool { return f.Name == part.FormName() })
		switch {
		case i < 0:
		case fields[i].Kind == file && part.FileName() != "":
			var w io.Writer
			if w, err = to.CreateFormFile(part.FormName(), "list"); err == nil {
				_, err = io.Copy(w, part)
			}
		case fields[i].Kind != file:
			value := readField(part)
			typed.Set(part.FormName(), value)
			if t, notTime := time.ParseInLocation(localTime, value, v.zone); fields[i].Kind == moment && notTime == nil {
				value = t.Format(time.RFC3339)
			}
			if value != "" {
				err = to.WriteField(part.FormName(), value)
			}
		}
		if err != nil {
			return err
		}
	}
}
