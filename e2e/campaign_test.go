package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/quota"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/internal/usage"
)

func (d *deployment) preview(rows []string, flags ...string) campaign.Preview {
	d.Helper()
	return volleyJSON[campaign.Preview](d, d.sending(rows, append(flags, "--dry-run")...)...)
}

func TestThePreviewAgreesWithTheSendAndTheBill(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=1000&price=0.045&name=main", nil)
	d.atNoon()
	d.run()
	d.volley("rule", "update", "phone-notification", "--limit", "2")
	d.volley("ban", "add", "phone", "13800000001")
	d.volley("optout", "add", "13800000003")
	d.finish(d.send([]string{"13800000002,A", "13800000002,B", "13800000004,A"}))
	rows := append(people(0, 1200), "13800000000,N0", "12345,Bad", "13800000004,Again", "13900000000,", "+447400123456,O’Neil", "+447400123457,Bo")
	billed := 3

	for _, category := range []string{"notification", "marketing"} {
		flags := []string{"--category", category, "--text", strings.Repeat("a", 99) + " {{name}}"}
		skippedFile := filepath.Join(t.TempDir(), "skipped.csv")
		p := d.preview(rows, append(flags, "--skipped", skippedFile)...)
		if smsc.Stats().Parts != billed {
			t.Fatal("the preview has sent")
		}
		b, skipped := d.finish(d.send(rows, flags...)), map[string]int{}
		for _, m := range d.messages(b, batch.Skipped) {
			skipped[m.Reason]++
		}
		billed += p.Parts
		if p.Total != b.Total || p.Reachable != b.Counts[batch.Sent] || !maps.Equal(p.Skipped, skipped) || len(skipped) != 5 || billed != smsc.Stats().Parts {
			t.Errorf("the preview said %+v\nand the send gave %v, %v and %d parts", p, b.Counts, skipped, smsc.Stats().Parts)
		}
		if c := p.CostlyCharacters; len(c) != 1 || c[0].Character != "’" || c[0].FirstLine != 1206 || p.Samples[0].Parts != 2 || p.Encodings["gsm7"] != 1 {
			t.Errorf("it names %+v, with the samples %+v", c, p.Samples)
		}
		if p.Quota.After != volleyJSON[quota.Status](d, "quota").BulkRemaining || fmt.Sprintf("%.3f", p.Cost) != fmt.Sprintf("%.3f", 0.045*float64(p.Parts)) {
			t.Errorf("it said %+v and %v", p.Quota, p.Cost)
		}
		if file, _ := os.ReadFile(skippedFile); strings.Count(string(file), "\n") != 1+b.Counts[batch.Skipped] || !strings.Contains(string(file), "12345,Bad,1203,invalid_number") {
			t.Errorf("the skipped rows: %s", file)
		}
	}
	if used := volleyJSON[httpapi.Usage](d, "usage").Items; len(used) != 1 || used[0].Parts != int64(billed) || used[0].Cost != batch.PriceOf(0.045).Times(billed) {
		t.Errorf("the carrier took %d parts, and the usage is %+v", billed, used)
	}
}

func TestThePreviewTellsWhatSetsTheFinish(t *testing.T) {
	t.Parallel()
	d := deploy(t, "VOLLEY_CHANNELS=sandbox://?rate=2")
	start := time.Now().Add(time.Minute).Truncate(time.Second)
	want := func(cause string, after time.Duration, flags ...string) campaign.Preview {
		t.Helper()
		p := d.preview(people(0, 1000), append(flags, "--send-at", start.Format(time.RFC3339))...)
		if p.LimitedBy != cause || (p.ExpectedFinish == nil) != (after < 0) || after >= 0 && p.ExpectedFinish.Sub(start.Add(after)).Abs() > time.Second {
			t.Errorf("got %s at %v; want %s after %s", p.LimitedBy, p.ExpectedFinish, cause, after)
		}
		return p
	}
	want("no_worker", -1)
	d.start("worker")
	if p := want("rate", 500*time.Second, "--expires-at", start.Add(time.Minute).Format(time.RFC3339)); !p.ExpiresFirst {
		t.Error("it does not see the expiry")
	}
	d.volley("rule", "create", "hourly", "--category", "notification", "--dimension", "merchant", "--limit", "400", "--window", "1h")
	want("hourly", 2*time.Hour)
	d.atNoon("--daily-quota", "400") // 380 of it for batches
	want("daily_quota", volleyJSON[quota.Status](d, "quota").ResetsAt.Sub(start)+24*time.Hour+120*time.Second)
	d.atNoon("--daily-quota", "0")
	want("daily_quota", -1)
}

