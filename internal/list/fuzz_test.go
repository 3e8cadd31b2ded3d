package list_test

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
)

// wantSound holds any input to this: rows in order and in UTF-8, or a refusal that a user can be shown.
func wantSound(t *testing.T, rows list.Rows) (count int) {
	line := 0
	for row, err := range rows {
		if err != nil {
			if f, ok := errors.AsType[*fault.Error](err); !ok || len(f.Message) > 4000 {
				t.Fatalf("%.300v is no refusal to show", err)
			}
			break
		}
		if row.Line <= line || !utf8.ValidString(row.Phone+"|"+strings.Join(row.Values, "|")) {
			t.Fatalf("after line %d comes %+v", line, row)
		}
		line, count = row.Line, count+1
	}
	return count
}

func wantSoundFile(t *testing.T, content, encoding string) {
	f := list.File{Content: strings.NewReader(content), FileOptions: list.FileOptions{Numbers: numbers, Encoding: encoding}}
	wantSound(t, f.Rows([]string{"姓名"}))
	wantSound(t, f.Rows(nil))
	wantSound(t, f.Whole())
}

func FuzzText(f *testing.F) {
	samples, _ := os.ReadDir("testdata")
	for _, sample := range samples {
		if content, err := os.ReadFile("testdata/" + sample.Name()); err == nil {
			f.Add(string(content), sample.Name() == "gb18030.csv")
		}
	}
	f.Fuzz(func(t *testing.T, content string, chinese bool) {
		encoding := map[bool]string{true: "gb18030"}[chinese]
		wantSoundFile(t, content, encoding)
		wantSound(t, list.Lines(strings.NewReader(content), encoding))
	})
}

// FuzzSheet changes the XML within the archive, whose checksums a changed byte would not get past.
func FuzzSheet(f *testing.F) {
	f.Add(`<row r="1"><c r="A1" t="s"><v>2</v></c><c r="B1" t="s"><v>1</v></c></row>` +
		`<row r="2" hidden="0"><c r="A2" s="2"><v>13800138000</v></c><c r="B2" t="inlineStr"><is><t>A</t></is></c><c r="C2" s="5"><f>1</f><v>46418</v></c></row>`)
	workbook := saved(f, members(f))
	f.Fuzz(func(t *testing.T, rows string) {
		sheet := func(string) string { return "<worksheet><sheetData>" + rows + "</sheetData></worksheet>" }
		wantSoundFile(t, edited(t, workbook, sheet), "")
	})
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"text": "Hi", "recipients": [{"phone": "1", "vars": {"name": "A", "n": 1e3}, "tags": ["a", null]}, 13800138000, null, []]}`)
	f.Fuzz(func(t *testing.T, body string) {
		envelope, err := list.ScanJSON(strings.NewReader(body), "recipients")
		if err != nil || envelope.Start == envelope.End {
			wantSound(t, list.Yielding(func(func(list.Row) bool) error { return err }))
			return
		}
		array := body[envelope.Start:envelope.End]
		var elements []json.RawMessage
		if err := json.Unmarshal([]byte(array), &elements); err != nil {
			t.Fatal(err)
		}
		for _, rows := range []list.Rows{list.JSON(strings.NewReader(array))([]string{"name"}), list.WholeJSON(strings.NewReader(array))} {
			if count := wantSound(t, rows); count != len(elements) {
				t.Fatalf("%d rows of %d elements", count, len(elements))
			}
		}
	})
}

func FuzzDate(f *testing.F) {
	for _, seed := range []string{"2030-01-31", "1/2/30 3:04 PM", "2030年1月31日 09:00", "31 Jan 2030T09:00:00+08:00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		moment, err := list.Dates{Zone: time.UTC}.Parse(text)
		// What is clear without an order reads the same in any that reads it.
		for _, order := range []string{"dmy", "mdy", "ymd"} {
			if ordered, orderedErr := (list.Dates{Zone: time.UTC, Order: order}).Parse(text); orderedErr == nil && err == nil && !ordered.Equal(moment) {
				t.Fatalf("%s, but as %s %s", moment, order, ordered)
			}
		}
	})
}
