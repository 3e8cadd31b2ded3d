package copywriter

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

var (
	placeholder = regexp.MustCompile(`\{\{\s*([^{}\n]*?)\s*\}\}`)
	// A bare name counts as a link under the endings that phones would open.
	link = regexp.MustCompile(`(?i)[a-z][a-z0-9+]*://[!-~]+|[a-z0-9._+-]+@[a-z0-9.-]+\.[a-z]{2,}|` +
		`\b(?:[a-z0-9-]+\.)+(?:[a-z]{2,}/[!-~]*|(?-i:[a-z]{2,}\b)|(?:com|net|org|cn)\b)`)
	code      = regexp.MustCompile(`\b[A-Z0-9]*(?:[A-Z][0-9]|[0-9][A-Z])[A-Z0-9]*\b|(?:(?i:code)|码|口令)\W{0,3}([A-Z]{4,})\b`)
	notACode  = regexp.MustCompile(`^\d+(?:AM|PM|ST|ND|RD|TH|H|X)$`)
	thousands = regexp.MustCompile(`(\d),(\d{3})\b`)
	amount    = regexp.MustCompile(`(?i)(?:([$€£¥]|usd|eur|gbp|rmb|cny) ?|([a-z]))?(\d+(?:\.\d+)?) ?(%|折|元|块|€|(?:percent|dollars?|euros?|pounds?|yuan|usd|eur|gbp|rmb|cny)\b)?`)
	dialled   = regexp.MustCompile(`\d{3,}(?:[- ]\d{3,}){2,}`)
)

var units = strings.NewReplacer("percent", "%", "dollars", "$", "dollar", "$", "usd", "$", "euros", "€", "euro", "€", "eur", "€",
	"pounds", "£", "pound", "£", "gbp", "£", "yuan", "¥", "rmb", "¥", "cny", "¥", "元", "¥", "块", "¥")

// facts are what a text states that a model must not make up.
type facts struct {
	text         string
	links, codes []string
	amounts      []quantity
}

// quantity is a number, with its currency or its kind of discount if it has one.
type quantity struct {
	number, unit, written string
	// inWord is set for the 20 of SHOE20, which is no price.
	inWord bool
}

func factsOf(text string) facts {
	f := facts{text: norm.NFKC.String(placeholder.ReplaceAllString(text, "_"))}
	rest := link.ReplaceAllStringFunc(f.text, func(found string) string {
		found = strings.TrimRight(found, `.,;:!?)"'/`)
		f.links = append(f.links, strings.TrimPrefix(strings.TrimPrefix(found, "https://"), "http://"))
		return " "
	})
	for _, found := range code.FindAllStringSubmatch(rest, -1) {
		if found[1] != "" {
			f.codes = append(f.codes, found[1])
		} else if !notACode.MatchString(found[0]) {
			f.codes = append(f.codes, found[0])
		}
	}
	rest = dialled.ReplaceAllStringFunc(withDigits(rest), strings.NewReplacer("-", "", " ", "").Replace)
	for _, found := range amount.FindAllStringSubmatch(thousands.ReplaceAllString(thousands.ReplaceAllString(rest, "$1$2"), "$1$2"), -1) {
		number := strings.TrimLeft(found[3], "0")
		if strings.Contains(number, ".") {
			number = strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
		}
		unit := units.Replace(strings.ToLower(cmp.Or(found[1], found[4])))
		if unit == "折" { // 8.5折 is 85折
			number = strings.ReplaceAll(number, ".", "")
		}
		f.amounts = append(f.amounts, quantity{number, unit, strings.TrimSpace(found[0]), found[2] != ""})
	}
	return f
}

// foreignTo returns the first of the facts that a brief does not give, or nothing.
func (f facts) foreignTo(brief facts) string {
	for _, link := range f.links {
		if !slices.Contains(brief.links, link) {
			return "the link " + link
		}
	}
	words := strings.FieldsFunc(brief.text, func(r rune) bool { return (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z') })
	for _, code := range f.codes {
		if !slices.ContainsFunc(words, func(word string) bool {
			return word == code || strings.EqualFold(word, code) && strings.ContainsAny(code, "0123456789")
		}) {
			return "the code " + code
		}
	}
	for _, q := range f.amounts {
		given := q.unit == "" && (q.number == "" || slices.Contains(impliedNumbers(brief.text), q.number)) // "" is the minutes of a full hour
		if !given && !slices.ContainsFunc(brief.amounts, func(own quantity) bool {
			return own.number == q.number && (own.unit == q.unit || q.unit == "" || own.unit == "" && !own.inWord && q.unit != "%" && q.unit != "折")
		}) {
			return "the number " + q.written
		}
	}
	return ""
}
