// Package channeltest holds any [sms.Channel] to its contract. Give [Run] a fake of your carrier.
package channeltest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/volley/volley/sms"
)

const patience = time.Minute

// Script is called once for each message that reaches the fake, and returns the outcome that its answer
// has to provoke. For [sms.Unknown] the fake takes the message, and drops the connection. It may block.
type Script func(to sms.Number) sms.Outcome

// Carrier is a fake, and the channel that is open to it.
type Carrier struct {
	Channel sms.Channel
	// Report sends a final receipt for a message that the fake took, and Reply a message from a person.
	// Each returns the callback that carries it, or nil if it went over the channel's own link. Either may be nil.
	Report func(m sms.Message, result sms.Result, delivery sms.Delivery) *http.Request
	Reply  func(from sms.Number, text string) *http.Request
	// Stop, if set, takes the fake off the network.
	Stop func()
}

// Suite describes one kind of channel.
type Suite struct {
	// Start opens a channel with env, and a window of at least 10, to a new fake.
	Start func(t *testing.T, env sms.Env, script Script) Carrier
	// Lacks are the outcomes that the carrier has no answer for.
	Lacks []sms.Outcome
}

// Run runs the suite.
func Run(t *testing.T, suite Suite) {
	for name, test := range map[string]func(*testing.T, Suite){
		"each answer is classed": answers, "each message has one result": results, "an ended context": cancelling,
		"a carrier that is down": outage, "receipts and replies": inbound,
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t, suite) })
	}
}

type trial struct {
	*testing.T
	Carrier
	received chan sms.Inbound

	mu   sync.Mutex
	seen map[sms.Number]int
}

func start(t *testing.T, suite Suite, script Script) *trial {
	tr := &trial{T: t, received: make(chan sms.Inbound, 1000), seen: map[sms.Number]int{}}
	env := sms.Env{Logger: slog.New(slog.NewTextHandler(t.Output(), nil)), PublicURL: "https://volley.example"}
	env.Receive = func(_ context.Context, _ sms.Info, in sms.Inbound) error { tr.received <- in; return nil }
	tr.Carrier = suite.Start(t, env, func(to sms.Number) sms.Outcome {
		tr.mu.Lock()
		tr.seen[to]++
		tr.mu.Unlock()
		return script(to)
	})
	t.Cleanup(func() { _ = tr.Channel.Close() })
	tr.await("the channel to be ready", tr.Channel.Ready)
	return tr
}

func accept(sms.Number) sms.Outcome { return sms.Accepted }

func (tr *trial) await(what string, done func() bool) {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tr.Fatal("gave up waiting for ", what)
		}
	}
}

func (tr *trial) times(m sms.Message) int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.seen[m.To]
}

func message(i int) sms.Message {
	return sms.Message{
		ID: fmt.Sprint("batch.", i), To: 8613800138000 + sms.Number(i), Text: "Secret 验证码 & more", Attempt: 1,
		Template: &sms.Template{Code: "SMS_1", SignName: "某某", Vars: map[string]string{"text": "Secret 验证码 & more"}},
	}
}

func (tr *trial) send(ctx context.Context, messages ...sms.Message) (all []sms.Result) {
	var reporting atomic.Bool
	tr.Channel.Send(ctx, messages, func(some []sms.Result) {
		if reporting.Swap(true) {
			tr.Error("two reports at once")
		}
		all = append(all, some...)
		reporting.Store(false)
	})
	slices.SortFunc(all, func(a, b sms.Result) int { return a.Index - b.Index })
	for i := range max(len(all), len(messages)) {
		if len(all) != len(messages) || all[i].Index != i {
			tr.Errorf("%d messages had the results %+v", len(messages), all)
			return make([]sms.Result, len(messages))
		} else if detail := all[i].Detail; strings.Contains(detail, "Secret") || strings.Contains(detail, "13800138") {
			tr.Errorf("the detail %q gives the message away", detail)
		}
	}
	return all
}

