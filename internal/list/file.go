package list

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/sms"
)

// sampleBytes is how much of a file's start is searched for its header.
const sampleBytes = 64 << 10

// FileOptions say what a file cannot.
type FileOptions struct {
	// Encoding names the text's encoding. The default is UTF-8; a BOM overrides either.
	Encoding string
	// PhoneColumn names the header of the numbers, where that is not clear.
	PhoneColumn string
	// Numbers recognises the column of numbers when no header names it.
	Numbers *sms.Parser
}

// File reads CSV, with commas, semicolons, tabs or bars, or plain text with a
// number on each line.
func File(from io.Reader, options FileOptions) Reader {
	return func(variables []string) Rows {
		return yielding(func(yield func(Row) bool) error {
			text, sample, err := decode(from, options.Encoding)
			if err != nil {
				return err
			}
			layout, err := findLayout(sample, options)
			if err != nil {
				return err
			}
			columns, err := layout.columnsOf(variables)
			if err != nil {
				return err
			}
			return (&table{layout: layout, columns: columns, numbers: options.Numbers}).read(text, yield)
		})
	}
}

// decode returns the file as UTF-8, and the whole lines at its start.
func decode(from io.Reader, encodingName string) (text io.Reader, sample []byte, err error) {
	raw := bufio.NewReader(from)
	if start, _ := raw.Peek(4); string(start) == "PK\x03\x04" || string(start) == "\xD0\xCF\x11\xE0" {
		return nil, nil, fault.Invalid.New("unsupported_file", "the file is a workbook or an archive: save it as CSV UTF-8")
	}
	encoding := unicode.UTF8
	if encodingName != "" {
		if encoding, err = htmlindex.Get(encodingName); err != nil {
			return nil, nil, fault.Invalid.New("invalid_encoding", "unknown encoding %q: use a name such as gb18030 or windows-1252", encodingName)
		}
	}
	decoded := bufio.NewReaderSize(transform.NewReader(raw, unicode.BOMOverride(encoding.NewDecoder())), sampleBytes)
	sample, err = decoded.Peek(sampleBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	text = decoded
	if !bytes.Contains(sample, []byte("\n")) { // Excel's "CSV (Macintosh)" ends lines with CR
		toNewline := runes.Map(func(r rune) rune {
			if r == '\r' {
				return '\n'
			}
			return r
		})
		text, sample = transform.NewReader(decoded, toNewline), toNewline.Bytes(sample)
	}
	if err == nil {
		if sample = sample[:bytes.LastIndexByte(sample, '\n')+1]; len(sample) == 0 {
			return nil, nil, fault.TooLarge.New("row_too_long", "the file's first line is longer than 64 KB")
		}
	}
	for i, line := range bytes.Split(sample, []byte("\n")) {
		if err := checkDecoded(string(line), i+1); err != nil {
			return nil, nil, err
		}
	}
	return text, sample, nil
}

// checkDecoded refuses what a decoder makes of bytes in another encoding.
func checkDecoded(text string, line int) error {
	if strings.ContainsRune(text, utf8.RuneError) || strings.ContainsRune(text, 0) {
		return fault.Invalid.New("invalid_encoding", "line %d is not readable in the file's encoding, which is UTF-8 unless named: "+
			"save it as CSV UTF-8, or name its encoding, as in --encoding gb18030 (in the API, the field encoding)", line)
	}
	return nil
}

// table reads the rows under a header.
type table struct {
	layout
	columns []int
	numbers *sms.Parser
}

func (t *table) read(text io.Reader, yield func(Row) bool) error {
	reader := newRecordReader(text, t.separator)
	reader.csv.ReuseRecord = true
	values := make([]string, len(t.columns))
	for {
		r, err := reader.next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case r.line < t.firstLine:
			continue
		}
		if err := t.check(r); err != nil {
			return err
		}
		row := Row{Line: r.line, Phone: r.cell(t.phone), Values: values}
		for i, column := range t.columns {
			values[i] = r.cell(column)
		}
		// Extra cells shift the values, or hide a second number.
		shifted := len(t.columns) > 0 && (len(r.cells) > t.width || r.width > t.usualWidth && len(r.cells) == t.width)
		if shifted || t.width == 1 && len(r.cells) > 1 {
			row.Problem = fmt.Sprintf("%d cells where %d are expected: put a cell that holds %q in quotes", r.width, t.width, t.separator)
		}
		if !yield(row) {
			return nil
		}
	}
}

func (t *table) check(r record) error {
	for _, cell := range r.cells {
		if err := checkDecoded(cell, r.line); err != nil {
			return err
		}
		// Two stray quotes make well-formed CSV of the rows between them.
		_, below, _ := strings.Cut(cell, "\n")
		for text := range strings.Lines(below) {
			swallowed := record{cells: strings.Split(text, string(t.separator))}
			if holdsNumber(t.numbers, swallowed.cell(t.phone)) && len(swallowed.cells) >= min(t.width, 2) {
				return unclosedQuote(r.line)
			}
		}
	}
	return nil
}

// holdsNumber also knows a number that a spreadsheet has spoiled.
func holdsNumber(numbers *sms.Parser, cell string) bool {
	_, err := numbers.Parse(cell)
	return err == nil || errors.Is(err, sms.ErrCutNumber)
}
