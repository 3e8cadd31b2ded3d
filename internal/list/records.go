package list

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"strings"

	"github.com/volley/volley/internal/fault"
)

// record is a row of a file that is not empty.
type record struct {
	line int
	// cells are trimmed of space, and of the empty ones at the end, which width counts.
	cells []string
	width int
	// overfull is for a line of text with more cells than its header, and hidden for a workbook's row.
	overfull, hidden bool
}

// records returns the next record, and io.EOF at the end.
type records func() (record, error)

func newRecord(line int, cells []string) record {
	r := record{line: line, width: len(cells)}
	for i := range cells {
		if cells[i] = strings.TrimSpace(cells[i]); cells[i] != "" {
			r.cells = cells[:i+1]
		}
	}
	return r
}

func (r record) cell(column int) string {
	if column < len(r.cells) {
		return r.cells[column]
	}
	return ""
}

// recordReader reads CSV strictly, since a lenient reader lets a stray quote
// swallow the rows below it. A line that is not CSV by itself, as with a
// nickname in quotes, is taken as it was typed.
type recordReader struct {
	csv    *csv.Reader
	source rationed
	// unread is the text from the start of the next record.
	unread bytes.Buffer
}

func newRecordReader(text io.Reader, separator rune) *recordReader {
	r := &recordReader{source: rationed{Reader: text}}
	r.csv = csv.NewReader(io.TeeReader(&r.source, &r.unread))
	r.csv.Comma, r.csv.FieldsPerRecord, r.csv.TrimLeadingSpace = separator, -1, separator != '\t'
	return r
}

func (r *recordReader) next() (rec record, err error) {
	for len(rec.cells) == 0 {
		start := r.csv.InputOffset()
		cells, err := r.csv.Read()
		typed := r.unread.Next(int(r.csv.InputOffset() - start))
		r.source.nextRow()

		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			if typed = bytes.Trim(typed, "\r\n"); bytes.ContainsRune(typed, '\n') {
				return rec, unclosedQuote(bad.StartLine)
			}
			rec.line, cells = bad.StartLine, strings.Split(string(typed), string(r.csv.Comma))
		} else if err != nil {
			return rec, err
		} else {
			rec.line, _ = r.csv.FieldPos(0)
		}

		rec = newRecord(rec.line, cells)
	}
	return rec, nil
}

func unclosedQuote(line int) error {
	return fault.Invalid.New("invalid_csv", "a quote on line %d is not closed, and takes in the rows below it", line)
}
