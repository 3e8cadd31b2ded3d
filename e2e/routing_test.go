package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/fakecarrier"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/smpp/smpptest"
)

// overHTTP starts a carrier, and makes it the channel of the workers and of a new API.
func (d *deployment) overHTTP(protocol fakecarrier.Protocol, script func(sms.Number) sms.Outcome) *fakecarrier.Server {
	listen := testenv.FreeAddress(d)
	carrier := protocol.Start(d, "http://"+listen, script)
	d.set("VOLLEY_CHANNELS", carrier.ChannelURL("rate=unlimited"))
	d.set("VOLLEY_PUBLIC_URL", carrier.PublicURL)
	d.start("api", "VOLLEY_LISTEN="+listen)
	return carrier
}

func (d *deployment) awaitChannel(name, state string) (found channel.Status) {
	d.Helper()
	testenv.Eventually(d, name+" to be "+state, func() bool {
		return slices.ContainsFunc(volleyJSON[httpapi.Page[channel.Status]](d, "channel", "list").Items, func(c channel.Status) bool {
			found = c
			return c.Name == name && c.State == state
		})
	})
	return found
}

// accepted counts how often carriers have taken a message for each number.
func accepted(carriers ...*fakecarrier.Server) map[sms.Number]int {
	times := map[sms.Number]int{}
	for _, carrier := range carriers {
		for _, taken := range carrier.Log() {
			if taken.Outcome == sms.Accepted || taken.Outcome == sms.Unknown {
				times[taken.To]++
			}
		}
	}
	return times
}

func TestMessagesTakeTheChannelThatFits(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	aliyun, twilio := fakecarrier.Aliyun.Start(t, "", nil), fakecarrier.Twilio.Start(t, "", nil)
	d.set("VOLLEY_CHANNELS", aliyun.ChannelURL("rate=unlimited&prefix=86&price=0.04")+" "+twilio.ChannelURL("rate=unlimited&prefix=44&category=notification&price=0.5"))
	d.volley("merchant", "update", "shop", "--signature", "商城", "--sender", "Shop")
	d.run()

	rows := []string{"13800000001,Li", "13800000002,Wu", "+447400123456,Ann", "+33612345678,Luc"}
	d.wantRefusal("approved code for the channel aliyun", d.sending(rows, "--category", "marketing")...)
	d.wantRefusal("no_channel", "message", "send", "13800000001", "--category", "notification", "--text", "Hi")
	d.volley("template", "create", "hello", "--text", "Hi {{name}}", "--approved", "aliyun=SMS_1")
	d.wantRefusal("opt-out notice", "message", "send", "13800000001", "--category", "marketing", "--template", "hello", "--var", "name=Li")
	send := []string{"send", d.file("phone,name\n" + strings.Join(rows, "\n")), "--category", "notification", "--template", "hello"}
	if p := volleyJSON[campaign.Preview](d, append(send, "--dry-run")...); p.Cost != 0.58 || p.Skipped["no_channel"] != 1 || len(p.Channels) != 2 {
		t.Errorf("the preview is %+v", p)
	}
	d.wantCounts(d.finish(volleyJSON[batch.Batch](d, send...)), counts{batch.Sent: 3, batch.Skipped: 1})
	if log := aliyun.Log(); len(log) != 2 || log[0].From != "商城" || !strings.Contains(log[0].Text, `SMS_1`) || !strings.Contains(log[0].Text, `"name":"Li"`) {
		t.Errorf("Aliyun has %+v", log)
	}
	if log := twilio.Log(); len(log) != 1 || log[0].From != "Shop" || log[0].Text != "Hi Ann" {
		t.Errorf("Twilio has %+v", log)
	}
}

func TestWeightsShareTheTrafficAndAnOperatorSteersIt(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	big, small := d.carrier("", nil), d.carrier("", nil)
	d.set("VOLLEY_CHANNELS", big.URL("rate=unlimited&name=big&weight=3")+" "+small.URL("rate=unlimited&name=small&weight=1"))
	d.run()
	d.awaitChannel("big", channel.Ready)
	d.awaitChannel("small", channel.Ready)
	d.wantCounts(d.finish(d.send(people(0, 2000))), counts{batch.Sent: 2000})
	first := big.Stats().Parts
	if first < 1400 || first > 1600 {
		t.Errorf("weights of 3 and 1 gave the first %d of 2000", first)
	}

	d.volley("channel", "pause", "big")
	d.volley("channel", "pause", "small")
	d.volley("channel", "rate", "small", "100")
	time.Sleep(time.Second) // the promise to operators
	b := d.awaitWaiting(d.send(people(2000, 100)), "channel_unavailable")
	d.volley("channel", "resume", "small")
	d.wantCounts(d.finish(b), counts{batch.Sent: 100})
	log := small.Log()[2000-first:]
	if len(log) != 100 || log[99].At.Sub(log[0].At) < 850*time.Millisecond {
		t.Errorf("at 100 a second, the channel that was not paused got %d in %v", len(log), log[len(log)-1].At.Sub(log[0].At))
	}
	if c := volleyJSON[channel.Status](d, "channel", "rate", "small", "default"); c.Rate != 0 {
		t.Errorf("back at its URL's rate it is %+v", c)
	}
	d.wantRefusal("not_found", "channel", "pause", "none")
}

