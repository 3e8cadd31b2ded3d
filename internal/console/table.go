package console

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/volley/volley/internal/httpapi"
)

const pageSize = 25

type table struct {
	Columns []cell
	Rows    [][]cell
	// Empty is said in place of no rows.
	Empty       string
	First, Next string
}

// cell is a text with a look, or a badge, a bar or some buttons.
type cell struct {
	Text, Link, Look string
	// Badge is a state's or a reason's code.
	Badge, Tone string
	Lights      []light
	Bar         *bar
	Buttons     []button
}

// light is the state of something with a name.
type light struct{ Name, State string }

// Tone returns its colour.
func (l light) Tone() string { return tones[l.State] }

func text(value string) cell        { return cell{Text: value} }
func prose(value string) cell       { return cell{Text: value, Look: "prose"} }
func code(value string) cell        { return cell{Text: value, Look: "code"} }
func link(value, path string) cell  { return cell{Text: value, Link: root + path} }
func buttons(some ...button) cell   { return cell{Buttons: some, Look: "actions"} }
func joined(values []string) cell   { return prose(strings.Join(values, ", ")) }
func badge(state string) cell       { return cell{Badge: state, Tone: tones[state]} }
func money(amount float64) cell     { return cell{Text: decimal(amount), Look: "number"} }
func count[T int | int64](n T) cell { return cell{Text: grouped(float64(n)), Look: "number"} }

var printer = message.NewPrinter(language.English)

func grouped(n float64) string { return printer.Sprintf("%.0f", n) }

// decimal keeps the digits that matter in a small amount.
func decimal(n float64) string {
	if n >= 100 {
		return grouped(n)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(n, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

var tones = func() map[string]string {
	all := map[string]string{}
	for tone, states := range map[string]string{
		"good": "sent delivered finished ready done applied ran active closed up primary accepted valid",
		"busy": "running sending scheduled",
		"warn": "paused unknown held half-open backup template missed fallback approval throttled temporary opt_out shadow",
		"bad":  "failed dead undelivered down open firing rejected revoked account_fault",
	} {
		for state := range strings.FieldsSeq(states) {
			all[state] = tone
		}
	}
	return all
}()

func (v *visit) moment(t *time.Time) cell {
	if t == nil {
		return cell{}
	}
	return cell{Text: t.In(v.zone).Format(time.DateTime), Look: "time"}
}

// tableOf takes its columns' titles between bars.
func tableOf[T any](items []T, columns, empty string, row func(T) []cell) *table {
	t := &table{Empty: empty}
	for _, item := range items {
		t.Rows = append(t.Rows, row(item))
	}
	for i, title := range strings.Split(columns, "|") {
		if t.Columns = append(t.Columns, cell{Text: title}); len(items) > 0 && t.Rows[0][i].Look == "number" {
			t.Columns[i].Look = "number"
		}
	}
	return t
}

// listOf is the table of one page of one of the API's lists.
func listOf[T any](v *visit, path, columns, empty string, row func(T) []cell) *table {
	bare, _, _ := strings.Cut(path, "?")
	cursor := bare[strings.LastIndex(bare, "/")+1:] + "_after" // a page may have two lists
	page := fetch[httpapi.Page[T]](v, with(path, "limit", strconv.Itoa(pageSize), "cursor", v.query(cursor)))
	t := tableOf(page.Items, columns, empty, row)
	if v.query(cursor) != "" {
		t.First = with(v.here(), cursor, "")
	}
	if page.NextCursor != nil {
		t.Next = with(v.here(), cursor, *page.NextCursor)
	}
	return t
}

// tabs are links to the same page with each value of one parameter. The first is its default.
func (v *visit) tabs(name string, labelsAndValues ...string) (tabs []button) {
	for i := 0; i < len(labelsAndValues); i += 2 {
		value := labelsAndValues[i+1]
		tabs = append(tabs, button{Label: labelsAndValues[i], Href: with(v.r.URL.Path, name, value), Current: value == cmp.Or(v.query(name), labelsAndValues[1])})
	}
	return tabs
}

func (v *visit) filter(name, label string) *filter { return &filter{name, label, v.query(name)} }

// facts leaves out those that are empty.
func facts(all ...fact) (shown []fact) {
	for _, f := range all {
		if f.Value.Text != "" || f.Value.Badge != "" {
			shown = append(shown, f)
		}
	}
	return shown
}
