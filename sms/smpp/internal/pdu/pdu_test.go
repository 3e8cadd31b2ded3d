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
		want := Submit{
			From: address.Draw(t, "from"), To: address.Draw(t, "to"), Class: rapid.Byte().Draw(t, "class"),
			Coding: rapid.Byte().Draw(t, "coding"), Data: rapid.SliceOfN(rapid.Byte(), 1, 160).Draw(t, "data"),
		}
		wire := PDU{Command: SubmitSM, Sequence: 7, Body: want.Encode()}.Append(nil)
		packet, err := Read(bufio.NewReader(bytes.NewReader(wire)))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := DecodeSubmit(packet.Body); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v", got, err)
		}

		cut := rapid.IntRange(0, len(packet.Body)-1).Draw(t, "cut")
		if _, err := DecodeSubmit(packet.Body[:cut]); err == nil {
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
