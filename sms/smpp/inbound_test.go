package smpp

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/smpp/internal/pdu"
)

func TestReceiptsAsSMSCsWriteThem(t *testing.T) {
	for _, test := range []struct {
		ids, answerID, text string
		options             map[uint16][]byte
		want                sms.Delivery
	}{
		{"same", "A7", "id:A7 sub:001 dlvrd:001 submit date:2701020304 done date:2701020305 stat:DELIVRD err:000 Text:id:9 stat:UNDELIV", nil, sms.Delivered},
		{"same", "A7", "ID: A7 Stat: undeliv\x00", nil, sms.Undelivered},
		{"same", "A7", "id:A7 stat:MK:0012", nil, sms.Undelivered},
		{"same", "A7", "id:A7 stat:ACCEPTD", nil, sms.EnRoute},
		{"same", "A7", "id:1 stat:UNDELIV", map[uint16][]byte{pdu.TagReceiptedID: []byte("A7\x00"), pdu.TagState: {2}}, sms.Delivered},
		{"decimal", "1a2b3c", "id:0001715004 stat:DELIVRD", nil, sms.Delivered},
		{"decimal", "00FFFFFFFFFFFFFFFFFF", "id:4722366482869645213695 stat:EXPIRED", nil, sms.Undelivered},
		{"hex", "0001715004", "id:1A2B3C stat:DELIVRD", nil, sms.Delivered},
	} {
		form := idForms[test.ids]
		got := form.readReceipt(pdu.Message{Data: []byte(test.text), Options: test.options})
		if got.Delivery != test.want || !slices.Contains(got.CarrierIDs, form.submitted(test.answerID)) {
			t.Errorf("%q gave %+v", test.text, got)
		}
	}
}

func FuzzReceipt(f *testing.F) {
	f.Add([]byte("id:0001715004 sub:001 stat:DELIVRD err:000 Text:x"), []byte("1a\x00"), byte(0))
	f.Add([]byte("\x00i\x00d\x00:\xd8"), []byte{}, byte(pdu.CodingUCS2))
	f.Add([]byte("\x05\x00\x03"), []byte{0xFF}, byte(pdu.CodingGBK))
	f.Fuzz(func(t *testing.T, data, id []byte, coding byte) {
		m := pdu.Message{Data: data, Coding: coding, Class: coding & pdu.HasHeader, Options: map[uint16][]byte{pdu.TagReceiptedID: id, pdu.TagState: id}}
		if !utf8.ValidString(textOf(m)) {
			t.Fatal("a reply's text is not UTF-8")
		}
		for _, form := range []idForm{{}, idForms["decimal"], idForms["hex"]} {
			receipt := form.readReceipt(m)
			for _, word := range append(receipt.CarrierIDs, receipt.Detail) {
				if len(word) > 200 || strings.ContainsFunc(word, func(r rune) bool { return r < ' ' || r > '~' }) {
					t.Fatalf("%q cannot be stored and shown", word)
				}
			}
		}
	})
}
