package sms

import (
	"cmp"
	"encoding/binary"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// Encoding is the alphabet in which a text travels.
type Encoding uint8

// A text is sent as GSM7 when that alphabet has all of its characters.
const (
	GSM7 Encoding = iota
	UCS2
)

// MaxParts is the most parts that one message may have.
const MaxParts = 32

const (
	gsmEscape = 0x1B
	// gsmAlphabet lists the characters of GSM 03.38 in the order of their codes.
	gsmAlphabet = "@£$¥èéùìòÇ\nØø\rÅåΔ_ΦΓΛΩΠΨΣΘΞ\x1bÆæßÉ !\"#¤%&'()*+,-./0123456789:;<=>?" +
		"¡ABCDEFGHIJKLMNOPQRSTUVWXYZÄÖÑÜ§¿abcdefghijklmnopqrstuvwxyzäöñüà"
)

type gsmCharacter struct{ code, septets byte }

var gsmTable = func() (table ['€' + 1]gsmCharacter) {
	for code, r := range []rune(gsmAlphabet) {
		if code != gsmEscape {
			table[r] = gsmCharacter{byte(code), 1}
		}
	}
	for r, code := range map[rune]byte{
		'\f': 0x0A, '^': 0x14, '{': 0x28, '}': 0x29, '\\': 0x2F, '[': 0x3C, '~': 0x3D, ']': 0x3E, '|': 0x40, '€': 0x65,
	} {
		table[r] = gsmCharacter{code, 2}
	}
	return table
}()

func (e Encoding) String() string { return [...]string{GSM7: "gsm7", UCS2: "ucs2"}[e] }

// NeedsUCS2 reports whether GSM7 lacks a character.
func NeedsUCS2(r rune) bool { return int(r) >= len(gsmTable) || gsmTable[r].septets == 0 }

// EncodingOf returns the encoding in which a text travels to a number. Mainland China
// counts 70 characters to a part, Latin ones too, so there a longer text goes as UCS2.
func EncodingOf(to Number, text string) Encoding {
	alone, _ := UCS2.capacity()
	if strings.ContainsFunc(text, NeedsUCS2) || to.InMainlandChina() && utf8.RuneCountInString(text) > alone {
		return UCS2
	}
	return GSM7
}

// capacity returns the units that fit a lone part, and each part of several.
func (e Encoding) capacity() (alone, concatenated int) {
	if e == GSM7 {
		return 160, 153
	}
	return 70, 67
}

func (e Encoding) units(r rune) int {
	if e == GSM7 {
		return int(gsmTable[r].septets)
	}
	return utf16.RuneLen(r)
}

// mayJoin is false for the common characters that never make one glyph with a neighbour.
func mayJoin(r rune) bool {
	return r >= 0x300 && (r < 0x2010 || r > 0x2027) && (r < 0x3000 || r > 0x3029) && (r < 0x4E00 || r > 0x9FFF) && (r < 0xFF01 || r > 0xFF60)
}

// cuts returns the offsets in text at which the second and later parts start. It packs whole
// characters, so it never parts an escape, a surrogate pair, or a glyph such as a flag.
func (e Encoding) cuts(text string) (cuts []int) {
	alone, concatenated := e.capacity()
	joining := e == UCS2 && strings.ContainsFunc(text, mayJoin)
	total, used, glyphEnd := 0, 0, 0
	for offset, r := range text {
		units := e.units(r)
		needed := units
		if joining && offset >= glyphEnd && r != '\r' {
			glyph, _, _, _ := uniseg.FirstGraphemeClusterInString(text[offset:], -1)
			if glyphEnd = offset + len(glyph); len(glyph) > utf8.RuneLen(r) {
				needed = min(len(utf16.Encode([]rune(glyph))), concatenated)
			}
		}
		if used+needed > concatenated {
			cuts, used = append(cuts, offset), 0
		}
		used += units
		total += units
	}
	if total <= alone {
		return nil
	}
	return cuts
}

func (e Encoding) encode(text string) []byte {
	data := make([]byte, 0, 2*len(text))
	if e == UCS2 {
		for _, unit := range utf16.Encode([]rune(text)) {
			data = binary.BigEndian.AppendUint16(data, unit)
		}
		return data
	}
	for _, r := range text {
		if gsmTable[r].septets == 2 {
			data = append(data, gsmEscape)
		}
		data = append(data, gsmTable[r].code)
	}
	return data
}

// CountParts returns the number of parts in which a text travels to a number, and is billed.
func CountParts(to Number, text string) int {
	// No character takes more UCS-2 units than bytes, or more than two septets.
	if alone, _ := UCS2.capacity(); len(text) <= alone {
		return 1
	}
	return len(EncodingOf(to, text).cuts(text)) + 1
}

// Split encodes text and cuts it into parts: GSM7 with one septet in each
// byte, or UCS2 as big-endian UTF-16.
func Split(to Number, text string) (Encoding, [][]byte) {
	encoding := EncodingOf(to, text)
	var parts [][]byte
	start := 0
	for _, end := range append(encoding.cuts(text), len(text)) {
		parts = append(parts, encoding.encode(text[start:end]))
		start = end
	}
	return encoding, parts
}

var gsmCharacters = func() map[gsmCharacter]rune {
	characters := map[gsmCharacter]rune{}
	for r, c := range gsmTable {
		if c.septets > 0 {
			characters[c] = rune(r)
		}
	}
	return characters
}()

// Decode is the reverse of [Split], for one part. What is not of the encoding becomes U+FFFD.
func (e Encoding) Decode(data []byte) string {
	if e == UCS2 {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = binary.BigEndian.Uint16(data[2*i:])
		}
		return string(utf16.Decode(units))
	}
	var text []rune
	for i := 0; i < len(data); i++ {
		c := gsmCharacter{data[i], 1}
		if data[i] == gsmEscape && i+1 < len(data) {
			i++
			c = gsmCharacter{data[i], 2}
		}
		text = append(text, cmp.Or(gsmCharacters[c], utf8.RuneError))
	}
	return string(text)
}
