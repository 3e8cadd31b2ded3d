package list_test

import (
	"encoding/csv"
	"errors"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/volley/volley/internal/list"
)

func TestWhatIsWrittenRunsNoFormulaAndReadsBack(t *testing.T) {
	value := rapid.StringMatching(`['=+@-]{0,3}(SUM\(A1\)|007|123456789012345678|1e5|12|张三, "x"; y)`)
	rapid.Check(t, func(t *rapid.T) {
		want := value.Draw(t, "value")
		var text strings.Builder
		separator := rapid.SampledFrom([]rune(",;\t")).Draw(t, "separator")
		w, _ := list.NewWriter(&text, separator)
		if err := errors.Join(w.Write([]string{"phone", "name"}), w.Write([]string{"+8613800138000", want}), w.Flush()); err != nil {
			t.Fatal(err)
		}
		plain := csv.NewReader(strings.NewReader(text.String()))
		plain.Comma = separator
		written, _ := plain.ReadAll()
		for _, cell := range written[1] {
			if strings.ContainsAny(cell[:1], "=+-@0") || len(cell) == 18 && cell[0] == '1' {
				t.Fatalf("a spreadsheet would change %q", cell)
			}
		}
		if rows, _, err := read(file(text.String(), list.FileOptions{}), "name"); err != nil || rows[0] != "+8613800138000|"+want {
			t.Fatalf("%q reads as %q, %v", text.String(), rows, err)
		}
	})
}

func TestDatesAsPeopleWriteThem(t *testing.T) {
	dates := list.Dates{Zone: time.FixedZone("", 8*3600)}
	for want, spellings := range map[string][]string{
		"2024-02-13 00:00": {"2024-02-13", "2024/2/13", "2024.02.13", "20240213", "2024年2月13日", "13/02/2024", "2/13/2024", "13.2.2024", "13 Feb 2024", "February 13, 2024", "13-Feb-24"},
		"2024-02-13 15:04": {"2024-02-13 15:04", "2024-02-13T07:04:00Z", "2024-02-13 15:04:00.000+08:00", "2/13/2024 3:04 pm", "2024年2月13日 15:04:00"},
	} {
		for _, text := range spellings {
			if got, err := dates.Parse(text); err != nil || got.In(dates.Zone).Format("2006-01-02 15:04") != want {
				t.Errorf("%s: got %s, %v", text, got, err)
			}
		}
	}
	for _, text := range []string{"01/02/2024", "13/02/24"} {
		if _, err := dates.Parse(text); !errors.Is(err, list.ErrDateOrder) {
			t.Errorf("%s: got %v", text, err)
		}
	}
	for _, text := range []string{"", "soon", "2024-02-30", "45335"} {
		if got, err := dates.Parse(text); err == nil {
			t.Errorf("%q: got %s", text, got)
		}
	}
	dates.Order = "dmy"
	if got, err := dates.Parse("01/02/2024"); err != nil || got.Month() != time.February {
		t.Errorf("got %s, %v", got, err)
	}
}
