package wordlist

import (
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// gap is what stood before a letter.
type gap uint8

const (
	joined gap = iota
	// marked is for punctuation or a symbol, and for a change between a script with spaces and one without.
	marked
	spaced
)

// folded is a text's letters and digits, without case, width or accents.
type folded struct {
	letters []rune
	// gaps has one entry for each letter, and one for the end.
	gaps []gap
}

// hasSpaces reports whether a letter's script parts its words.
func hasSpaces(r rune) bool {
	if r >= 0x4E00 && r <= 0x9FFF { // most of Han, without a search
		return false
	}
	return r < 0x0E00 || !unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar)
}

func fold(text string) folded {
	f := folded{make([]rune, 0, len(text)), make([]gap, 0, len(text)+1)}
	before, lastHadSpaces := spaced, false
	for _, r := range norm.NFKC.String(text) {
		if r >= 0xC0 && r < 0x2000 && unicode.Is(unicode.Latin, r) {
			r, _ = utf8.DecodeRuneInString(norm.NFD.String(string(r)))
		}
		switch {
		case unicode.IsLetter(r), unicode.IsDigit(r), r >= 0x0900 && r < 0x1AB0 && unicode.IsMark(r): // Asian vowel signs are marks
			if hasSpaces(r) != lastHadSpaces {
				before, lastHadSpaces = max(before, marked), !lastHadSpaces
			}
			f.letters, f.gaps, before = append(f.letters, unicode.ToLower(r)), append(f.gaps, before), joined
		case unicode.IsSpace(r):
			before = spaced
		case !unicode.In(r, unicode.Cf, unicode.M): // what cannot be seen parts nothing
			before = max(before, marked)
		}
	}
	f.gaps = append(f.gaps, spaced)
	return f
}

// Letters returns a text as words are looked for in it.
func Letters(text string) string { return string(fold(text).letters) }

// Matcher finds the words of one list. A nil one finds none.
type Matcher struct {
	words     []string
	automaton *automaton
	// ending is the place in words of the one that ends in a state.
	ending map[int32]int
}

// Compile returns the matcher of some words.
func Compile(words []string) *Matcher {
	if len(words) == 0 {
		return nil
	}
	letters := make([][]rune, len(words))
	for i, word := range words {
		letters[i] = fold(word).letters
	}
	a, ends := build(letters)
	m := &Matcher{words: words, automaton: a, ending: map[int32]int{}}
	for i, end := range ends {
		if twin, taken := m.ending[end]; !taken || len(words[i]) > len(words[twin]) { // "free money" finds "freemoney" too
			m.ending[end] = i
		}
	}
	return m
}

// Words returns up to limit of its words.
func (m *Matcher) Words(limit int) []string {
	if m == nil {
		return nil
	}
	return m.words[:min(len(m.words), limit)]
}

func (m *Matcher) find(text folded) string {
	for state, end := range m.automaton.matches(text.letters, text.mayStart) {
		if word := m.words[m.ending[state]]; text.holds(word, end) {
			return word
		}
	}
	return ""
}

func (f folded) mayStart(place int) bool {
	return f.gaps[place] != joined || !hasSpaces(f.letters[place])
}

// holds reports whether a word's letters, found before a place, stand there as that word.
func (f folded) holds(word string, end int) bool {
	own := fold(word)
	start := end - len(own.letters)
	if !f.mayStart(start) || hasSpaces(f.letters[end-1]) && f.gaps[end] == joined {
		return false
	}
	// "c a s i n o" is the word spelled out, but "the rapist" is two others.
	strayed, allApart := false, true
	for i, r := range own.letters {
		if i > 0 && hasSpaces(r) {
			strayed = strayed || f.gaps[start+i] == spaced && own.gaps[i] == joined
			allApart = allApart && f.gaps[start+i] != joined
		}
	}
	return !strayed || allApart
}

// Screen is the lists that one text is held against.
type Screen []*Matcher

// With returns the screen with one more list.
func (s Screen) With(m *Matcher) Screen {
	if m == nil {
		return s
	}
	return append(slices.Clip(s), m)
}

// Find returns a word of the lists that a text holds, or nothing.
func (s Screen) Find(text string) string {
	if len(s) == 0 {
		return ""
	}
	f := fold(text)
	for _, m := range s {
		if word := m.find(f); word != "" {
			return word
		}
	}
	return ""
}
