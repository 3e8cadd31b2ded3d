package list

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/volley/volley/sms"
)

// What a workbook starts with, and one in the old format.
const zipMark, oleMark = "PK\x03\x04", "\xD0\xCF\x11\xE0"

// File is a list as somebody has saved it: text or a workbook.
type File struct {
	Content Content
	FileOptions
}

// Content is a file's bytes. An *io.SectionReader is one.
type Content interface {
	io.ReaderAt
	Size() int64
}

// FileOptions say what a file cannot.
type FileOptions struct {
	// Encoding names a text's encoding. The default is UTF-8; a BOM overrides either.
	Encoding string
	// Sheet names a workbook's sheet, and PhoneColumn the header of the numbers, where that is not clear.
	Sheet, PhoneColumn string
	// Numbers recognises the column of numbers when no header names it.
	Numbers *sms.Parser

	exactDates bool
}

// Size returns what a file unpacks to, as far as it says.
func Size(content Content) int64 {
	size := content.Size()
	if !isWorkbook(content) {
		return size
	}
	if archive, err := zip.NewReader(content, size); err == nil {
		for _, part := range archive.File {
			size += int64(min(part.UncompressedSize64, maxUnpacked))
		}
	}
	return size
}

func isWorkbook(content Content) bool {
	var start [len(zipMark)]byte
	_, _ = content.ReadAt(start[:], 0) // a shorter file is none
	return string(start[:]) == zipMark
}

// table is a file that has been opened.
type table struct {
	layout
	next  records
	close func()
}

func (f File) open() (table, error) {
	if isWorkbook(f.Content) {
		return openWorkbook(f.Content, f.FileOptions)
	}
	return openText(io.NewSectionReader(f.Content, 0, f.Content.Size()), f.FileOptions)
}

// Columns are a file's.
type Columns struct {
	Names []string `json:"names" doc:"The headers. A file without them has its columns' places, from 1."`
	Phone string   `json:"phone" doc:"The one with the numbers. Empty when that is not clear."`
}

// Columns reads as far as it needs to tell them.
func (f File) Columns() (Columns, error) {
	t, err := f.open()
	if err == nil {
		defer t.close()
	} else if t.doubt == nil || t.width == 0 {
		return Columns{}, err
	}
	c := Columns{Names: slices.Clone(t.header)}
	for place := len(c.Names); place < t.width; place++ {
		c.Names = append(c.Names, strconv.Itoa(place+1))
	}
	if t.doubt == nil && t.phone < len(c.Names) {
		c.Phone = c.Names[t.phone]
	}
	return c, nil
}

// Rows is the file's [Reader].
func (f File) Rows(variables []string) Rows {
	return f.read(func(l layout) ([]int, []string, error) {
		columns, err := l.columnsOf(variables)
		return columns, nil, err
	})
}

// Whole reads every column that has a header. A workbook's dates read as 2030-01-31, however they are shown.
func (f File) Whole() Rows {
	f.exactDates = true
	return f.read(layout.otherColumns)
}

func (f File) read(choose func(layout) (columns []int, names []string, err error)) Rows {
	return Yielding(func(yield func(Row) bool) error {
		t, err := f.open()
		if err != nil {
			return err
		}
		defer t.close()
		columns, names, err := choose(t.layout)
		values := make([]string, len(columns))
		for err == nil {
			var r record
			if r, err = t.next(); err != nil || r.line < t.firstLine {
				continue
			}
			for i, column := range columns {
				values[i] = unguard(r.cell(column))
			}
			if !yield(Row{Line: r.line, Phone: r.cell(t.phone), Values: values, Names: names, Problem: t.problemOf(r, columns)}) {
				return nil
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
}

var formulaErrors = []string{"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}

func (l layout) problemOf(r record, columns []int) *Problem {
	switch {
	case r.hidden:
		return &Problem{ReasonHiddenRow, "the row is hidden or filtered out in the workbook: show it to include it"}
	case r.overfull && (len(columns) > 0 || l.width == 1 && len(r.cells) > 1): // extra cells shift the values, or hide a second number
		return &Problem{ReasonMalformedRow, fmt.Sprintf("%d cells where %d are expected: put a cell that holds %q in quotes", r.width, l.width, l.separator)}
	}
	for _, column := range columns {
		if cell := r.cell(column); cell != "" && cell[0] == '#' && slices.Contains(formulaErrors, cell) {
			return &Problem{ReasonMissingVariable, fmt.Sprintf("the column %s holds a formula's error, %s", l.header[column], cell)}
		}
	}
	return nil
}

// holdsNumber also knows a number that a spreadsheet has spoiled.
func holdsNumber(numbers *sms.Parser, cell string) bool {
	_, err := numbers.Parse(cell)
	return err == nil || errors.Is(err, sms.ErrCutNumber)
}
