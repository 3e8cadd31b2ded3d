package list

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/volley/volley/internal/fault"
)

const sampleRows = 100

var errNoRows = fault.Invalid.New("no_recipients", "the file has no rows")

// phoneHeaders are in the form that [Fold] gives.
var phoneHeaders = strings.Fields(`
	phone phones phonenumber phoneno mobile mobilenumber mobileno mobilephone cell cellphone cellnumber
	tel telno telephone telephonenumber telefon contactnumber msisdn
	联系方式 手机 手机号 手机号码 电话 电话号码 联系电话 移动电话 号码 手機 手機號 手機號碼 電話 電話號碼`)

// Fold makes two spellings of a header equal.
func Fold(header string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune("_-.:*#", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, width.Fold.String(header))
}

// layout is where a file keeps what.
type layout struct {
	separator rune
	// header is nil when the file has none.
	header []string
	// width is the header's, and usualWidth that of most rows, if they are padded beyond it.
	width, usualWidth int
	firstLine         int
	phone             int
	// evidence ranks the readings of one file by different separators.
	evidence int
	// doubt, if set, is why this reading cannot be used without help.
	doubt error
}

// sampled is one of a file's first records, with the columns in which it has a number.
type sampled struct {
	record
	numbers []int
}

func findLayout(sample []byte, options FileOptions) (layout, error) {
	if len(bytes.Trim(sample, " \t\r\n,;")) == 0 {
		return layout{}, errNoRows
	}
	var readings []layout
	for _, separator := range ",;\t|" {
		reading := layoutOf(readSample(newRecordReader(bytes.NewReader(sample), separator).next, options), options.PhoneColumn)
		reading.separator = separator
		readings = append(readings, reading)
	}
	best := slices.MaxFunc(readings, func(a, b layout) int { return cmp.Or(a.evidence-b.evidence, a.width-b.width) })
	return best, best.doubt
}

func readSample(read records, options FileOptions) (records []sampled) {
	for len(records) < sampleRows {
		next, err := read()
		if err != nil { // reading the whole file reports it
			break
		}
		r := sampled{record: next}
		for column, cell := range r.cells {
			if holdsNumber(options.Numbers, cell) {
				r.numbers = append(r.numbers, column)
			}
		}
		records = append(records, r)
	}
	return records
}

func layoutOf(records []sampled, phoneColumn string) layout {
	if len(records) == 0 {
		return layout{doubt: errNoRows}
	}
	names := phoneHeaders
	if phoneColumn != "" {
		names = []string{Fold(phoneColumn)}
	}
	reading, found := byHeader(records, names)
	if !found {
		reading = byContent(records)
		if place, err := strconv.Atoi(phoneColumn); err == nil && place >= 1 && place <= reading.width {
			reading.phone, reading.doubt = place-1, nil
		} else if phoneColumn != "" {
			reading.doubt = fault.Invalid.New("phone_column_unclear", "no column is named %q; %s", phoneColumn, reading.describe())
		}
	}
	var widths []int
	for _, r := range records {
		if slices.Contains(r.numbers, reading.phone) {
			reading.evidence, widths = reading.evidence+1, append(widths, r.width)
		}
	}
	if reading.usualWidth = reading.width; len(widths) > 1 {
		slices.Sort(widths)
		reading.usualWidth = max(reading.width, widths[(len(widths)-1)/2])
	}
	return reading
}

// byHeader finds the row that names the phone column. A title above it may hold
// such a word too, so it takes the last one before the numbers start.
func byHeader(records []sampled, names []string) (reading layout, found bool) {
	for _, r := range records {
		if found && r.width >= reading.width && !isWord(r.cell(reading.phone)) {
			break
		}
		columns := columnsNamed(r.cells, names...)
		if len(columns) == 0 || len(r.numbers) > 0 {
			continue
		}
		reading, found = layout{header: r.cells, width: r.width, firstLine: r.line + 1, phone: columns[0], evidence: 1}, true
		if len(columns) > 1 {
			reading.doubt = reading.unclear("more than one column could hold the numbers")
		}
	}
	// Numbers above it make it a header repeated further down, or a stray word.
	if found && slices.Contains(records[0].numbers, reading.phone) {
		return layout{}, false
	}
	return reading, found
}

