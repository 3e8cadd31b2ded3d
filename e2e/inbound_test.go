package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/fakecarrier"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/inbound"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/smpp/smpptest"
)

func (d *deployment) callBack(request *http.Request, want int) {
	d.Helper()
	response, err := http.DefaultClient.Do(request)
	testenv.Check(d, err)
	defer response.Body.Close()
	if response.StatusCode != want && (want != http.StatusOK || response.StatusCode != http.StatusNoContent) {
		d.Fatalf("a callback got %s, want %d", response.Status, want)
	}
}

// awaitInbound returns when all that an SMSC has offered is stored, and every receipt has been tried.
func (d *deployment) awaitInbound(smsc *smpptest.Server) {
	d.Helper()
	testenv.Eventually(d, "the inbox", func() bool {
		return smsc.Stats().Unacknowledged == 0 && testenv.Count(d, d.db, `SELECT count(*) FROM receipt_inbox WHERE tries = 0`) == 0
	})
}

func TestReceiptsInAnyOrderOnlyMoveForward(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=unlimited&receipt_ids=decimal&timeout=1s", func(part smpptest.Part) smpptest.Answer {
		return smpptest.Answer{Silent: strings.HasSuffix(part.To, "3"), Delay: map[bool]time.Duration{true: 700 * time.Millisecond}[strings.HasSuffix(part.To, "0")]}
	})
	report := func(person, number int, state string) {
		for _, part := range smsc.Log() {
			if id, _ := strconv.ParseUint(part.ID, 16, 64); part.To == strconv.Itoa(8613800000000+person) && int(part.Number) == number {
				smsc.Report(part, fmt.Sprintf("%010d", id), state)
			}
		}
	}
	d.run()
	b := d.send(people(0, 5), "--text", strings.Repeat("你", 71))
	d.awaitParts(smsc, 10)
	report(0, 1, "DELIVRD") // before the answers
	report(0, 2, "DELIVRD")
	d.finish(b)

	report(1, 1, "UNDELIV")
	report(1, 2, "DELIVRD")
	for range 2 {
		report(2, 2, "DELIVRD")
	}
	report(3, 1, "DELIVRD") // whose answers were lost
	report(3, 2, "DELIVRD")
	d.awaitStates(b, counts{batch.Delivered: 2, batch.Undelivered: 1, batch.Sent: 2})

	report(0, 1, "ENROUTE")
	report(0, 2, "UNDELIV")
	report(1, 1, "DELIVRD")
	report(2, 1, "DELIVRD")
	d.awaitInbound(smsc)
	d.wantCounts(d.finish(b), counts{batch.Delivered: 3, batch.Undelivered: 1, batch.Sent: 1})

	// What cannot be stored is not acknowledged.
	d.database.Cut()
	report(4, 1, "DELIVRD")
	report(4, 2, "DELIVRD")
	time.Sleep(500 * time.Millisecond)
	if left := smsc.Stats().Unacknowledged; left != 2 {
		t.Errorf("without a database, %d of 2 receipts are left to the SMSC", left)
	}
	d.database.Mend()
	testenv.Eventually(t, "the receipts to be taken", func() bool { smsc.OfferAgain(); return smsc.Stats().Unacknowledged == 0 })
	d.awaitStates(b, counts{batch.Delivered: 4, batch.Undelivered: 1})
}

func TestCallbacksSettleTheUnknownUnlessForged(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	d.start("scheduler")
	d.volley("merchant", "update", "shop", "--signature", "商城")
	d.volley("template", "create", "hello", "--text", "Hi {{name}}", "--approved", "aliyun=SMS_1")
	for i, protocol := range []fakecarrier.Protocol{fakecarrier.Twilio, fakecarrier.Aliyun, fakecarrier.Gateway} {
		carrier := d.overHTTP(protocol, func(sms.Number) sms.Outcome { return sms.Unknown })
		worker := d.start("worker")
		b := d.finish(volleyJSON[batch.Batch](d, "send", d.file("phone,name\n"+strings.Join(people(10*i, 2), "\n")), "--category", "notification", "--template", "hello"))
		d.wantCounts(b, counts{batch.Unknown: 2})
		log := carrier.Log()

		for _, forged := range []*http.Request{carrier.Receipt(log[0], sms.Undelivered), carrier.Reply(log[0].To, "10690001", "STOP")} {
			forged.URL.RawQuery = strings.Replace(forged.URL.RawQuery, "hunter2", "hunter3", 1)
			for _, proof := range []string{"X-Twilio-Signature", "Webhook-Signature", "Authorization"} {
				forged.Header.Set(proof, "v1,AAAA")
			}
			d.callBack(forged, http.StatusForbidden)
		}
		d.callBack(carrier.Receipt(log[0], sms.Delivered), http.StatusOK)
		d.callBack(carrier.Receipt(log[1], sms.Undelivered), http.StatusOK)
		d.awaitStates(b, counts{batch.Delivered: 1, batch.Undelivered: 1})
		worker.Stop(syscall.SIGTERM)
	}
	if stored := testenv.Count(t, d.db, `SELECT (SELECT count(*) FROM replies) + (SELECT count(*) FROM opt_outs)`); stored != 0 {
		t.Errorf("forged replies stored %d rows", stored)
	}
}

func (d *deployment) replies(args ...string) []inbound.Reply {
	return volleyJSON[httpapi.Page[inbound.Reply]](d, append([]string{"reply"}, args...)...).Items
}

