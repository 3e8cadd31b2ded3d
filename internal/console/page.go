package console

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"html/template"
	"net/http"
	"strings"
)

// page is what the templates show. Its labels and titles are English, and are translated there.
type page struct {
	Title, Subject, Lead string
	// Trouble and Notice are shown above it.
	Trouble, Notice string
	Buttons         []button
	Blocks          []block
	// Live is where to fetch it again from, while it changes by itself.
	Live string
}

// block is a card, with whichever of its parts are set.
type block struct {
	Title, Subject, Note string
	Half                 bool
	Buttons              []button
	Tabs                 []button
	Filter               *filter
	Tiles                []tile
	Bar                  *bar
	Facts                []fact
	Chart                *chart
	Table                *table
	Form                 *form
	Composer             *composition
	// Code is shown as it is, and Choices are texts to pick from.
	Code    string
	Choices []string
	Calls   []apiCall
}

// button is a link, or with Post a form of its own.
type button struct {
	Label, Href, Tone string
	Post, Current     bool
}

type filter struct{ Name, Label, Value string }

type tile struct{ Label, Value, Tone string }

type fact struct {
	Label string
	Value cell
}

//go:embed templates/*.html
var templateFiles embed.FS

//go:embed zh.json
var chineseFile []byte

var dictionaries = func() map[string]map[string]string {
	var chinese map[string]string
	if err := json.Unmarshal(chineseFile, &chinese); err != nil {
		panic(err)
	}
	return map[string]map[string]string{"en": nil, "zh": chinese}
}()

func translate(language, text string) string { return cmp.Or(dictionaries[language][text], text) }

// buttonOn is a button with the page that it stands on.
type buttonOn struct {
	button
	On *frame
}

type tableOn struct {
	*table
	On *frame
}

type blockOn struct {
	block
	On *frame
}

var templateSets = func() map[string]*template.Template {
	sets := map[string]*template.Template{}
	for language := range dictionaries {
		sets[language] = template.Must(template.New("").Funcs(template.FuncMap{
			"t":        func(text string) string { return translate(language, text) },
			"word":     func(code string) string { return strings.ReplaceAll(translate(language, code), "_", " ") },
			"buttonOn": func(on *frame, b button) buttonOn { return buttonOn{b, on} },
			"tableOn":  func(on *frame, t *table) tableOn { return tableOn{t, on} },
			"blockOn":  func(on *frame, b block) blockOn { return blockOn{b, on} },
		}).ParseFS(templateFiles, "templates/*.html"))
	}
	return sets
}()

// frame is a page with what stands around every one.
type frame struct {
	page
	Language, Theme, Zone, Token string
	Operator, Merchant           string
	Menu                         []menuView
	Switches                     []button
	AllMerchants                 button
}

type menuView struct {
	Label string
	Links []button
}

func (v *visit) chooser(label, name, value, back string) button {
	return button{Label: label, Post: true, Href: with(root+"/choose", "name", name, "value", value, "back", back)}
}

// here is the page's own address, without what only its last visit needed.
func (v *visit) here() string {
	if v.r.Method != http.MethodGet {
		return cmp.Or(v.query("back"), root+"/")
	}
	return with(v.r.URL.RequestURI(), "done", "", "seen", "", "token", "")
}

func (v *visit) frameOf(p page) *frame {
	f := &frame{page: p, Language: v.language, Theme: v.cookie("theme"), Zone: v.zone.String(), Token: v.formToken(), Operator: v.me.Operator}
	if v.me.Merchant != nil {
		f.Merchant, f.AllMerchants = v.me.Merchant.Name, v.chooser("Show all merchants", "merchant", "", v.here())
	}
	f.Switches = []button{v.chooser("中文", "language", "zh", v.here()), v.chooser("Light", "theme", "light", v.here()), v.chooser("Dark", "theme", "dark", v.here())}
	if f.Switches[1].Tone, f.Switches[2].Tone = "when-dark", "when-light"; v.language == "zh" {
		f.Switches[0] = v.chooser("English", "language", "en", v.here())
	}
	for _, group := range menu() {
		view := menuView{Label: group.label}
		for _, e := range group.entries {
			if path := v.r.URL.Path; e.label != "" && (e.needs != anOperator || v.operator()) {
				view.Links = append(view.Links, button{Label: e.label, Href: root + e.path, Current: path == root+e.path || strings.HasPrefix(path, root+e.path+"/")})
			}
		}
		f.Menu = append(f.Menu, view)
	}
	return f
}

func (v *visit) render(status int, layout string, p page) {
	if v.r.Header.Get("volley-part") != "" {
		layout = "part"
	} else if v.me.Operator == "" && v.me.Merchant == nil {
		layout = "login"
	}
	var html bytes.Buffer
	if err := templateSets[v.language].ExecuteTemplate(&html, layout, v.frameOf(p)); err != nil {
		v.Logger.ErrorContext(v.r.Context(), "cannot render a page", "error", err)
		status = http.StatusInternalServerError
	}
	v.w.Header().Set("content-type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = html.WriteTo(v.w) // the visitor may have left
}

func (v *visit) fail(status int, why string) {
	v.render(status, "page", page{Title: "That did not work", Trouble: why})
}

func (v *visit) failInside(err error) {
	v.Logger.ErrorContext(v.r.Context(), "the console failed", "error", err)
	v.fail(http.StatusServiceUnavailable, "The database did not answer. Try again in a moment.")
}

// show builds a page, unless the visitor has to choose a merchant first, or may not see it.
func (v *visit) show(needs who, build func(*visit) page) {
	if needs == aMerchant && v.me.Merchant == nil {
		build = merchantChooser
	} else if needs == anOperator && !v.operator() {
		v.fail(http.StatusForbidden, "This page is for operators.")
		return
	}
	p := build(v)
	if v.problem != nil {
		v.fail(v.problem.Status, v.problem.Detail)
		return
	}
	if v.query("done") != "" {
		p.Notice = "Done."
	}
	v.render(http.StatusOK, "page", p)
}
