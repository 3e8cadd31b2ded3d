package list

import (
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
	w.showEveryDigit()

	sheet, l, err := w.chooseSheet(options)
	if err != nil {
		return t, err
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

var roundingFormat = regexp.MustCompile(`(?i)general|0e\+0`)

// showEveryDigit takes away the formats that would show a long number as 8.6138E+12. Others
// stay, so that a price or a date reads as it does on screen.
func (w *workbook) showEveryDigit() {
	styles := w.file.Styles
	if styles == nil || styles.CellXfs == nil {
		return
	}
	rounding := []int{0, 11, 48, 49} // General, the two scientific ones, and Text
	if styles.NumFmts != nil {
		for _, format := range styles.NumFmts.NumFmt {
			if format != nil && roundingFormat.MatchString(format.FormatCode) {
				rounding = append(rounding, format.NumFmtID)
			}
		}
	}
	for i, style := range styles.CellXfs.Xf {
		if style.NumFmtID == nil || slices.Contains(rounding, *style.NumFmtID) {
			styles.CellXfs.Xf[i].NumFmtID = new(-1)
		}
	}
}

func (w *workbook) chooseSheet(options FileOptions) (string, layout, error) {
	var names, withNumbers []string
	layouts := map[string]layout{}
	for _, name := range w.file.GetSheetList() {
		visible, _ := w.file.GetSheetVisible(name)
		if named := strings.EqualFold(name, options.Sheet); !named && (options.Sheet != "" || !visible) {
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