func TestStopHoldsForEveryMerchantOfTheSenderUntilStart(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=unlimited&from=10690001&name=smsc", nil)
	d.run()
	offer := func(first, count int) batch.Batch {
		return d.finish(d.send(people(first, count), "--category", "marketing"))
	}
	reply := func(person int, text string) {
		smsc.Reply(strconv.Itoa(8613800000000+person), "10690001", text)
		d.awaitInbound(smsc)
	}
	shop := d.Settings
	offer(0, 2)
	d.newMerchant("rival")
	offer(1, 1)

	reply(0, "Can't stop shopping here")
	reply(1, "ｔｄ")
	if own := d.replies("list"); len(own) != 0 {
		t.Errorf("the rival reads %+v", own)
	}
	if unassigned := d.replies("unassigned"); len(unassigned) != 1 || unassigned[0].Intent != sms.Stop {
		t.Errorf("the operator reads %+v", unassigned)
	}
	d.wantCounts(offer(1, 1), counts{batch.Skipped: 1})

	d.Settings = shop
	if own := d.replies("list"); len(own) != 1 || own[0].Text != "Can't stop shopping here" || own[0].MessageID == "" {
		t.Errorf("the shop reads %+v", own)
	}
	d.volley("contact", "import", d.file("phone\n13800000001"), "--consent-source", "form")
	d.wantRefusal("START", "optout", "remove", "13800000001")
	d.wantCounts(offer(0, 2), counts{batch.Sent: 1, batch.Skipped: 1})
	d.wantCounts(d.finish(d.send(people(1, 1))), counts{batch.Sent: 1})
	reply(1, "start")
	d.wantCounts(offer(1, 1), counts{batch.Sent: 1})

	// A worker has already claimed and planned the slice with these two.
	d.volley("optout", "import", d.file("手机号\n13800000050\nnonsense"))
	d.finish(d.send(people(149, 1)))
	d.volley("channel", "rate", "smsc", "20")
	before, b := smsc.Stats().Parts, d.send(people(50, 100), "--category", "marketing")
	d.awaitParts(smsc, before+1)
	reply(149, "STOP")
	d.volley("optout", "add", "13800000148")
	d.wantCounts(d.finish(b), counts{batch.Sent: 97, batch.Skipped: 3})
	if exported := d.volley("optout", "export"); strings.Count(exported, "\n") != 4 || !strings.Contains(exported, "13800000149") || !strings.Contains(exported, ",reply,") {
		t.Errorf("the export is %q", exported)
	}
}

func TestMarketingWaitsForTheMorningAndIsSignedOnce(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	carrier := d.overHTTP(fakecarrier.Gateway, nil)
	d.run()
	opens := time.Now().In(time.FixedZone("China", 8*3600)).Add(2 * time.Hour).Truncate(time.Minute)
	d.volley("merchant", "update", "shop", "--signature", "Acme", "--sending-hours", opens.Format("15:04-")+opens.Add(time.Hour).Format("15:04"))

	if p := volleyJSON[campaign.Preview](d, d.sending(people(0, 2), "--category", "marketing", "--dry-run")...); p.LimitedBy != "sending_hours" || !p.ExpectedFinish.Equal(opens) {
		t.Errorf("the preview is %+v", p)
	}
	b := d.awaitWaiting(d.send(people(0, 2), "--category", "marketing"), "sending_hours")
	if b.Waiting.Until.Sub(opens).Abs() > time.Minute {
		t.Errorf("it waits until %v, not %v", b.Waiting.Until, opens)
	}
	soon := d.sending(people(2, 1), "--category", "marketing", "--expires-at", time.Now().Add(time.Hour).Format(time.RFC3339))
	if p := volleyJSON[campaign.Preview](d, append(soon, "--dry-run")...); p.Skipped["expired"] != 1 {
		t.Errorf("the preview is %+v", p)
	}
	d.wantCounts(d.finish(volleyJSON[batch.Batch](d, soon...)), counts{batch.Skipped: 1})
	d.finish(d.send([]string{"13800000003,Wu", "+447400123455,Al"}))
	if len(carrier.Log()) != 2 {
		t.Fatalf("at night the carrier got %+v", carrier.Log())
	}

	d.volley("merchant", "update", "shop", "--sending-hours", "any")
	d.wantCounts(d.finish(b), counts{batch.Sent: 2})
	d.finish(d.send([]string{"+447400123456,Ann"}, "--category", "marketing"))
	d.finish(d.send([]string{"13800000004,Li"}, "--category", "marketing", "--text", "【Acme】{{name}}，拒收请回复R"))
	d.finish(d.send([]string{"+447400123457,Bo"}, "--category", "marketing", "--text", "Acme sale! Text STOP to end"))
	texts := map[sms.Number]string{}
	for _, taken := range carrier.Log() {
		texts[taken.To] = taken.Text
	}
	for number, want := range map[sms.Number]string{
		8613800000000: "【Acme】Hi N0拒收请回复R", 8613800000003: "【Acme】Hi Wu", 8613800000004: "【Acme】Li，拒收请回复R",
		447400123455: "Hi Al", 447400123456: "Acme: Hi Ann Reply STOP to opt out", 447400123457: "Acme sale! Text STOP to end",
	} {
		if texts[number] != want {
			t.Errorf("%v got %q, want %q", number, texts[number], want)
		}
	}
}

func (d *deployment) awaitStates(b batch.Batch, want counts) {
	d.Helper()
	d.await(b, fmt.Sprint("the counts ", want), func(b batch.Batch) bool {
		maps.DeleteFunc(b.Counts, func(_ batch.State, count int) bool { return count == 0 })
		return maps.Equal(b.Counts, want)
	})
}
