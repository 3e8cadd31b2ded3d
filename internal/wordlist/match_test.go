package wordlist

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestWordsAreFoundThroughDisguisesAndNotInsideOthers(t *testing.T) {
	screen := Screen{Compile([]string{"casino", "赌博", "free money", "ass", "therapist", "代开vip"})}
	for text, want := range map[string]string{
		"Visit our CASINO!": "casino", "ｃａｓｉｎｏ": "casino", "c a s i n o": "casino", "c-a.s_i*no": "casino", "cas\u200bino": "casino", "Cásíno": "casino",
		"来casino玩": "casino", "网上赌 博平台": "赌博", "赌😀博": "赌博", "FREE   money": "free money", "freemoney": "free money", "可代开 VIP会员": "代开vip",
		"classic passes, then an ass": "ass",
		"casinos":                     "", "a classic assortment": "", "the rapist": "", "carefree money": "", "博赌": "", "cl\u200bass": "", "": "",
	} {
		if got := screen.Find(text); got != want {
			t.Errorf("%q: found %q, want %q", text, got, want)
		}
	}
}

func TestTheAutomatonAgreesWithAPlainSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringMatching(`[ab]{1,4}|[赌博]{2,4}`), 1, 8).Draw(t, "words")
		text := rapid.StringMatching(`([ab]{1,5}[赌博]{1,4}){0,4}`).Draw(t, "text")
		latin := strings.FieldsFunc(text, func(r rune) bool { return r > 'z' })
		want := slices.ContainsFunc(words, func(word string) bool {
			return slices.Contains(latin, word) || word[0] > 'z' && strings.Contains(text, word)
		})
		if got := (Screen{Compile(words)}).Find(text); (got != "") != want {
			t.Fatalf("found %q", got)
		}
	})
}

func FuzzWords(f *testing.F) {
	f.Add("free money", "可代开 ＶＩＰ é")
	f.Fuzz(func(t *testing.T, typed, text string) {
		if word, err := Tidy(typed); err == nil {
			screen := Screen{Compile([]string{word})}
			if screen.Find(text); screen.Find(word) != word {
				t.Fatalf("%q is not found in itself", word)
			}
		}
	})
}
