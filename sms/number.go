// Package sms holds what every carrier link shares: phone numbers, the packing
// of text into parts, and the [Channel] interface.
package sms

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/nyaruka/phonenumbers"
	"golang.org/x/text/width"
)

// Number is a phone number: the digits of its E.164 form.
type Number int64

// String returns the E.164 form, such as +8613800138000.
func (n Number) String() string { return "+" + n.Digits() }

// Digits returns the E.164 form without its plus sign.
func (n Number) Digits() string { return strconv.FormatInt(int64(n), 10) }

// InMainlandChina reports whether the number's country code is 86.
func (n Number) InMainlandChina() bool {
	for n >= 100 {
		n /= 10
	}
	return n == 86
}

// The reasons why [Parser.Parse] refuses a number. None of them quotes it.
var (
	ErrEmptyNumber   = errors.New("the phone number is empty")
	ErrInvalidNumber = errors.New("not a valid phone number")
	ErrCutNumber     = errors.New("the spreadsheet cut the number's digits; format the column as text and enter it again")
)

var (
	scientific = regexp.MustCompile(`^(\d)[.,]?(\d*)[eE]\+?(\d+)$`)
	decimal    = regexp.MustCompile(`^(\+?\d+)[.,](\d\d?)$`)
	thousands  = regexp.MustCompile(`^\d{1,3}(,\d{3}){2,}(\.0+)?$`)
)

// Parser reads numbers as people and spreadsheets write them. It is safe for
// concurrent use.
type Parser struct {
	region string
	home   *plan
}

// NewParser returns a parser that takes numbers without a country code to be
// from region, an ISO 3166 code such as CN or US in either case.
func NewParser(region string) (*Parser, error) {
	home := plans().byRegion[strings.ToUpper(region)]
	if home == nil {
		return nil, fmt.Errorf("unknown region %q: use a two-letter country code such as CN or US", region)
	}
	return &Parser{region: strings.ToUpper(region), home: home}, nil
}

// Region returns the parser's region in upper case.
func (p *Parser) Region() string { return p.region }

// Parse returns the one valid number that text spells. It never guesses.
func (p *Parser) Parse(text string) (Number, error) {
	digits, err := dialled(text)
	if err != nil {
		return 0, err
	}
	if number, ok := p.home.quickMobile(digits); ok {
		return number, nil
	}
	return p.parseFully(digits)
}

func (p *Parser) parseFully(digits string) (Number, error) {
	parsed, err := phonenumbers.Parse(digits, p.region)
	if err != nil || !phonenumbers.IsValidNumber(parsed) {
		return 0, ErrInvalidNumber
	}
	return fromDigits(phonenumbers.Format(parsed, phonenumbers.E164)[1:])
}

func fromDigits(digits string) (Number, error) {
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return 0, ErrInvalidNumber
	}
	return Number(n), nil
}

// dialled reduces text to digits after an optional plus sign. Letters are
// refused, because the library would dial them as a keypad does.
func dialled(text string) (string, error) {
	if isDialled(text) {
		return text, nil
	}
	text = strings.Trim(width.Fold.String(text), " \t\r\n\u00a0'=\"")
	if text == "" {
		return "", ErrEmptyNumber
	}
	if match := scientific.FindStringSubmatch(text); match != nil {
		if match[3] != strconv.Itoa(len(match[2])) { // unless every digit is there
			return "", ErrCutNumber
		}
		text = match[1] + match[2]
	}
	if thousands.MatchString(text) {
		text = strings.ReplaceAll(text, ",", "")
	}
	if match := decimal.FindStringSubmatch(text); match != nil {
		if strings.Trim(match[2], "0") != "" {
			return "", ErrInvalidNumber
		}
		text = match[1]
	}
	if text = strings.Map(dropSeparator, text); !isDialled(text) {
		return "", ErrInvalidNumber
	}
	return text, nil
}

func isDialled(text string) bool {
	text = strings.TrimPrefix(text, "+")
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return text != ""
}

func dropSeparator(r rune) rune {
	// The last five are invisible marks that come along from a phone's address book.
	if strings.ContainsRune(" \u00a0\u202f-‐‑–—()./\u200b\u200e\u202a\u202c\u202d", r) {
		return -1
	}
	return r
}

// ParseFromCarrier reads a number as a carrier writes it: as one of a region, if that is given and fits,
// and else with its country code, whether or not a plus sign stands before that. It returns 0 for anything else.
func ParseFromCarrier(text, region string) Number {
	parser, err := NewParser(cmp.Or(region, "CN"))
	if err != nil {
		return 0
	}
	if region != "" {
		if number, err := parser.Parse(text); err == nil {
			return number
		}
	}
	number, _ := parser.Parse("+" + strings.TrimLeft(text, "+ 0"))
	return number
}

// StandIn returns a number to which a text is counted as it is to those of a region.
func StandIn(region string) Number {
	if strings.EqualFold(region, "CN") {
		return 8613800138000
	}
	return 0
}
