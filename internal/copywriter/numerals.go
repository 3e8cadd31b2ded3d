package copywriter

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const numerals = "零一二三四五六七八九"

var (
	spelled = regexp.MustCompile(`[` + numerals + `两十百千万]+`)
	// spelledAmount is where numerals are an offer, and not part of a word such as 一起.
	spelledAmount = regexp.MustCompile(`[` + numerals + `两十百千万]+[折元]|[满减返省买][` + numerals + `两十百千万]+`)
	myriads       = regexp.MustCompile(`(\d+(?:\.\d+)?)万`)
	clockTime     = regexp.MustCompile(`(?i)\b(\d\d?) ?(?:点|:\d\d|[ap]m\b)`)
	// Each is worth its place, from 1.
	numberWords = [][]string{
		strings.Fields("one two three four five six seven eight nine ten eleven twelve"), strings.Fields("first second third fourth fifth"),
		strings.Fields("january february march april may june july august september october november december"),
	}
)

// inDigits reads Chinese numerals: 一百二十 is 120, and 八五 is 85.
func inDigits(word string) string {
	var total, section, digit int
	for _, r := range strings.ReplaceAll(word, "两", "二") {
		switch unit := map[rune]int{'十': 10, '百': 100, '千': 1000}[r]; {
		case unit > 0:
			section, digit = section+max(digit, 1)*unit, 0
		case r == '万':
			total, section, digit = max(section+digit, 1)*10_000, 0, 0
		default:
			digit = 10*digit + slices.Index([]rune(numerals), r)
		}
	}
	return strconv.Itoa(total + section + digit)
}

// withDigits writes the amounts in a text in digits.
func withDigits(text string) string {
	text = myriads.ReplaceAllStringFunc(text, func(found string) string {
		n, _ := strconv.ParseFloat(strings.TrimSuffix(found, "万"), 64)
		return strconv.FormatFloat(n*10_000, 'f', 0, 64)
	})
	return spelledAmount.ReplaceAllStringFunc(text, func(found string) string {
		return " " + spelled.ReplaceAllStringFunc(found, inDigits) // 双11八五折 is not 1185
	})
}

// impliedNumbers are those that a brief gives in words, or on the other clock.
func impliedNumbers(brief string) (numbers []string) {
	for _, word := range spelled.FindAllString(brief, -1) {
		numbers = append(numbers, inDigits(word))
	}
	for _, found := range clockTime.FindAllStringSubmatch(brief, -1) {
		hour, _ := strconv.Atoi(found[1])
		numbers = append(numbers, strconv.Itoa((hour+12)%24))
	}
	for word := range strings.FieldsSeq(strings.ToLower(brief)) {
		for _, words := range numberWords {
			if place := slices.Index(words, strings.Trim(word, ".,;:!")); place >= 0 {
				numbers = append(numbers, strconv.Itoa(place+1))
			}
		}
	}
	return numbers
}
