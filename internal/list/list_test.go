package list_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/sms"
)

var numbers, _ = sms.NewParser("CN")

// read describes each row as its number and values, or its problem.
func read(reader list.Reader, variables ...string) (rows []string, lines []int, err error) {
	for row, err := range reader(variables) {
		if err != nil {
			return nil, nil, err
		}
		phone := row.Phone
		if number, err := numbers.Parse(phone); err == nil {
			phone = number.String()
		}
		described := strings.Join(append([]string{phone}, row.Values...), "|")
		if row.Problem != nil {
			described = "problem"
		}
		rows, lines = append(rows, described), append(lines, row.Line)
	}
	return rows, lines, nil
}

func file(text string, options list.FileOptions) list.Reader {
	options.Numbers = numbers
	return list.File{Content: strings.NewReader(text), FileOptions: options}.Rows
}

func sample(t *testing.T, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func wantFault(t *testing.T, err error, code, words string) {
	t.Helper()
	if f, ok := errors.AsType[*fault.Error](err); !ok || f.Code != code || !strings.Contains(f.Message, words) {
		t.Errorf("got %v, want %s that names %q", err, code, words)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := sample(t, "clean.csv")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(sample(t, "semicolons.csv"), ";", "\t"))
	files := map[string]list.Reader{
		"gb18030":                  file(sample(t, "gb18030.csv"), list.FileOptions{Encoding: "GB18030"}),
		"a BOM beats the name":     file(sample(t, "excel-utf8.csv"), list.FileOptions{Encoding: "gb18030"}),
		"UTF-16 with tabs":         file(utf16, list.FileOptions{}),
		"CR line ends":             file(strings.ReplaceAll(clean, "\n", "\r"), list.FileOptions{}),
		"spaces after commas":      file(strings.NewReplacer("1,", "1, ", "2,", "2, ", "e,", "e, ").Replace(clean), list.FileOptions{}),
		"a sep line":               file("sep=;\n"+sample(t, "semicolons.csv"), list.FileOptions{}),
		"a title that says mobile": file("Members, mobile\n"+clean, list.FileOptions{}),
		"an unknown header":        file("Report\n"+strings.Replace(clean, "phone", "Kontakt", 1), list.FileOptions{}),
		"a named column":           file(strings.Replace(clean, "phone,name", "Work No.,name,phone", 1), list.FileOptions{PhoneColumn: "work no"}),
	}
	for _, name := range []string{"clean.csv", "excel-utf8.csv", "semicolons.csv", "title-row.csv", "typed-numbers.csv"} {
		files[name] = file(sample(t, name), list.FileOptions{})
	}
	want := []string{"+8613800138001|张三", "+8613800138002|Zoë, Li", "+8613800138003|O'Neil & Co"}
	for name, reader := range files {
		if got, _, err := read(reader, "name"); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestNoRowIsLost(t *testing.T) {
	for _, test := range []struct {
		text      string
		variables []string
		want      []string
		lines     []int
	}{
		{sample(t, "numbers-only.txt"), nil, []string{"+8613800138001", "+8613800138002", "+8613800138003"}, []int{1, 2, 3}},
		{"12345\n\n13800138001\n", nil, []string{"12345", "+8613800138001"}, []int{1, 3}},
		{"phone,type\n12345,mobile\n13800138001,mobile\n", nil, []string{"12345", "+8613800138001"}, []int{2, 3}},
		{"name,to\nAl,1380\nBo,none\nCy,13800138001\n", nil, []string{"1380", "none", "+8613800138001"}, []int{2, 3, 4}},
		{"1380\nN/A\n13800138001\n", nil, []string{"1380", "N/A", "+8613800138001"}, []int{1, 2, 3}},
		{"phone,name,city\n13800138001,Li, Bo,\n13800138002,Al,\n", []string{"name"}, []string{"problem", "+8613800138002|Al"}, []int{2, 3}},
		{"phone,name\n13800138001,Li,\n13800138002,Al,\n", []string{"name"}, []string{"+8613800138001|Li", "+8613800138002|Al"}, []int{2, 3}},
		{"phone,name\n13800138001,\"Big\" Bo\n13800138002,Al\n", []string{"name"}, []string{`+8613800138001|"Big" Bo`, "+8613800138002|Al"}, []int{2, 3}},
		{"phone\n13800138001,13800138002\n", nil, []string{"problem"}, []int{2}},
		{
			"phone,name\n13800138001,Li, Ming\n13800138002\n13800138003,\"two\nlines\"\n,Bo\n13800138004,Al \"Big\" Bo\n", []string{"name"},
			[]string{"problem", "+8613800138002|", "+8613800138003|two\nlines", "|Bo", `+8613800138004|Al "Big" Bo`}, []int{2, 3, 4, 6, 7},
		},
	} {
		if got, lines, err := read(file(test.text, list.FileOptions{}), test.variables...); !slices.Equal(got, test.want) || !slices.Equal(lines, test.lines) {
			t.Errorf("%q: got %q on lines %v, %v", test.text, got, lines, err)
		}
	}
}

func TestRefusedFiles(t *testing.T) {
	long := "phone,name\n" + strings.Repeat("13800138001,A\n", 10_000)
	for _, test := range []struct{ text, code, words string }{
		{sample(t, "gb18030.csv"), "invalid_encoding", "--encoding"},
		{long + "13800138002,\xd5\xc5\n", "invalid_encoding", "line 10002"},
		{sample(t, "numbers-only.txt"), "missing_column", `"name"`},
		{"phone,name,Name\n13800138001,A,B\n", "ambiguous_column", "name"},
		{"phone,mobile,name\n13800138001,13800138002,A\n", "phone_column_unclear", "--phone-column"},
		{"home,work,name\n13800138001,13800138002,A\n", "phone_column_unclear", "home, work, name"},
		{"id,name\n1,A\n", "phone_column_unclear", "no column holds"},
		{"phone,name\n13800138001,\"A\n13800138002,B\n", "invalid_csv", "line 2"},
		{"phone,name\n13800138001,\"A\n1380,B\n", "invalid_csv", "line 2"},
		{"phone,name\n13800138001,\"A\n13800138002,B\"\n", "invalid_csv", "line 2"},
		{"name,phone\n\"A,13800138001\n\"B\",13800138002\n", "invalid_csv", "line 2"},
		{"name,order,to\nA,13800138001,1.38E+10\n", "phone_column_unclear", "more than one"},
		{long + "13800138001," + strings.Repeat("x", 2<<20), "row_too_long", "1 MB"},
		{strings.Repeat("x", 2<<20), "row_too_long", "first line"},
		{"PK\x03\x04", "invalid_workbook", "CSV"},
		{"\xD0\xCF\x11\xE0", "unsupported_file", ".xlsx"},
		{"\n,\n", "no_recipients", "no rows"},
	} {
		_, _, err := read(file(test.text, list.FileOptions{}), "name")
		wantFault(t, err, test.code, test.words)
	}
}

func jsonList(body string) (list.Reader, error) {
	envelope, err := list.ScanJSON(strings.NewReader(body), "recipients")
	return list.JSON(strings.NewReader(body[envelope.Start:envelope.End])), err
}

func TestOddRecipientsInJSON(t *testing.T) {
	reader, err := jsonList(`{"recipients": [{"vars": {"other": [1], "NAME": 1.50}, "phone": 13800138001}, "13800138002",
		{"phone": null, "vars": null}, {"phone": "13800138003", "vars": {"name": {}}}], "text": "after"}`)
	if err != nil {
		t.Fatal(err)
	}
	if got, _, err := read(reader, "name"); !slices.Equal(got, []string{"+8613800138001|1.50", "+8613800138002|", "|", "problem"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

type endless byte

func (e endless) Read(buffer []byte) (int, error) {
	return copy(buffer, bytes.Repeat([]byte{byte(e)}, len(buffer))), nil
}

func TestRefusedJSON(t *testing.T) {
	for body, code := range map[string]string{
		``: "invalid_json", `[]`: "invalid_json", `{"recipients": [{}`: "invalid_json", `{} {}`: "invalid_json",
		`{"text": "a", "text": "b"}`: "invalid_json", "{\"text\": \"\xff\"}": "invalid_json", `{"recipients": {}}`: "invalid_request",
	} {
		_, err := jsonList(body)
		wantFault(t, err, code, "")
	}
	for start, test := range map[string]struct {
		filler endless
		code   string
	}{`{"text": "`: {'a', "row_too_long"}, `{"recipients": [`: {' ', "row_too_long"}, `{"recipients": [[`: {'[', "invalid_json"}} {
		_, err := list.ScanJSON(io.MultiReader(strings.NewReader(start), test.filler), "recipients")
		wantFault(t, err, test.code, "")
	}
}

func TestAnyValuesComeBackAsTheyWereWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []string
		var recipients []map[string]any
		var text strings.Builder
		writer := csv.NewWriter(&text)
		writer.Comma, writer.UseCRLF = rapid.RuneFrom([]rune(",;\t|")).Draw(t, "separator"), rapid.Bool().Draw(t, "crlf")
		_ = writer.Write([]string{"Name", "Phone"})
		for i, name := range rapid.SliceOfN(rapid.StringMatching(`[a-z张"][a-z张,;|\t\n"'{} ]{0,12}[a-z😀"]`), 1, 20).Draw(t, "names") {
			phone := fmt.Sprint(13800138000 + i)
			want = append(want, "+86"+phone+"|"+name)
			recipients = append(recipients, map[string]any{"phone": phone, "vars": map[string]string{"name": name}})
			_ = writer.Write([]string{name, phone})
		}
		writer.Flush()
		body, _ := json.Marshal(map[string]any{"recipients": recipients})
		fromJSON, err := jsonList(string(body))
		if err != nil {
			t.Fatal(err)
		}
		for _, reader := range []list.Reader{fromJSON, file(text.String(), list.FileOptions{})} {
			if got, _, err := read(reader, "name"); !slices.Equal(got, want) {
				t.Fatalf("got %q, %v", got, err)
			}
		}
	})
}
