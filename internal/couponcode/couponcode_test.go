package couponcode_test

import (
	"strings"
	"testing"

	"github.com/volley/volley/internal/couponcode"
)

func TestCodesUseEveryBitAndReadBackAsTyped(t *testing.T) {
	var ones, zeros couponcode.Code
	for range 1000 {
		code := couponcode.New()
		ones, zeros = ones|code, zeros|^code
		text := code.String()
		typed := strings.NewReplacer("0", "o", "1", "l").Replace(strings.ToLower(" " + text[:4] + "-" + text[4:8] + " " + text[8:]))
		if couponcode.Parse(typed) != code || text[0] < 'A' {
			t.Fatalf("%s, typed as %q, reads as %s", text, typed, couponcode.Parse(typed))
		}
	}
	if ones&zeros != 1<<60-1 {
		t.Errorf("only the bits %b vary", ones&zeros)
	}
	for _, text := range []string{"", "ABC", "UUUUUUUUUUUU", "ABCDEFGHJKMNP"} {
		if couponcode.Parse(text) != 0 {
			t.Errorf("%q reads as a code", text)
		}
	}
}
