package smpp_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"log/slog"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/smpp"
	"github.com/volley/volley/sms/smpp/smpptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const phone, british sms.Number = 8613800138000, 447400123456

func startSMSC(t *testing.T, script func(smpptest.Part) smpptest.Answer) *smpptest.Server {
	t.Parallel()
	server, err := smpptest.Start(script)
	testenv.Check(t, err)
	t.Cleanup(server.Close)
	return server
}

func dial(t *testing.T, address string, logger *slog.Logger) *smpp.Channel {
	parsed, err := url.Parse(address)
	testenv.Check(t, err)
	c, err := smpp.Open(parsed, sms.Env{Logger: logger, Receive: func(context.Context, sms.Info, sms.Inbound) error { return nil }})
	testenv.Check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func open(t *testing.T, address string) *smpp.Channel {
	c := dial(t, address, testenv.Logger(t))
	testenv.Eventually(t, "the bind", c.Ready)
	return c
}

func text(to sms.Number) sms.Message { return sms.Message{To: to, Text: "hello"} }

func send(ctx context.Context, c sms.Channel, messages ...sms.Message) (results []sms.Result) {
	c.Send(ctx, messages, func(some []sms.Result) { results = append(results, some...) })
	slices.SortFunc(results, func(a, b sms.Result) int { return a.Index - b.Index })
	return results
}

func outcomes(results []sms.Result) (all []sms.Outcome) {
	for _, result := range results {
		all = append(all, result.Outcome)
	}
	return all
}

func wantOutcomes(t *testing.T, results []sms.Result, want ...sms.Outcome) {
	t.Helper()
	if !slices.Equal(outcomes(results), want) {
		t.Fatalf("got %+v, want the outcomes %v", results, want)
	}
}

func TestTheWindowIsFilledAndNeverExceeded(t *testing.T) {
	server := startSMSC(t, func(smpptest.Part) smpptest.Answer { return smpptest.Answer{Delay: 20 * time.Millisecond} })
	c := open(t, server.URL("rate=unlimited&window=5"))
	long := sms.Message{To: british, Text: strings.Repeat("a", 7*153)}
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			if got := outcomes(send(t.Context(), c, long, text(phone))); !slices.Equal(got, []sms.Outcome{sms.Accepted, sms.Accepted}) {
				t.Errorf("got %v", got)
			}
		})
	}
	callers.Wait()
	if stats := server.Stats(); stats.Parts != 32 || stats.MostUnanswered != 5 {
		t.Errorf("got %+v", stats)
	}
}

func TestOnlyTheRefusedPartGoesAgain(t *testing.T) {
	throttled := false
	server := startSMSC(t, func(part smpptest.Part) (answer smpptest.Answer) {
		if part.Number == 2 && !throttled {
			throttled, answer.Status = true, smpptest.Throttled
		}
		return answer
	})
	c := open(t, server.URL("rate=unlimited"))
	message := sms.Message{To: phone, Text: strings.Repeat("你", 150), Reference: 7}
	first := send(t.Context(), c, message)
	wantOutcomes(t, first, sms.Throttled)
	message.Taken = first[0].Taken
	wantOutcomes(t, send(t.Context(), c, message), sms.Accepted)
	if log := server.Log(); len(log) != 4 || log[3].Number != 2 || log[3].Reference != 7 || log[3].Data != log[1].Data {
		t.Errorf("got %+v", log)
	}
}

func TestALostLinkLosesOnlyWhatWasWrittenAndBindsAgain(t *testing.T) {
	server := startSMSC(t, func(part smpptest.Part) smpptest.Answer { return smpptest.Answer{HangUp: part.To == "2"} })
	c := open(t, server.URL("rate=unlimited&window=1"))
	wantOutcomes(t, send(t.Context(), c, text(1), text(2), text(3)), sms.Accepted, sms.Unknown, sms.Unavailable)
	testenv.Eventually(t, "the second bind", c.Ready)
	wantOutcomes(t, send(t.Context(), c, text(3)), sms.Accepted)
	if stats := server.Stats(); stats.Parts != 3 || stats.Binds != 2 {
		t.Errorf("got %+v", stats)
	}
}