func TestAnAudienceGetsATemplateAfterATest(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=unlimited", nil)
	d.volley("merchant", "update", "shop", "--opt-out-notice", "none")
	d.run()
	d.volley("contact", "import", d.file("手机号,Name,Points\n13800138001,Wei,1500\n13800138002,Fang,20\n13800138003,Lei,3000"), "--tags", "members", "--consent-source", "form")
	d.volley("contact", "set", "13800138004", "--tags", "members", "--attribute", "name=Na", "--attribute", "points=9000")
	d.volley("audience", "create", "gold", "--tags", "members", "--where", "points>=1000")
	d.volley("template", "create", "offer", "--text", "{{name}}: {{points}} points")
	d.volley("optout", "add", "13800138003")
	send := []string{"send", "--audience", "gold", "--template", "offer", "--category", "marketing", "--wait"}

	d.wantRefusal("--test-phones", append(send, "--test")...)
	d.volley("merchant", "update", "shop", "--test-phones", "138 0013 8009")
	for range 4 { // once more than a number may get marketing
		d.wantCounts(volleyJSON[batch.Batch](d, append(send, "--test")...), counts{batch.Sent: 1})
	}
	var got []string
	for _, m := range d.messages(volleyJSON[batch.Batch](d, send...), "") {
		got = append(got, string(m.State)+m.Reason)
	}
	d.volley("message", "send", "13800138003", "--category", "notification", "--template", "offer", "--var", "name=Lei, Jr", "--var", "points=1")
	d.awaitParts(smsc, 6)
	for _, part := range smsc.Log()[3:] {
		got = append(got, part.To[12:]+" "+part.Data)
	}
	if want := "sent|skippedopted_out|skippedno_consent|9 Wei: 1500 points|1 Wei: 1500 points|3 Lei, Jr: 1 points"; strings.Join(got, "|") != want {
		t.Errorf("got %q", got)
	}
}

func TestAnExportOpensSafelyAndSendsAgain(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	d.run()
	b := d.finish(d.send([]string{"13800138001,=1+2", `13800138002,"张三, ""x"""`, "13800138003,007", "+15005559001,@Rejected", "=cmd,Bad"}, "--text", "{{name}}"))
	export := d.volley("batch", "export", b.ID.String())
	for _, want := range []string{"\uFEFFphone,name,line,state,", "'+8613800138001,'=1+2,2,sent,,,'=1+2,1,1,sandbox,", "'@Rejected,5,failed,rejected,", "\r\n'=cmd,Bad,6,skipped,"} {
		if !strings.Contains(export, want) {
			t.Errorf("no %q in %s", want, export)
		}
	}
	first, again := d.messages(b, ""), d.messages(volleyJSON[batch.Batch](d, "send", d.file(export), "--category", "notification", "--text", "{{name}}"), "")
	for i, m := range first[:4] {
		if len(again) != 5 || again[i].Phone != m.Phone || again[i].Text != m.Text {
			t.Fatalf("%+v came back as %+v", m, again)
		}
	}
}

