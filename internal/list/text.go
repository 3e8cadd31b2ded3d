package list

import (
	"bufio"
	"bytes"
	"errors"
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

// openText opens CSV, with commas, semicolons, tabs or bars, or plain text with a number on each line.
func openText(from io.Reader, options FileOptions) (table, error) {
	text, sample, err := decode(from, options.Encoding)
	if err != nil {
		return table{}, err
	}
	l, err := findLayout(sample, options)
	reader := newRecordReader(text, l.separator)
	reader.csv.ReuseRecord = true
	return table{layout: l, close: func() {}, next: func() (record, error) {
		r, err := reader.next()
		if err != nil || r.line < l.firstLine {
			return r, err
		}
		r.overfull = len(r.cells) > l.width || r.width > l.usualWidth && len(r.cells) == l.width
		return r, l.check(r, options.Numbers)
	}}, err
}

// decode returns the file as UTF-8, and the whole lines at its start.
func decode(from io.Reader, encodingName string) (text io.Reader, sample []byte, err error) {
	raw := bufio.NewReader(from)
	if start, _ := raw.Peek(len(zipMark)); string(start) == zipMark {
		return nil, nil, fault.Invalid.New("unsupported_file", "this list has to be text: save it as CSV UTF-8")
	} else if string(start) == oleMark {
		return nil, nil, fault.Invalid.New("unsupported_file", "the file is an .xls workbook, or has a password: save it as .xlsx without one, or as CSV UTF-8")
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

func (l layout) check(r record, numbers *sms.Parser) error {
	for _, cell := range r.cells {
		if err := checkDecoded(cell, r.line); err != nil {
			return err
		}
		// Two stray quotes make well-formed CSV of the rows between them.
		_, below, _ := strings.Cut(cell, "\n")
		for text := range strings.Lines(below) {
			swallowed := record{cells: strings.Split(text, string(l.separator))}
			if holdsNumber(numbers, swallowed.cell(l.phone)) && len(swallowed.cells) >= min(l.width, 2) {
				return unclosedQuote(r.line)
			}
		}
	}
	return nil
}
