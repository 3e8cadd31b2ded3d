package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rivo/uniseg"

	"github.com/volley/volley/internal/httpapi"
)

// show prints a result: as JSON, or else through human.
func (a *app) show(result any, human func()) error {
	if !a.asJSON {
		human()
		return nil
	}
	encoder := json.NewEncoder(a.out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}

func (a *app) say(format string, args ...any)  { writeLine(a.out, format, args...) }
func (a *app) note(format string, args ...any) { writeLine(a.progress, format, args...) }

func writeLine(to io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(to, format+"\n", args...)
}

// showPage prints a list as a table, and says if there is more.
func showPage[T any](a *app, page httpapi.Page[T], header string, row func(T) []string) error {
	return a.show(page, func() {
		if len(page.Items) == 0 {
			a.note("None.")
			return
		}
		a.table(tableOf(page.Items, header, row))
		if page.NextCursor != nil {
			a.note("There are more; --limit 0 shows all.")
		}
	})
}

// tableOf puts a row for each item under a header of single words.
func tableOf[T any](items []T, header string, row func(T) []string) [][]string {
	rows := [][]string{strings.Fields(header)}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return rows
}

// table lines cells up by their width on screen, which is double for Chinese.
func (a *app) table(rows [][]string) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i := range row {
			row[i] = printable(row[i])
			widths[i] = max(widths[i], uniseg.StringWidth(row[i]))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell + strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)+2))
		}
		a.say("%s", strings.TrimRight(line.String(), " "))
	}
}

// fields prints pairs of name and value, leaving out the empty ones.
func (a *app) fields(pairs ...string) {
	var rows [][]string
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			rows = append(rows, pairs[i:i+2])
		}
	}
	a.table(rows)
}

// printable keeps users' text from steering the terminal.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func moment(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.Local().Format("2006-01-02 15:04:05 MST")
}
