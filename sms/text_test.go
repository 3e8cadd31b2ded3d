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
		if got := CountParts(0, test.text); got != test.want {
			t.Errorf("%s: %d parts, want %d", test.name, got, test.want)
		}
	}
}

func TestMainlandChinaBillsByTheCharacter(t *testing.T) {
	for text, want := range map[string]int{
		"【某某商城】" + strings.Repeat("好", 58) + "拒收请回复R": 1, "【某某商城】" + strings.Repeat("好", 59) + "拒收请回复R": 2,
		strings.Repeat("a", 70): 1, strings.Repeat("a", 71): 2, strings.Repeat("a", 135): 3,
	} {
		if got := CountParts(8613800138000, text); got != want {
			t.Errorf("%s: %d parts, want %d", text, got, want)
		}
	}
}

func TestIntentOf(t *testing.T) {
	const china, britain Number = 8613800138000, 447400123456
	for want, texts := range map[Intent][]string{
		Stop:  {" stop ", "Stop, thanks!", "opt out", "OPT-OUT", "退订", "ｔｄ", "R", "请退订，谢谢", "Please stop texting me", "Arrêt", "STOP STOP", "请不要再发了，退订", "回复R"},
		Start: {"START", "Start please"},
		"":    {"Can't stop shopping here", "cancel my order", "stop by tomorrow", "怎么退订会员", "", "thanks"},
	} {
		for _, text := range texts {
			if got := IntentOf(china, text); got != want {
				t.Errorf("%q: got %q, want %q", text, got, want)
			}
		}
	}
	if IntentOf(britain, "N") != "" || IntentOf(britain, "quit") != Stop {
		t.Error("single letters count only in mainland China, and words everywhere")
	}
}

func TestGSMCodes(t *testing.T) {
	encoding, parts := Split(0, "@£$_¤¡§¿Az€{à")
	want := []byte{0x00, 0x01, 0x02, 0x11, 0x24, 0x40, 0x5F, 0x60, 0x41, 0x7A, 0x1B, 0x65, 0x1B, 0x28, 0x7F}
	if encoding != GSM7 || !bytes.Equal(parts[0], want) {
		t.Errorf("got encoding %d, % x", encoding, parts[0])
	}
	for _, text := range []string{"`", "\x1b", "\t", "ë"} {
		if encoding, _ := Split(0, text); encoding != UCS2 {
			t.Errorf("%q is not in the GSM alphabet", text)
		}
	}
}

func TestPartsFitAndLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		alphabet := rapid.SampledFrom([]string{"ab€[", "a€你😀"}).Draw(t, "alphabet")
		length := rapid.IntRange(1, 500).Draw(t, "length")
		text := rapid.StringOfN(rapid.RuneFrom([]rune(alphabet)), length, length, -1).Draw(t, "text")

		encoding, parts := Split(0, text)
		if len(parts) != CountParts(0, text) {
			t.Fatalf("split into %d parts, counted %d", len(parts), CountParts(0, text))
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