func TestOneSilentAnswerTouchesNoOther(t *testing.T) {
	server := startSMSC(t, func(part smpptest.Part) smpptest.Answer { return smpptest.Answer{Silent: part.To == "1"} })
	c := open(t, server.URL("rate=unlimited&window=1&timeout=1s"))
	wantOutcomes(t, send(t.Context(), c, text(1), text(2)), sms.Unknown, sms.Accepted)
}

func TestCancellingGivesUpWithoutSendingMore(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server := startSMSC(t, func(smpptest.Part) smpptest.Answer { cancel(); return smpptest.Answer{Silent: true} })
	c := open(t, server.URL("rate=unlimited&window=1"))
	wantOutcomes(t, send(ctx, c, text(1), text(2)), sms.Unknown, sms.Unavailable)
}

func TestAnUnbindWaitsForTheAnswersOnTheirWay(t *testing.T) {
	server := startSMSC(t, func(smpptest.Part) smpptest.Answer { return smpptest.Answer{Delay: 300 * time.Millisecond} })
	c := open(t, server.URL("rate=unlimited"))
	results := make(chan []sms.Result)
	go func() { results <- send(t.Context(), c, text(1)) }()
	testenv.Eventually(t, "the submit", func() bool { return server.Stats().Parts == 1 })
	server.Unbind()
	wantOutcomes(t, testenv.Receive(t, results), sms.Accepted)
	testenv.Eventually(t, "the second bind", func() bool { return server.Stats().Binds == 2 })
}

func TestNotBoundMeansBindAgain(t *testing.T) {
	server := startSMSC(t, func(smpptest.Part) smpptest.Answer { return smpptest.Answer{Status: smpptest.NotBound} })
	wantOutcomes(t, send(t.Context(), open(t, server.URL("rate=unlimited")), text(1)), sms.Unavailable)
	testenv.Eventually(t, "the second bind", func() bool { return server.Stats().Binds == 2 })
}

func TestASilentLinkIsDropped(t *testing.T) {
	proxy := testenv.NewProxy(t, startSMSC(t, nil).URL("rate=unlimited&keepalive=200ms"))
	c := open(t, proxy.URL)
	proxy.DropReplies()
	testenv.Eventually(t, "the link to be dropped", func() bool { return !c.Ready() })
	proxy.Mend()
	testenv.Eventually(t, "the next bind", c.Ready)
}

type lines chan string

func (l lines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestAWrongPasswordIsLoggedWithoutIt(t *testing.T) {
	address := strings.Replace(startSMSC(t, nil).URL("rate=1"), smpptest.Password, "hunter2", 1)
	log := make(lines, 1)
	c := dial(t, address, slog.New(slog.NewTextHandler(log, nil)))
	if line := testenv.Receive(t, log); !strings.Contains(line, "invalid password") || strings.Contains(line, "hunter2") {
		t.Errorf("logged %s", line)
	}
	wantOutcomes(t, send(t.Context(), c, text(1)), sms.Unavailable)
}

func TestTLSTrustsOnlyTheNamedAuthorityAndBindsShareTheLoad(t *testing.T) {
	t.Parallel()
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: certified.TLS.Certificates})
	testenv.Check(t, err)
	smsc := smpptest.Serve(listener, func(smpptest.Part) smpptest.Answer { return smpptest.Answer{Delay: 100 * time.Millisecond} })
	t.Cleanup(smsc.Close)
	authority := filepath.Join(t.TempDir(), "ca.pem")
	testenv.Check(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw}), 0o600))

	address := strings.Replace(smsc.URL("rate=unlimited&window=9&binds=3"), "smpp:", "smpp+tls:", 1)
	distrustful, c := dial(t, address, testenv.Logger(t)), open(t, address+"&ca="+authority)
	testenv.Eventually(t, "three binds", func() bool { return smsc.Stats().Binds == 3 })
	wantOutcomes(t, send(t.Context(), c, slices.Repeat([]sms.Message{text(phone)}, 9)...), slices.Repeat([]sms.Outcome{sms.Accepted}, 9)...)
	if stats := smsc.Stats(); distrustful.Ready() || stats.Binds != 3 || stats.MostUnanswered > 3 {
		t.Errorf("the channel without the authority is ready: %v; the SMSC has %+v", distrustful.Ready(), stats)
	}
}
