package smpp_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/sms"
)

type peerEvent struct {
	Event, From, To, Header, Text string
	Port, Coding, Status          int
}

// startPeer runs an SMSC whose codec is npm's smpp, and returns what it reports.
func startPeer(t *testing.T) <-chan peerEvent {
	if _, err := os.Stat("testdata/peer/node_modules/smpp"); err != nil {
		t.Fatal("npm's smpp is not installed: run `make test`")
	}
	cmd := exec.Command("node", "testdata/peer/smsc.js")
	cmd.Stderr = t.Output()
	input, err := cmd.StdinPipe()
	testenv.Check(t, err)
	output, err := cmd.StdoutPipe()
	testenv.Check(t, err)
	testenv.Check(t, cmd.Start())
	t.Cleanup(func() { _ = input.Close(); _ = cmd.Wait() })

	events := make(chan peerEvent, 100)
	go func() {
		defer close(events)
		for decoder := json.NewDecoder(output); ; {
			var event peerEvent
			if decoder.Decode(&event) != nil {
				return
			}
			events <- event
		}
	}()
	return events
}

func TestAgainstAnIndependentSMSC(t *testing.T) {
	events := startPeer(t)
	c := open(t, fmt.Sprintf("smpp://volley:p%%40ss%%2Fw@127.0.0.1:%d?rate=100&window=2&from=Shop", testenv.Receive(t, events).Port))
	if link, reply := testenv.Receive(t, events), testenv.Receive(t, events); link.Event != "link answered" || reply.Status != 0 {
		t.Errorf("its own requests got %+v and %+v", link, reply)
	}

	const gsm = "@£$¥èéùìòÇ\nØø\rÅåΔ_ΦΓΛΩΠΨΣΘΞÆæßÉ !\"#¤%&'()*+,-./09:;<=>?¡AZÄÖÑÜ§¿azäöñüà^{}\\[~]|€"
	a := func(n int) string { return strings.Repeat("a", n) }
	for _, test := range []struct {
		coding int
		parts  []string
	}{
		{0, []string{gsm}},
		{0, []string{a(152), "€" + a(151), "end"}},
		{8, []string{"你好, Zoë 😀"}},
		{8, []string{strings.Repeat("😀", 33), "😀" + strings.Repeat("你", 65), "好"}},
	} {
		result := send(t.Context(), c, sms.Message{To: british, Text: strings.Join(test.parts, ""), Reference: 0xAB})[0]
		if result.Outcome != sms.Accepted || len(result.CarrierIDs) != len(test.parts) || !strings.HasPrefix(result.CarrierIDs[0], "peer-") {
			t.Fatalf("got %+v", result)
		}
		for i, text := range test.parts {
			want := peerEvent{Event: "submit", From: "5/0 Shop", To: "1/1 447400123456", Coding: test.coding, Text: text}
			if len(test.parts) > 1 {
				want.Header = fmt.Sprintf("0003ab%02x%02x", len(test.parts), i+1)
			}
			if got := testenv.Receive(t, events); got != want {
				t.Errorf("it read %+v\nwant    %+v", got, want)
			}
		}
	}

	results := send(t.Context(), c, text(8613800130058), text(8613800130011), text(8613800130008), text(phone))
	if want := []sms.Outcome{sms.Throttled, sms.Rejected, sms.Temporary, sms.Accepted}; !slices.Equal(outcomes(results), want) {
		t.Errorf("got %+v", results)
	}
	testenv.Check(t, c.Close())
	for event := testenv.Receive(t, events); event.Event != "unbind"; event = testenv.Receive(t, events) {
		if event.Event == "" {
			t.Fatal("it saw no unbind")
		}
	}
}

func TestPartsAgreeWithTwiliosCalculator(t *testing.T) {
	random, texts := rand.New(rand.NewPCG(1, 2)), make([]string, 2000)
	alphabets := [][]string{{"a", "€", "é", " ", "{"}, {"a", "你", "😀", "’"}, {"a", "👨‍👩‍👧", "🇨🇳", "e\u0301", "👍🏽"}}
	for i := range texts {
		for alphabet, n := alphabets[i%len(alphabets)], random.IntN(400); n >= 0; n-- {
			texts[i] += alphabet[random.IntN(len(alphabet))*random.IntN(2)]
		}
	}
	input, _ := json.Marshal(texts)
	cmd := exec.Command("node", "testdata/peer/parts.js")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), t.Output()
	output, err := cmd.Output()
	var want []int
	testenv.Check(t, errors.Join(err, json.Unmarshal(output, &want)))
	for i, text := range texts {
		if got := sms.CountParts(british, text); got != want[i] {
			t.Fatalf("%q: %d parts, and Twilio counts %d", text, got, want[i])
		}
	}
}
