package sms

import (
	"encoding/binary"
	"strings"
	"unicode/utf16"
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

// EncodingOf returns the encoding in which text travels.
func EncodingOf(text string) Encoding {
	if strings.ContainsFunc(text, NeedsUCS2) {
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

// cuts returns the offsets in text at which the second and later parts start.
// It packs whole characters, so it never parts an escape or a surrogate pair.
func (e Encoding) cuts(text string) []int {
	alone, concatenated := e.capacity()
	var cuts []int
	total, used := 0, 0
	for offset, r := range text {
		units := e.units(r)
		if used+units > concatenated {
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

// CountParts returns the number of parts in which text travels.
func CountParts(text string) int {
	// No character takes more UCS-2 units than bytes, or more than two septets.
	if alone, _ := UCS2.capacity(); len(text) <= alone {
		return 1
	}
	return len(EncodingOf(text).cuts(text)) + 1
}

// Split encodes text and cuts it into parts: GSM7 with one septet in each
// byte, or UCS2 as big-endian UTF-16.
func Split(text string) (Encoding, [][]byte) {
	encoding := EncodingOf(text)
	var parts [][]byte
	start := 0
	for _, end := range append(encoding.cuts(text), len(text)) {
		parts = append(parts, encoding.encode(text[start:end]))
		start = end
	}
	return encoding, parts
}
