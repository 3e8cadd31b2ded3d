package pdu

import (
	"bufio"
	"bytes"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

func TestSubmitSurvivesTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		address := rapid.Custom(func(t *rapid.T) Address {
			return Address{rapid.Byte().Draw(t, "ton"), rapid.Byte().Draw(t, "npi"), rapid.StringMatching(`[0-9A-Z]{0,20}`).Draw(t, "value")}
		})
		want := Message{
			From: address.Draw(t, "from"), To: address.Draw(t, "to"), Class: rapid.Byte().Draw(t, "class"),
			Coding: rapid.Byte().Draw(t, "coding"), Data: rapid.SliceOfN(rapid.Byte(), 1, 160).Draw(t, "data"),
		}
		wire := PDU{Command: SubmitSM, Sequence: 7, Body: want.Encode()}.Append(nil)
		packet, err := Read(bufio.NewReader(bytes.NewReader(wire)))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := DecodeMessage(packet); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v", got, err)
		}

		cut := rapid.IntRange(0, len(packet.Body)-1).Draw(t, "cut")
		if _, err := DecodeMessage(PDU{Body: packet.Body[:cut]}); err == nil {
			t.Fatal("a cut body was taken")
		}
		if _, err := Read(bufio.NewReader(bytes.NewReader(wire[:cut]))); err == nil {
			t.Fatal("a cut packet was taken")
		}
	})
}

func TestAnotherProtocolIsRefused(t *testing.T) {
	if _, err := Read(bufio.NewReader(bytes.NewBufferString("HTTP/1.1 400 Bad Request\r\n\r\n"))); err == nil {
		t.Error("HTTP was read as SMPP")
	}
}

func FuzzDecode(f *testing.F) {
	m := Message{From: Address{1, 1, "86138"}, Data: []byte("hi"), Options: map[uint16][]byte{TagState: {2}, TagPayload: []byte("long")}}
	f.Add(PDU{Command: DeliverSM, Body: m.Encode()}.Append(nil))
	f.Add(PDU{Command: DataSM, Body: []byte{0, 1, 1, 0, 1, 1, 0, 4, 0, 0, 0x04, 0x24, 0xFF, 0xFF}}.Append(nil))
	f.Fuzz(func(t *testing.T, wire []byte) {
		packet, err := Read(bufio.NewReader(bytes.NewReader(wire)))
		if err != nil {
			return
		} else if !bytes.HasPrefix(wire, packet.Append(nil)) {
			t.Fatalf("%+v is not what came", packet)
		}
		m, err := DecodeMessage(packet)
		if err != nil || len(m.Data) > 255 {
			return
		}
		if again, err := DecodeMessage(PDU{Body: m.Encode()}); err != nil || again.From != m.From || !bytes.Equal(again.Data, m.Data) {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}
