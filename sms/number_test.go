package sms

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/nyaruka/phonenumbers"
)

func mustParser(t testing.TB, region string) *Parser {
	t.Helper()
	parser, err := NewParser(region)
	if err != nil {
		t.Fatal(err)
	}
	return parser
}

func TestSpellingsOfOneNumber(t *testing.T) {
	parser := mustParser(t, "cn")
	for _, text := range []string{
		"13800138000", "8613800138000", "+8613800138000", "+86 138-0013-8000", "008613800138000", "'13800138000",
		"13800138000.0", "1.3800138000E+10", "13800138000,00", `="13800138000"`, " 138 0013 8000\t", "１３８００１３８０００",
		"(+86) 138.0013.8000", "\u202d138 0013 8000\u202c",
	} {
		if got, err := parser.Parse(text); err != nil || got.String() != "+8613800138000" {
			t.Errorf("Parse(%q) = %v, %v", text, got, err)
		}
	}
}

func TestRefusedNumbers(t *testing.T) {
	parser := mustParser(t, "CN")
	for text, want := range map[string]error{
		"": ErrEmptyNumber, "  ": ErrEmptyNumber,
		"1.38001E+10": ErrCutNumber, "1,38e10": ErrCutNumber,
		"12345": ErrInvalidNumber, "1380013800.5": ErrInvalidNumber, "1380013800O": ErrInvalidNumber, "+": ErrInvalidNumber,
		"13800138000 ext 5": ErrInvalidNumber, "13800138000/13800138001": ErrInvalidNumber, "1380013FOOD": ErrInvalidNumber,
		"1234567890123456789012345678901234567890": ErrInvalidNumber,
	} {
		if got, err := parser.Parse(text); !errors.Is(err, want) {
			t.Errorf("Parse(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	if _, err := NewParser("China"); err == nil {
		t.Error("an unknown region was taken")
	}
}

func TestQuickPathAgreesWithTheLibraryInEveryRegion(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	quick := 0
	for _, region := range slices.Sorted(maps.Keys(plans().byRegion)) {
		parser := mustParser(t, region)
		example := phonenumbers.GetExampleNumberForType(region, phonenumbers.MOBILE)
		if example == nil {
			continue
		}
		home := parser.home
		prefixes := []string{"", home.trunkPrefix, home.countryCode, "+" + home.countryCode, "+" + home.countryCode + home.trunkPrefix, "+"}
		for range 300 {
			national := []byte(phonenumbers.GetNationalSignificantNumber(example))
			for i := random.IntN(5); i < len(national); i++ {
				national[i] = '0' + byte(random.IntN(10))
			}
			digits := prefixes[random.IntN(len(prefixes))] + string(national)
			got, ok := home.quickMobile(digits)
			if !ok {
				continue
			}
			quick++
			if want, err := parser.parseFully(digits); err != nil || got != want {
				t.Errorf("%s %s: the quick path gives %v, the library %v, %v", region, digits, got, want, err)
			}
		}
	}
	if quick < 10_000 {
		t.Errorf("only %d numbers took the quick path", quick)
	}
}

func BenchmarkParse(b *testing.B) {
	parser := mustParser(b, "CN")
	for i := 0; b.Loop(); i++ {
		if _, err := parser.Parse(strconv.Itoa(13800000000 + i%100_000_000)); err != nil {
			b.Fatal(err)
		}
	}
}
