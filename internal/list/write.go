package list

import (
	"encoding/csv"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Outcomes are the columns that an export adds to a list's own.
var Outcomes = []string{"line", "state", "reason", "detail", "text", "parts", "attempts", "channel", "carrier_ids", "updated_at", "id"}

const outcomePrefix = "message_"

// OutcomeHeader returns the header of one of those, which gives way to a variable of the same name.
func OutcomeHeader(outcome string, variables []string) string {
	if len(columnsNamed(variables, Fold(outcome))) > 0 {
		return outcomePrefix + outcome
	}
	return outcome
}

// Writer writes CSV that a spreadsheet shows as it is, and that [File] reads back.
type Writer struct{ csv *csv.Writer }

// NewWriter starts a file. Without the BOM, Excel would not take it for UTF-8.
func NewWriter(to io.Writer, separator rune) (*Writer, error) {
	w := &Writer{csv.NewWriter(to)}
	w.csv.Comma, w.csv.UseCRLF = separator, true
	_, err := io.WriteString(to, "\uFEFF")
	return w, err
}

// Write writes a row, and may change cells.
func (w *Writer) Write(cells []string) error {
	for i, cell := range cells {
		if needsGuard(cell) {
			cells[i] = "'" + cell
		}
	}
	return w.csv.Write(cells)
}

// Flush ends the file.
func (w *Writer) Flush() error {
	w.csv.Flush()
	return w.csv.Error()
}

// spoiledNumber matches digits that a spreadsheet would shorten or round.
var spoiledNumber = regexp.MustCompile(`^(0\d+|\d{12,}|\d+[eE]\d+)$`)

// needsGuard reports whether a spreadsheet would run a cell or change it, without an apostrophe before
// it. A cell that only looks guarded gets one too, so that reading it back takes off no more than that.
func needsGuard(cell string) bool {
	cell = strings.TrimLeft(cell, "' \t\r\n")
	switch {
	case cell == "":
		return false
	case cell[0] >= '0' && cell[0] <= '9':
		return (cell[0] == '0' || len(cell) >= 12 || strings.ContainsAny(cell, "eE")) && spoiledNumber.MatchString(cell)
	}
	first, _ := utf8.DecodeRuneInString(cell)
	return strings.ContainsRune("=+-@＝＋－＠", first)
}

func unguard(cell string) string {
	if strings.HasPrefix(cell, "'") && needsGuard(cell) {
		return cell[1:]
	}
	return cell
}