func answers(t *testing.T, suite Suite) {
	for _, want := range []sms.Outcome{sms.Accepted, sms.Throttled, sms.AccountFault, sms.Temporary, sms.Rejected, sms.OptedOut, sms.Unknown} {
		if slices.Contains(suite.Lacks, want) {
			continue
		}
		first, second := message(0), message(1)
		tr := start(t, suite, func(to sms.Number) sms.Outcome {
			return map[sms.Number]sms.Outcome{first.To: sms.Accepted, second.To: want}[to]
		})
		tr.send(t.Context(), first) // so that the second finds a used connection, on which clients like to repeat
		if got := tr.send(t.Context(), second)[0]; got.Outcome != want || tr.times(second) != 1 || (got.Detail == "") != (want == sms.Accepted) {
			t.Errorf("got %+v after %d requests; want the outcome %d after one", got, tr.times(second), want)
		}
	}
}

func results(t *testing.T, suite Suite) {
	tr := start(t, suite, accept)
	var callers sync.WaitGroup
	for caller := range 3 {
		callers.Go(func() {
			var messages []sms.Message
			for i := range 120 {
				messages = append(messages, message(120*caller+i))
			}
			for i, result := range tr.send(t.Context(), messages...) {
				if result.Outcome != sms.Accepted || tr.times(messages[i]) != 1 {
					t.Errorf("got %+v after %d requests", result, tr.times(messages[i]))
				}
			}
		})
	}
	callers.Wait()
}

func cancelling(t *testing.T, suite Suite) {
	ctx, cancel := context.WithCancel(t.Context())
	returned := make(chan struct{})
	defer close(returned)
	tr := start(t, suite, func(sms.Number) sms.Outcome { cancel(); <-returned; return sms.Accepted })
	if got := tr.send(ctx, message(0))[0]; got.Outcome != sms.Unknown {
		t.Errorf("what was under way is %+v", got)
	}
	if got := tr.send(ctx, message(1))[0]; got.Outcome != sms.Unavailable {
		t.Errorf("what had not begun is %+v", got)
	}
}

func outage(t *testing.T, suite Suite) {
	tr := start(t, suite, accept)
	if tr.Stop != nil {
		tr.Stop()
		tr.await("a message to be unavailable", func() bool { return tr.send(t.Context(), message(0))[0].Outcome == sms.Unavailable })
	}
}

// take returns what a callback carries, or else what comes over the link.
func (tr *trial) take(callback *http.Request) sms.Inbound {
	if callback == nil {
		tr.await("a receipt or a reply", func() bool { return len(tr.received) > 0 })
		return <-tr.received
	}
	channel, ok := tr.Channel.(sms.Callbacks)
	if !ok {
		tr.Fatal("the channel takes no callbacks")
	}
	body, _ := io.ReadAll(callback.Body)
	bare := httptest.NewRequest(callback.Method, callback.URL.Path, nil)
	if _, err := channel.ReadCallback(bare, body); !errors.Is(err, sms.ErrForged) {
		tr.Errorf("without its headers and its query, the callback got %v", err)
	}
	in, err := channel.ReadCallback(callback, body)
	answer := httptest.NewRecorder()
	if channel.Acknowledge(answer); err != nil || answer.Code/100 != 2 {
		tr.Fatalf("the callback got %v and %d", err, answer.Code)
	}
	return in
}

func inbound(t *testing.T, suite Suite) {
	tr := start(t, suite, accept)
	for i, want := range []sms.Delivery{sms.Delivered, sms.Undelivered} {
		if m := message(i); tr.Report != nil {
			result := tr.send(t.Context(), m)[0]
			got := tr.take(tr.Report(m, result, want)).Receipts
			if len(got) != 1 || got[0].Delivery != want ||
				got[0].MessageID != m.ID && !slices.ContainsFunc(got[0].CarrierIDs, func(id string) bool { return slices.Contains(result.CarrierIDs, id) }) {
				t.Errorf("the receipt for %+v is %+v", result, got)
			}
		}
	}
	for _, text := range []string{"STOP & [go] é", "退订"} {
		if from := message(0).To; tr.Reply != nil {
			if got := tr.take(tr.Reply(from, text)).Replies; len(got) != 1 || got[0].From != from || got[0].Text != text {
				t.Errorf("the reply %q is %+v", text, got)
			}
		}
	}
}
