// Package list reads lists of recipients, as JSON or as the files that people
// save, one row at a time and in bounded memory.
package list

import (
	"bufio"
	"errors"
	"io"
	"iter"
	"strings"

	"github.com/volley/volley/internal/couponcode"
	"github.com/volley/volley/internal/fault"
)

const (
	// MaxRows is the most rows in one list.
	MaxRows = 5_000_000
	// maxRowBytes bounds what a parser may hold, whatever it is fed.
	maxRowBytes = 1 << 20
)

// ErrTooManyRows refuses a list that is longer than [MaxRows].
var ErrTooManyRows = fault.TooLarge.New("too_many_rows", "the list has more than %d rows: split it", MaxRows)

// Row is one entry of a list, as it was written.
type Row struct {
	// Line is the line of a file, or the place in a JSON array, from 1.
	Line  int
	Phone string
	// Values has one entry for each variable that was asked for. The next row reuses it.
	Values []string
	// Names go with the values when a list is read whole, and not for some variables.
	Names   []string
	Problem *Problem
	// Code is a coupon's code that the row has from an earlier batch.
	Code couponcode.Code
}

// Problem says why a row has to be left out.
type Problem struct{ Reason, Detail string }

// The reasons that this package gives.
const (
	ReasonMalformedRow    = "malformed_row"
	ReasonMissingVariable = "missing_variable"
	ReasonHiddenRow       = "hidden_row"
)

// Rows yields a list's rows. An error ends them, and refuses the whole list.
type Rows = iter.Seq2[Row, error]

// Reader opens a list for the given variables.
type Reader func(variables []string) Rows

var errRowTooLong = fault.TooLarge.New("row_too_long", "a row or a field is longer than 1 MB; is a quote left open?")

// rationed is a reader that fails unless its consumer finishes a row now and then.
type rationed struct {
	io.Reader
	used int
}

func (r *rationed) Read(buffer []byte) (int, error) {
	if r.used > maxRowBytes {
		return 0, errRowTooLong
	}
	n, err := r.Reader.Read(buffer[:min(len(buffer), 64<<10)])
	r.used += n
	return n, err
}

func (r *rationed) nextRow() { r.used = 0 }

// Yielding adapts a function that returns its error to [Rows].
func Yielding(read func(yield func(Row) bool) error) Rows {
	return func(yield func(Row, error) bool) {
		if err := read(func(row Row) bool { return yield(row, nil) }); err != nil {
			yield(Row{}, err)
		}
	}
}

// One is a list of one row.
func One(phone string, vars map[string]string) Reader {
	return func(variables []string) Rows {
		row := Row{Line: 1, Phone: phone, Values: make([]string, len(variables))}
		for name, value := range vars {
			if i := variableNamed(name, variables, row.Values); i >= 0 {
				row.Values[i] = value
			}
		}
		return func(yield func(Row, error) bool) { yield(row, nil) }
	}
}

// variableNamed returns the place that a value goes to, or -1. Letter case matters
// only between two values that both fit.
func variableNamed(name string, variables, values []string) int {
	for i, variable := range variables {
		if name == variable || values[i] == "" && strings.EqualFold(name, variable) {
			return i
		}
	}
	return -1
}

// Lines reads the first cell of each line as its phone, for lists of things other than
// numbers. Any further cells are its one value. It leaves out empty lines and comments.
func Lines(from io.Reader, encoding string) Rows {
	return Yielding(func(yield func(Row) bool) error {
		text, _, err := decode(from, encoding)
		if err != nil {
			return err
		}
		scanner := bufio.NewScanner(text)
		for line := 1; scanner.Scan(); line++ {
			cell, _, _ := strings.Cut(scanner.Text(), "#")
			rest := ""
			if end := strings.IndexAny(cell, ",;\t"); end >= 0 {
				cell, rest = cell[:end], strings.Trim(cell[end:], ",;\t\" ")
			}
			if cell = strings.Trim(cell, `" `); cell != "" && !yield(Row{Line: line, Phone: cell, Values: []string{rest}}) {
				return nil
			}
		}
		if errors.Is(scanner.Err(), bufio.ErrTooLong) {
			return fault.TooLarge.New("row_too_long", "a line is longer than 64 KB")
		}
		return scanner.Err()
	})
}