func TestAnAccountFaultHoldsTheChannelAndFailsNothing(t *testing.T) {
	t.Parallel()
	for _, fault := range []sms.Outcome{sms.AccountFault, sms.Temporary} {
		d := deploy(t, "VOLLEY_RETRY_DELAYS=1s,1s,1s")
		var mended atomic.Bool
		carrier := d.overHTTP(fakecarrier.Gateway, func(sms.Number) sms.Outcome {
			if mended.Load() {
				return sms.Accepted
			}
			return fault
		})
		worker := d.run()
		b := d.send(people(0, 500))
		if c := d.awaitChannel("gateway", channel.Held); c.Detail == "" {
			t.Errorf("it does not say why: %+v", c)
		}
		testenv.Check(t, worker.Await("a channel is held"))
		d.awaitWaiting(b, "channel_unavailable")
		tried := len(carrier.Log())
		testenv.Eventually(t, "a probe", func() bool { return len(carrier.Log()) > tried })
		if tried = len(carrier.Log()); tried > 70 {
			t.Errorf("a held channel got %d calls", tried)
		}
		mended.Store(true)
		d.wantCounts(d.finish(b), counts{batch.Sent: 500})
		d.awaitChannel("gateway", channel.Ready)
	}
}

func TestOnlyWhatCertainlyWasNotSentFailsOver(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	outcomes := []sms.Outcome{sms.Accepted, sms.Temporary, sms.AccountFault, sms.Rejected, sms.OptedOut, sms.Unknown}
	first := fakecarrier.Gateway.Start(t, "", func(to sms.Number) sms.Outcome { return outcomes[to%10] })
	backup := fakecarrier.Twilio.Start(t, "", nil)
	d.set("VOLLEY_CHANNELS", first.ChannelURL("rate=unlimited&from=10690001")+" "+backup.ChannelURL("rate=unlimited"))
	d.run()
	d.wantCounts(d.finish(d.send(people(0, len(outcomes)))), counts{batch.Sent: 3, batch.Failed: 1, batch.Skipped: 1, batch.Unknown: 1})
	if got := fmt.Sprint(accepted(backup)); got != "map[+8613800000001:1 +8613800000002:1]" {
		t.Errorf("the backup took %s", got)
	}

	// The carrier's word holds for every category and merchant of that sender.
	d.newMerchant("rival")
	calls := len(first.Log())
	d.wantCounts(d.finish(d.send(people(4, 1), "--category", "verification")), counts{batch.Skipped: 1})
	if len(first.Log()) != calls {
		t.Error("the carrier was asked again")
	}

	first.Close()
	d.wantCounts(d.finish(d.send(people(100, 300))), counts{batch.Sent: 300})
	for number, times := range accepted(first, backup) {
		if times > 1 {
			t.Errorf("%v was texted %d times", number, times)
		}
	}
}

func TestAllPartsTakeOneChannel(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	var refused atomic.Bool
	first := d.carrier("", func(part smpptest.Part) (answer smpptest.Answer) {
		if part.Number == 2 && !refused.Swap(true) {
			answer.Status = smpptest.SystemError
		}
		return answer
	})
	backup := d.carrier("", nil)
	d.set("VOLLEY_CHANNELS", first.URL("rate=unlimited&name=first")+" "+backup.URL("rate=unlimited&name=backup"))
	d.run()
	d.awaitChannel("first", channel.Ready)
	d.awaitChannel("backup", channel.Ready)
	d.wantCounts(d.finish(d.send(people(0, 1), "--text", strings.Repeat("你", 71))), counts{batch.Sent: 1})
	if len(first.Log()) != 3 || len(backup.Log()) != 0 {
		t.Errorf("the first has %+v, and the backup %+v", first.Log(), backup.Log())
	}
}
