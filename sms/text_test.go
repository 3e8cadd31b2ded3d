package sms

import (
	"bytes"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func TestCountParts(t *testing.T) {
	a := func(n int) string { return strings.Repeat("a", n) }
	for _, test := range []struct {
		name, text string
		want       int
	}{
		{"full GSM part", a(160), 1},
		{"one more", a(161), 2},
		{"escape fits", a(158) + "€", 1},
		{"escape does not fit", a(159) + "€", 2},
		{"escape moves whole to the next part", a(152) + "€" + a(152), 3},
		{"35 emoji", strings.Repeat("😀", 35), 1},
		{"36 emoji", strings.Repeat("😀", 36), 2},
		{"surrogate pairs stay whole", strings.Repeat("😀", 67), 3},
		{"a curly quote", a(99) + "’", 2},
		{"70 Chinese characters", strings.Repeat("你", 70), 1},
		{"135 Chinese characters", strings.Repeat("你", 135), 3},
	} {
		if got := CountParts(test.text); got != test.want {
			t.Errorf("%s: %d parts, want %d", test.name, got, test.want)
		}
	}
}

func TestGSMCodes(t *testing.T) {
	encoding, parts := Split("@£$_¤¡§¿Az€{à")
	want := []byte{0x00, 0x01, 0x02, 0x11, 0x24, 0x40, 0x5F, 0x60, 0x41, 0x7A, 0x1B, 0x65, 0x1B, 0x28, 0x7F}
	if encoding != GSM7 || !bytes.Equal(parts[0], want) {
		t.Errorf("got encoding %d, % x", encoding, parts[0])
	}
	for _, text := range []string{"`", "\x1b", "\t", "ë"} {
		if encoding, _ := Split(text); encoding != UCS2 {
			t.Errorf("%q is not in the GSM alphabet", text)
		}
	}
}

func TestPartsFitAndLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		alphabet := rapid.SampledFrom([]string{"ab€[", "a€你😀"}).Draw(t, "alphabet")
		length := rapid.IntRange(1, 500).Draw(t, "length")
		text := rapid.StringOfN(rapid.RuneFrom([]rune(alphabet)), length, length, -1).Draw(t, "text")

		encoding, parts := Split(text)
		if len(parts) != CountParts(text) {
			t.Fatalf("split into %d parts, counted %d", len(parts), CountParts(text))
		}
		limit := map[Encoding][2]int{GSM7: {160, 153}, UCS2: {140, 134}}[encoding][min(len(parts)-1, 1)]
		var joined strings.Builder
		for _, part := range parts {
			if len(part) > limit {
				t.Fatalf("a part of %d bytes, over %d", len(part), limit)
			}
			// Each part is decoded alone, so a pair that was cut would not come back.
			if encoding == GSM7 {
				joined.WriteString(strings.NewReplacer("\x1b\x65", "€", "\x1b\x3c", "[").Replace(string(part)))
				continue
			}
			decoded, err := unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder().Bytes(part)
			if err != nil {
				t.Fatal(err)
			}
			joined.Write(decoded)
		}
		if joined.String() != text {
			t.Fatalf("the parts read %q", joined.String())
		}
	})
}
