package list_test

import (
	"archive/zip"
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/internal/testenv"
)

// members has a title, an empty row, and numbers in each way that a spreadsheet holds them.
func members(t testing.TB) *excelize.File {
	f := excelize.NewFile()
	testenv.Check(t, f.SetCellValue("Sheet1", "A1", "Friday's members"))
	for cell, row := range map[string][]any{
		"A3": {"姓名", "手机号", "Price", "Until"},
		"A4": {"张三", 8613800138001, 9.5, 46418},
		"A5": {"Zoë, Li", "138 0013 8002", 1200, 46418, "a note"},
		"A7": {"O'Neil\n& Co", 8613800138003, 0.1, 46418},
		"A8": {"Wei", 13800138004, 3, 46418},
	} {
		testenv.Check(t, f.SetSheetRow("Sheet1", cell, &row))
	}
	for cells, format := range map[[2]string]int{{"B4", "B4"}: 0, {"B7", "B7"}: 11, {"B8", "B8"}: 3, {"C4", "C8"}: 4, {"D4", "D8"}: 14} {
		style, err := f.NewStyle(&excelize.Style{NumFmt: format, Font: &excelize.Font{Bold: true}})
		testenv.Check(t, err)
		testenv.Check(t, f.SetCellStyle("Sheet1", cells[0], cells[1], style))
	}
	return f
}

func saved(t testing.TB, f *excelize.File) string {
	buffer, err := f.WriteToBuffer()
	testenv.Check(t, err)
	return buffer.String()
}

// edited returns a workbook with its first sheet's XML changed.
func edited(t *testing.T, workbook string, edit func(string) string) string {
	archive, err := zip.NewReader(strings.NewReader(workbook), int64(len(workbook)))
	testenv.Check(t, err)
	var buffer bytes.Buffer
	out := zip.NewWriter(&buffer)
	for _, part := range archive.File {
		from, err := part.Open()
		testenv.Check(t, err)
		data, _ := io.ReadAll(from)
		if part.Name == "xl/worksheets/sheet1.xml" {
			data = []byte(edit(string(data)))
		}
		to, _ := out.Create(part.Name)
		_, _ = to.Write(data)
	}
	testenv.Check(t, out.Close())
	return buffer.String()
}

func TestAWorkbookReadsAsItLooksButKeepsEveryDigit(t *testing.T) {
	f := members(t)
	_, _ = f.NewSheet("Notes")
	testenv.Check(t, f.SetCellValue("Notes", "A1", "Nothing here"))
	testenv.Check(t, f.MoveSheet("Notes", "Sheet1"))
	rows, lines, err := read(file(saved(t, f), list.FileOptions{}), "姓名", "price", "until")
	want := []string{
		"+8613800138001|张三|9.50|2027-01-31", "+8613800138002|Zoë, Li|1,200.00|2027-01-31",
		"+8613800138003|O'Neil\n& Co|0.10|2027-01-31", "+8613800138004|Wei|3.00|2027-01-31",
	}
	if err != nil || !slices.Equal(rows, want) || !slices.Equal(lines, []int{4, 5, 7, 8}) {
		t.Errorf("got %q on %v, %v", rows, lines, err)
	}
}

func TestFilteredRowsAndFormulaErrorsAreLeftOut(t *testing.T) {
	f := members(t)
	testenv.Check(t, f.SetRowVisible("Sheet1", 7, false))
	testenv.Check(t, f.SetCellValue("Sheet1", "A4", "#N/A"))
	rows, _, err := read(file(saved(t, f), list.FileOptions{}), "姓名")
	if want := []string{"problem", "+8613800138002|Zoë, Li", "problem", "+8613800138004|Wei"}; err != nil || !slices.Equal(rows, want) {
		t.Errorf("got %q, %v", rows, err)
	}
}

func TestASheetIsNeverGuessed(t *testing.T) {
	f := members(t)
	_, _ = f.NewSheet("Staff")
	testenv.Check(t, f.SetCellValue("Staff", "A1", "13900139000"))
	_, _, err := read(file(saved(t, f), list.FileOptions{}))
	wantFault(t, err, "sheet_unclear", "Sheet1, Staff")
	_, _, err = read(file(saved(t, f), list.FileOptions{Sheet: "Stuff"}))
	wantFault(t, err, "sheet_unclear", "Stuff")
	if rows, _, err := read(file(saved(t, f), list.FileOptions{Sheet: "staff"})); err != nil || !slices.Equal(rows, []string{"+8613900139000"}) {
		t.Errorf("got %q, %v", rows, err)
	}
	testenv.Check(t, f.SetSheetVisible("Staff", false))
	if rows, _, err := read(file(saved(t, f), list.FileOptions{})); err != nil || len(rows) != 4 {
		t.Errorf("beside a hidden sheet: %q, %v", rows, err)
	}
}

func TestADamagedOrBloatedWorkbookIsRefusedWhole(t *testing.T) {
	good := saved(t, members(t))
	insert := func(text string) string {
		return edited(t, good, func(sheet string) string { return strings.Replace(sheet, `<row r="7"`, text+`<row r="7"`, 1) })
	}
	var bloated, other bytes.Buffer
	archive := zip.NewWriter(&bloated)
	_, _ = archive.CreateRaw(&zip.FileHeader{Name: "xl/worksheets/sheet1.xml", UncompressedSize64: 2 << 30})
	testenv.Check(t, archive.Close())
	archive = zip.NewWriter(&other)
	_, _ = archive.Create("content.xml")
	testenv.Check(t, archive.Close())

	for _, test := range []struct{ content, code, words string }{
		{good[:len(good)-100], "invalid_workbook", "cut off"},
		{insert(`<row r="6"><c><v>A & B</v></c></row>`), "invalid_workbook", "sheet1.xml"},
		{edited(t, good, func(sheet string) string { return strings.Split(sheet, `<row r="7"`)[0] }), "invalid_workbook", "sheet1.xml"},
		{insert(`<row r="6">` + strings.Repeat("<c/>", 1<<19) + `</row>`), "row_too_long", "1 MB"},
		{insert(strings.Repeat("<a>", 100)), "too_large", "CSV"},
		{bloated.String(), "too_large", "1 GB"},
		{other.String(), "unsupported_file", ".xlsx"},
	} {
		_, _, err := read(file(test.content, list.FileOptions{}))
		wantFault(t, err, test.code, test.words)
	}
}

func TestDatesReadAsShownInATextAndExactlyAsData(t *testing.T) {
	f := members(t)
	for cell, code := range map[string]string{"D4": `m"月"d"日"`, "C4": `General"元"`, "C5": `General"元"`} {
		style, err := f.NewStyle(&excelize.Style{CustomNumFmt: &code})
		testenv.Check(t, err)
		testenv.Check(t, f.SetCellStyle("Sheet1", cell, cell, style))
	}
	workbook := list.File{Content: strings.NewReader(saved(t, f)), FileOptions: list.FileOptions{Numbers: numbers}}
	shown, _, _ := read(workbook.Rows, "until")
	data, _, err := read(func([]string) list.Rows { return workbook.Whole() })
	if err != nil || shown[0] != "+8613800138001|1月31日" || !strings.HasSuffix(data[0], "|9.5元|2027-01-31") || !strings.Contains(data[1], "|1200元|") {
		t.Errorf("got %q and %q, %v", shown, data, err)
	}
}