// byContent finds the one column that holds numbers. The header is the first full
// row with a word in that column: a later one is a bad row, and has to be reported.
func byContent(records []sampled) layout {
	var columns []int
	first := len(records)
	for i, r := range slices.Backward(records) {
		if len(r.numbers) > 0 {
			columns, first = append(columns, r.numbers...), i
		}
	}
	slices.Sort(columns)
	if columns = slices.Compact(columns); len(columns) == 0 {
		reading := layout{header: records[0].cells, width: records[0].width}
		reading.doubt = reading.unclear("no column holds valid phone numbers for this region")
		return reading
	}

	reading := layout{phone: columns[0], width: records[first].width}
	for _, r := range records[:first] {
		if len(r.cells) < len(records[first].cells) && (isWord(r.cell(reading.phone)) || r.cell(reading.phone) == "") {
			continue // a title
		}
		if isWord(r.cell(reading.phone)) {
			reading.header, reading.width, reading.firstLine = r.cells, r.width, r.line+1
		}
		break
	}
	if len(columns) > 1 {
		reading.doubt = reading.unclear("more than one column holds phone numbers")
	}
	return reading
}

// isWord tells a header from a number, valid or not.
func isWord(cell string) bool {
	first, _ := utf8.DecodeRuneInString(cell)
	return unicode.IsLetter(first)
}

func columnsNamed(header []string, names ...string) (columns []int) {
	for column, cell := range header {
		if slices.Contains(names, Fold(cell)) {
			columns = append(columns, column)
		}
	}
	return columns
}

func (l layout) unclear(why string) error {
	return fault.Invalid.New("phone_column_unclear",
		"%s: name the column with --phone-column (in the API, the field phone_column); %s", why, l.describe())
}

func (l layout) describe() string {
	if l.header == nil {
		return "the file has no header, so give the column's place, from 1"
	}
	columns := []rune(strings.Join(l.header, ", "))
	return "the file's columns are " + string(columns[:min(len(columns), 300)])
}

// columnsOf returns the column of each variable.
func (l layout) columnsOf(variables []string) ([]int, error) {
	columns := make([]int, len(variables))
	for i, variable := range variables {
		switch named := columnsNamed(l.header, Fold(variable)); len(named) {
		case 0:
			return nil, fault.Invalid.New("missing_column", "the text uses {{%s}}, but there is no column %q; %s", variable, variable, l.describe())
		case 1:
			columns[i] = named[0]
		default:
			return nil, fault.Invalid.New("ambiguous_column", "the text uses {{%s}}, and more than one column has that name", variable)
		}
	}
	return columns, nil
}

// otherColumns returns all that have a header, but for the numbers and for what an export has added.
func (l layout) otherColumns() (columns []int, names []string, err error) {
	isExport := len(columnsNamed(l.header, "line", "reason", "detail")) == 3
	for column, name := range l.header {
		if column == l.phone || Fold(name) == "" || isExport && l.isOutcome(name) {
			continue
		} else if len(columnsNamed(l.header, Fold(name))) > 1 {
			return nil, nil, fault.Invalid.New("ambiguous_column", "more than one column is named %.50q", name)
		}
		columns, names = append(columns, column), append(names, name)
	}
	return columns, names, nil
}

// isOutcome is the reverse of [OutcomeHeader].
func (l layout) isOutcome(name string) bool {
	own, prefixed := strings.CutPrefix(name, outcomePrefix)
	return slices.Contains(Outcomes, own) && (prefixed || !slices.Contains(l.header, outcomePrefix+name))
}
