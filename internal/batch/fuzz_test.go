package batch

import (
	"reflect"
	"strings"
	"testing"
)

func FuzzUnpack(f *testing.F) {
	f.Add(packChanges([]Change{{3, Status{State: Sent, CarrierIDs: []string{"a"}, Handover: Handover{Channel: "c", Parts: 2}}}, {Index: 4, Status: Status{State: Dead}}}))
	f.Add(packRecipients([]Recipient{{Line: 1, Phone: 8613800138000, Values: []string{"A"}}, {Line: 2, Skip: &Skip{Reason: "r"}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if recipients, err := unpackRecipients(data, 2); err == nil {
			if again, err := unpackRecipients(packRecipients(recipients), 2); err != nil || len(again) != 2 || again[1].Phone != recipients[1].Phone {
				t.Fatalf("%+v comes back as %+v: %v", recipients, again, err)
			}
		}
		if changes, err := unpackAll(data); err == nil {
			if again, err := unpackAll(packChanges(changes)); err != nil || !reflect.DeepEqual(again, changes) {
				t.Fatalf("%+v comes back as %+v: %v", changes, again, err)
			}
		}
	})
}

func FuzzTemplate(f *testing.F) {
	f.Add("Hi {{ name }}, {{NAME}} {{coupon}} }} {")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseTemplate(text, nil, nil)
		if err == nil && (len(parsed.literals) != len(parsed.slots)+1 || strings.Contains(strings.Join(parsed.literals, " "), "{{")) {
			t.Fatalf("got %+v", parsed)
		}
	})
}