func TestUsageFollowsEachOutcomeAndOutlivesItsBatches(t *testing.T) {
	t.Parallel()
	d := deploy(t, "VOLLEY_CHANNELS=sandbox://?price=0.1")
	d.atNoon()
	d.run()
	want := func(parts, sent, failed, dead int64) {
		t.Helper()
		rows := volleyJSON[httpapi.Usage](d, "usage", "--merchant", "shop").Items
		row := usage.Row{
			Day: rows[0].Day, MerchantID: rows[0].MerchantID, Merchant: "shop", Channel: "sandbox", Sandbox: true,
			Parts: parts, Cost: float64(parts) / 10, UnknownParts: 1, Sent: sent, Failed: failed, Dead: dead, Unknown: 1,
		}
		if len(rows) != 1 || rows[0] != row {
			t.Errorf("got %+v, want %+v", rows, row)
		}
	}
	old := d.finish(d.send(append(people(0, 1500), "13900000000,"+strings.Repeat("x", 100), "+15005559001,A", "+15005559002,B", "+15005559003,C", "+15005559006,D")))
	want(1502, 1501, 1, 2)
	d.volley("dlq", "replay", "--all")
	d.finish(old)
	want(1503, 1502, 1, 1)

	recent, paused := d.finish(d.send(people(0, 1))), d.control("pause", d.send(people(0, 1), "--send-at", time.Now().Add(time.Hour).Format(time.RFC3339)))
	d.volley("optout", "add", "13800000000")
	d.db.MustExec(`UPDATE batches SET created_at = now() - interval '1 year', finished_at = finished_at - interval '31 days' WHERE id <> $1`, recent.ID)
	testenv.Eventually(t, "the roll-up", func() bool { return testenv.Count(t, d.db, `SELECT count(*) FROM usage_entries`) == 0 })
	d.control("show", old) // nothing goes until an operator says so
	d.volley("retention", "set", "30")
	testenv.Eventually(t, "the pruning", func() bool { return testenv.Count(t, d.db, `SELECT count(*) FROM batches`) == 2 })
	d.control("show", paused)
	for table, rows := range map[string]int{"slices": 2, "slice_log": 2, "message_phones": 2, "message_carrier_ids": 1, "volley_dead_letters": 0, "opt_outs": 1} {
		if got := testenv.Count(t, d.db, `SELECT count(*) FROM `+table); got != rows {
			t.Errorf("%s has %d rows", table, got)
		}
	}
	want(1504, 1503, 1, 1)
}

func TestAnErasureLeavesNothingButTheOptOut(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=unlimited", nil)
	d.run()
	const phone, name = "13900000007", `Secret "Sam"`
	row := phone + `,"Secret ""Sam"""`
	d.volley("contact", "set", phone, "--attribute", "name="+name)
	d.volley("optout", "add", phone)
	sent := d.finish(d.send(append(people(0, 2), row)))
	d.finish(d.send([]string{row}, "--text", "Only for "+name))
	one := volleyJSON[batch.Message](d, "message", "send", phone, "--category", "notification", "--text", "Hi "+name, "--reference", name)
	d.awaitParts(smsc, 5)
	queued := d.control("pause", d.send(append(people(0, 2), row), "--text", "Later {{name}}", "--send-at", time.Now().Add(3*time.Second).Format(time.RFC3339)))

	if erased := d.volley("erase", phone, "--json"); !strings.Contains(erased, `"messages": 4`) || !strings.Contains(erased, `"contacts": 1`) {
		t.Errorf("got %s", erased)
	}
	if left := d.messages(d.finish(d.control("resume", queued)), batch.Skipped); len(left) != 1 || left[0].Reason != batch.ReasonErased || smsc.Stats().Parts != 7 {
		t.Errorf("skipped %+v", left)
	}
	if kept := d.messages(sent, batch.Sent); len(kept) != 3 || kept[1].Text != "Hi N1" || kept[2].Phone+kept[2].Text != "" {
		t.Errorf("got %+v", kept)
	}
	d.volley("message", "show", one.ID)

	var tables []string
	testenv.Check(t, d.db.Select(&tables, `SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'`))
	for _, table := range tables {
		traces := testenv.Count(t, d.db, `SELECT count(*) FROM `+table+` t WHERE t::text ~ $1`, fmt.Sprintf("%s|Secret|%x", phone, "Secret"))
		if (traces > 0) != (table == "opt_outs") {
			t.Errorf("%s has %d traces", table, traces)
		}
	}
}
