package list

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/volley/volley/internal/fault"
)

// openWorkbook opens the sheet that is named, or else the only visible one with phone numbers.
func openWorkbook(content Content, options FileOptions) (t table, err error) {
	dir, err := os.MkdirTemp("", "volley-workbook-")
	if err != nil {
		return t, err
	}
	w := &workbook{dir: dir}
	defer func() {
		if err != nil {
			w.close()
		}
	}()
	path, err := repack(content, dir)
	if err != nil {
		return t, err
	}
	w.file, err = excelize.OpenFile(path, excelize.Options{
		TmpDir: dir, UnzipSizeLimit: maxUnpacked, UnzipXMLSizeLimit: heldSheetBytes,
		// The built-in date formats follow the reader's country, so the file does not say how they looked.
		ShortDatePattern: "yyyy-mm-dd", CultureInfo: excelize.CultureNameZhCN,
	})
	if err != nil {
		return t, damaged(err)
	}
	w.adjustFormats(options)

	sheet, l, err := w.chooseSheet(options)
	if err != nil {
		return table{layout: l}, err
	}
	next, err := w.records(sheet)
	return table{layout: l, next: next, close: w.close}, err
}

type workbook struct {
	dir  string
	file *excelize.File
	open []*excelize.Rows
}

func (w *workbook) close() {
	for _, rows := range w.open {
		_ = rows.Close()
	}
	if w.file != nil {
		_ = w.file.Close()
	}
	_ = os.RemoveAll(w.dir)
}

// Built-in formats, by their numbers.
const noFormat, dateFormat, dateTimeFormat = -1, 14, 22

var (
	roundingCode = regexp.MustCompile(`(?i)^general$|0e\+0`)
	literalsOf   = regexp.MustCompile(`"[^"]*"|\[[^\]]*\]|\\.`)
)

// adjustFormats takes away the formats that would show a long number as 8.6138E+12. Others stay, so that
// a price or a date reads as it does on screen, unless the dates are wanted as data.
func (w *workbook) adjustFormats(options FileOptions) {
	styles := w.file.Styles
	if styles == nil || styles.CellXfs == nil {
		return
	}
	instead := map[int]int{0: noFormat, 11: noFormat, 48: noFormat, 49: noFormat} // General, the two scientific ones, and Text
	if options.exactDates {
		for _, id := range []int{15, 16, 17, 27, 28, 29, 30, 31, 36, 50, 51, 52, 53, 54, 57, 58} {
			instead[id] = dateFormat
		}
	}
	if styles.NumFmts != nil {
		for _, format := range styles.NumFmts.NumFmt {
			if !roundingCode.MatchString(format.FormatCode) { // excelize drops what stands beside General
				format.FormatCode = strings.ReplaceAll(format.FormatCode, "General", "0.##########")
			}
			switch code := strings.ToLower(literalsOf.ReplaceAllString(format.FormatCode, "")); {
			case roundingCode.MatchString(format.FormatCode):
				instead[format.NumFmtID] = noFormat
			case !options.exactDates || !strings.ContainsAny(code, "yd"):
				delete(instead, format.NumFmtID)
			case strings.Contains(code, "h"):
				instead[format.NumFmtID] = dateTimeFormat
			default:
				instead[format.NumFmtID] = dateFormat
			}
		}
	}
	for i, style := range styles.CellXfs.Xf {
		if other, found := instead[*cmp.Or(style.NumFmtID, new(0))]; found {
			styles.CellXfs.Xf[i].NumFmtID = &other
		}
	}
}

func (w *workbook) chooseSheet(options FileOptions) (string, layout, error) {
	var names, withNumbers []string
	layouts := map[string]layout{}
	for _, name := range w.file.GetSheetList() {
		visible, _ := w.file.GetSheetVisible(name)
		if named := strings.EqualFold(strings.TrimSpace(name), strings.TrimSpace(options.Sheet)); !named && (options.Sheet != "" || !visible) {
			continue
		}
		next, err := w.records(name)
		if errors.As(err, new(*os.PathError)) && !errors.Is(err, os.ErrNotExist) {
			return "", layout{}, err
		} else if err != nil { // a chart
			continue
		}
		sample := readSample(next, options)
		if len(sample) > 0 || options.Sheet != "" {
			names, layouts[name] = append(names, name), layoutOf(sample, options.PhoneColumn)
		}
		if slices.ContainsFunc(sample, func(r sampled) bool { return len(r.numbers) > 0 }) {
			withNumbers = append(withNumbers, name)
		}
	}
	switch {
	case len(withNumbers) > 1:
		return "", layout{}, fault.Invalid.New("sheet_unclear",
			"more than one sheet holds phone numbers: name one with --sheet (in the API, the field sheet); they are %s", strings.Join(withNumbers, ", "))
	case len(names) == 0 && options.Sheet != "":
		return "", layout{}, fault.Invalid.New("sheet_unclear", "no sheet is named %.50q; there are %s", options.Sheet, strings.Join(w.file.GetSheetList(), ", "))
	case len(names) == 0:
		return "", layout{}, errNoRows
	}
	name := append(withNumbers, names...)[0]
	return name, layouts[name], layouts[name].doubt
}

func (w *workbook) records(sheet string) (records, error) {
	rows, err := w.file.Rows(sheet)
	if err != nil {
		return nil, fmt.Errorf("open a sheet: %w", err)
	}
	w.open = append(w.open, rows)
	line := 0
	return func() (record, error) {
		for rows.Next() {
			line++
			hidden := rows.GetRowOpts().Hidden
			cells, err := rows.Columns()
			if err != nil {
				return record{}, damaged(err)
			}
			if r := newRecord(line, cells); len(r.cells) > 0 {
				r.hidden = hidden
				return r, nil
			}
		}
		if err := rows.Error(); err != nil {
			return record{}, damaged(err)
		}
		return record{}, io.EOF
	}, nil
}
