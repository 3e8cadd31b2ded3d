package sms

import (
	"testing"
	"unicode/utf8"
)

func FuzzNumber(f *testing.F) {
	for _, seed := range []string{"13800138000", "+44 20 7946 0000", "'008613800138000.0", "1.38001E+10", "（138）００１３-8000"} {
		f.Add(seed)
	}
	parser := mustParser(f, "CN")
	f.Fuzz(func(t *testing.T, typed string) {
		ParseFromCarrier(typed, "CN")
		if number, err := parser.Parse(typed); err == nil {
			if again, err := parser.Parse(number.String()); again != number {
				t.Fatalf("%s reads back as %s: %v", number, again, err)
			}
		}
	})
}

func FuzzText(f *testing.F) {
	f.Add("Stop, thanks! {€}", false)
	f.Add("退订😀", true)
	f.Fuzz(func(t *testing.T, text string, chinese bool) {
		to := map[bool]Number{true: 8613800138000, false: 442079460000}[chinese]
		IntentOf(to, text)
		if !utf8.ValidString(text) {
			return
		}
		encoding, parts := Split(to, text)
		room := map[bool][2]int{true: {140, 134}, false: {160, 153}}[encoding == UCS2][min(max(len(parts)-1, 0), 1)]
		for _, part := range parts {
			if len(part) > room || len(parts) != CountParts(to, text) {
				t.Fatalf("%d parts are billed for %q", CountParts(to, text), parts)
			}
		}
	})
}
