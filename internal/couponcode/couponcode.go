// Package couponcode makes and reads the codes of coupons.
package couponcode

import (
	"crypto/rand"
	"encoding/binary"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// Code is 60 random bits. It is written as 12 characters of Crockford's base 32, which has no
// two that look alike, and which GSM-7 holds. The zero code is none.
type Code int64

const (
	alphabet = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
	length   = 12
)

// New returns a random code. It starts with a letter, so that no spreadsheet takes it for a number.
func New() Code {
	var random [8]byte
	for {
		_, _ = rand.Read(random[:]) // never fails
		if code := Code(binary.BigEndian.Uint64(random[:]) >> 4); code>>(5*(length-1)) >= 10 {
			return code
		}
	}
}

// Append writes the code, or for none a stand-in of the same length.
func (c Code) Append(text []byte) []byte {
	if c == 0 {
		return append(text, strings.Repeat("X", length)...)
	}
	for shift := 5 * (length - 1); shift >= 0; shift -= 5 {
		text = append(text, alphabet[c>>shift&31])
	}
	return text
}

func (c Code) String() string { return string(c.Append(nil)) }

var lookAlikes = strings.NewReplacer("O", "0", "I", "1", "L", "1", "-", "")

// Parse reads a code as people type it, and returns zero for what is none.
func Parse(typed string) (code Code) {
	typed = lookAlikes.Replace(strings.ToUpper(strings.Join(strings.FieldsFunc(width.Fold.String(typed), unicode.IsSpace), "")))
	if len(typed) != length {
		return 0
	}
	for _, character := range []byte(typed) {
		digit := strings.IndexByte(alphabet, character)
		if digit < 0 {
			return 0
		}
		code = code<<5 | Code(digit)
	}
	return code
}
