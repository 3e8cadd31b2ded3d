package batch

import (
	"encoding/hex"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/volley/volley/sms"
)

func unpackAll(data []byte) (changes []Change, err error) {
	err = unpackChanges(data, sliceSize, func(c Change) { changes = append(changes, c) })
	return changes, err
}

func TestChangesSurvivePacking(t *testing.T) {
	few := func(values ...string) *rapid.Generator[string] { return rapid.SampledFrom(values) }
	status := rapid.Custom(func(t *rapid.T) Status {
		return Status{
			State: rapid.SampledFrom(States[:]).Draw(t, "state"), Reason: few("", "a").Draw(t, "reason"),
			Detail: few("", strings.Repeat("详", 200)).Draw(t, "detail"), ResentIn: few("", "b").Draw(t, "resent"),
			Handover: rapid.SampledFrom([]Handover{{}, {"c", "", 1_800_000_000, 1, 45e6}, {"c", "f", 1_800_000_000, 2, 45e6}}).Draw(t, "handover"),
			Attempts: rapid.IntRange(0, 300).Draw(t, "attempts"), Failures: rapid.IntRange(0, 1).Draw(t, "failures"),
			Charged: rapid.Bool().Draw(t, "charged"), Taken: sms.PartSet(rapid.Uint32().Draw(t, "taken")),
			Receipted: sms.PartSet(rapid.Uint32Range(0, 3).Draw(t, "receipted")),
			NotBefore: rapid.SampledFrom([]time.Time{{}, time.UnixMilli(1_800_000_000_123).UTC()}).Draw(t, "not before"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		statuses := rapid.SliceOfN(status, 1, 3).Draw(t, "statuses")
		want := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Change {
			c := Change{Index: rapid.IntRange(0, sliceSize-1).Draw(t, "index"), Status: rapid.SampledFrom(statuses).Draw(t, "status")}
			c.Status.CarrierIDs = append(c.Status.CarrierIDs, rapid.SliceOfN(rapid.String(), 0, 3).Draw(t, "ids")...)
			return c
		}), 1, 20).Draw(t, "changes")
		data := packChanges(want)
		if got, err := unpackAll(data); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v", got, err)
		}
		if got, err := unpackAll(data[:len(data)-1]); err == nil {
			t.Fatalf("a cut entry gave %+v", got)
		}
	})
}

// These bytes are in users' databases: they must stay readable.
func TestStoredFormatOne(t *testing.T) {
	stored, _ := hex.DecodeString("01" + "02" + "91aafdf3d8fa01" + "01" + "02426f" + "09" + "00" + "03" + "00" + "00" + "00" + "01" + "0172" + "0164" + "0131")
	want := []Recipient{{Line: 2, Phone: 8613800138001, Values: []string{"Bo"}, Code: 9}, {Line: 3, Skip: &Skip{Reason: "r", Detail: "d", Typed: "1"}}}
	if got, err := unpackRecipients(stored, 2); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}

	stored, _ = hex.DecodeString("01" + "05" + "010161" + "08" + "00" + "06" + "0172" + "0164" + "0163" + "0166" + "07" + "02" + "09" + "0162" + "04" + "03" + "01" + "02" + "01" + "00" + "06" + "00" + "00" + "01")
	status := Status{State: Dead, Reason: "r", Detail: "d", Handover: Handover{"c", "f", 7, 2, 9}, ResentIn: "b", Attempts: 4, Failures: 3, Charged: true, Taken: 2, Receipted: 1}
	first := status
	first.CarrierIDs, first.Code = []string{"a"}, 8
	if got, err := unpackAll(stored); err != nil || !reflect.DeepEqual(got, []Change{{5, first}, {6, status}}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestSeenSetAgreesWithAMap(t *testing.T) {
	set, model := SeenSet{}, map[[2]int]bool{}
	for i := range 50_000 {
		pair := [2]int{i * 7919 % 10_007, i % 3}
		if set.Add(sms.Number(pair[0]), []byte{byte(pair[1])}) == model[pair] {
			t.Fatalf("wrong at %d", i)
		}
		model[pair] = true
	}
}

func TestComposing(t *testing.T) {
	const china, america = 8613800138000, 12025550123
	for _, test := range []struct {
		text  string
		phone sms.Number
		want  string
	}{
		{"Hi {{ name }}, {{NAME}}: {{code}}", america, "Hi O'Neil {{code}}, O'Neil {{code}}: 7"},
		{"{{code}} }} {", china, "【店】7 }} {"},
		{"【店】{{code}}", china, "【店】7"},
	} {
		composer, err := (&Header{Text: test.text, Dressing: Dressing{Signature: "店"}, Variables: []string{"name", "code"}}).Composer()
		if got := composer.Text(Recipient{Phone: test.phone, Values: []string{"O'Neil {{code}}", "7"}}, 0); err != nil || got != test.want {
			t.Errorf("%q: got %q, %v", test.text, got, err)
		}
	}
}
