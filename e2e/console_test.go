package e2e

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/audit"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fakemodel"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/testenv"
)

const markup = `<img src=x onerror=alert(1)>`

func (d *deployment) newKey(merchant string) access.NewKey {
	return volleyJSON[access.NewKey](d, "key", "create", "--merchant", merchant)
}

func TestAMerchantSendsFromTheConsole(t *testing.T) {
	d, _ := deployWithModel(t, fakemodel.Answer{Text: "Hello {{name}}, we open at noon"})
	smsc := d.carrier("rate=20", nil)
	d.volley("merchant", "update", "shop", "--test-phones", "13800009999")
	d.run()
	b := d.browse()
	b.open("/batches")
	b.shoot("login")
	b.do(chromedp.KeyEvent(d.newKey("shop").Secret + kb.Enter)) // the field has the focus
	b.see("Overview")
	if pages := b.tour("empty"); slices.Contains(pages, "/rules") || !slices.Contains(pages, "/new") {
		t.Errorf("a merchant's menu has %v", pages)
	}

	// Two columns of numbers, and a name in GB 18030.
	rows := "home,work,name\n13900000000,13800005000,\xd5\xc5\xc8\xfd\n13900000000,none,X\n13900000000," + strings.Join(people(0, 200), "\n13900000000,")
	b.open("/new")
	b.do(chromedp.SetUploadFiles(css("[name=file]"), []string{d.file(rows)}))
	b.see("name its encoding")
	b.fill("encoding", "gb18030")
	b.until(`document.querySelector('[name=phone_column]').length == 4`)
	b.fill("category", "notification", "phone_column", "work", "text", strings.Repeat("a", 161))
	b.see("Parts 3")
	b.fill("draft", "Tell {{name}} that we open at noon")
	b.press("Draft")
	b.press("Hello {{name}}, we open at noon")
	b.see("Parts 1")
	b.press("Send a test")
	b.see("on its way")
	d.awaitParts(smsc, 1)
	b.until(`document.querySelector('[data-step=send]').disabled`)
	b.press("Preview")
	b.see("Will be sent 201", "Left out 1", "Hello 张三, we open")
	b.shoot("preview")
	b.follow("Send")
	b.see("Expected to finish")
	b.shoot("batch")
	b.follow("Pause")
	b.see("paused")
	b.follow("Resume")
	b.see("running")
	b.submit("Cancel the batch")
	b.see("State cancelled", "Send again")
	b.open("/search")
	b.fill("phone", "138 0000 5000")
	b.follow("Search")
	b.see("Hello 张三")
}

func TestAnOperatorActsFromTheConsole(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	var broken atomic.Bool
	d.carrier("rate=unlimited&name=main", failing(&broken))
	d.run()
	sent := d.finish(d.send(people(0, 30), "--text", markup+" {{name}}"))
	b, link := d.browse(), strings.TrimSpace(d.volley("console"))
	b.do(chromedp.Navigate(link))
	b.see("Sent 28", "postgresql")
	b.follow("Pause")
	d.awaitChannel("main", "paused")
	b.follow("Resume")

	b.open("/dead-letters")
	b.shoot("letters")
	broken.Store(false)
	b.follow("Replay")
	b.see("Taken 1")
	d.wantCounts(d.finish(sent), counts{batch.Sent: 29, batch.Failed: 1})

	b.open("/rules")
	b.submit("New rule", "name", "hourly", "category", "marketing", "limit", "3", "window", "1h")
	b.open("/rules/hourly")
	b.submit("Edit", "limit", "7")
	b.see("7 / 1h")
	b.shoot("rule")
	b.follow("Roll back to this")
	if shown := d.volley("rule", "show", "hourly", "--json"); !strings.Contains(shown, `"limit": 3`) {
		t.Errorf("the rule is %s", shown)
	}
	b.open("/bans")
	b.submit("New ban", "value", "+8613800000007", "reason", markup)
	b.open("/words")
	b.submit("Add", "words", "casino, 赌场")
	b.open("/prompts")
	b.submit("Edit", "text", "Write for {{industry}}. "+markup)
	b.open("/merchants")
	b.submit("New merchant", "name", "bakery", "region", "GB")
	b.see("vmk_")

	b.open("/coupons")
	b.follow("Work for this merchant")
	b.submit("New coupon", "name", markup, "stock", "10")
	d.db.MustExec(`UPDATE coupons SET ends_at = '2099-01-01 01:02:33Z'`)
	b.open("/coupons")
	b.submit("Edit", "stock", "11")
	if testenv.Count(t, d.db, `SELECT count(*) FROM coupons WHERE stock = 11 AND ends_at = '2099-01-01 01:02:33Z'`) != 1 {
		t.Error("an edit changed a field that was not touched")
	}
	b.open("/templates")
	b.submit("New template", "name", "offer", "text", markup)
	b.open("/opt-outs")
	b.submit("Add", "phones", "13800000008")
	b.open("/webhooks")
	b.submit("New webhook", "url", "https://shop.example/volley")
	b.open("/audiences")
	b.follow("Import contacts")
	b.do(chromedp.SetUploadFiles(css("[name=file]"), []string{d.file("phone,name\n13800000009," + markup)}))
	b.follow("Import contacts")
	b.see("Added 1")
	b.follow("Continue")
	b.submit("New audience", "name", "named", "where", "name != x")
	b.open("/schedules")
	b.submit("New schedule", "name", "Friday", "cron", "0 9 * * FRI", "batch.audience", "named", "batch.template", "offer")
	b.submit("Edit", "cron", "0 10 * * FRI")
	b.see("0 10 * * FRI")
	b.shoot("schedule")

	b.tour("full")
	b.open("/batches/" + sent.ID.String())
	b.see(markup + " N0")
	b.follow("Dark")
	b.follow("中文")
	b.see("已发送")
	b.do(chromedp.EmulateViewport(390, 800))
	b.tour("phone")

	var changes []string
	for _, e := range volleyJSON[httpapi.Page[audit.Entry]](d, "audit", "list").Items {
		changes = append(changes, e.Operator+" "+e.Merchant+" "+e.Action+" "+e.Detail)
	}
	log := strings.Join(changes, "\n")
	if !strings.Contains(log, `root  Change a rule {`) || !strings.Contains(log, "root shop Create a coupon") || strings.Contains(log, "13800000007") {
		t.Errorf("the audit log has:\n%s", log)
	}
	b.do(chromedp.Navigate(link))
	b.see("链接已使用")
}

// visitor uses the console without a browser, and follows no redirect.
type visitor struct {
	*deployment
	client http.Client
}

func (v *visitor) want(status int, route string, form url.Values, headers ...string) (http.Header, string) {
	v.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, _ := http.NewRequestWithContext(v.Context(), method, v.url+"/console"+path, strings.NewReader(form.Encode()))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := v.client.Do(request)
	testenv.Check(v, err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if response.StatusCode != status {
		v.Errorf("%s answered %d, want %d", route, response.StatusCode, status)
	}
	return response.Header, string(body)
}

func TestTheConsoleGuardsItsDoor(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	shops := d.send(people(0, 1), "--text", "For the shop's eyes")
	d.newMerchant("rival")
	own, key := d.send(people(0, 1)), d.newKey("rival")
	jar, _ := cookiejar.New(nil)
	v := &visitor{d, http.Client{Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}}
	login := url.Values{"key": {key.Secret}}

	v.want(303, "GET /batches", nil)
	v.want(401, "POST /login", url.Values{"key": {"wrong"}})
	v.want(403, "POST /login", login, "Sec-Fetch-Site", "cross-site")
	if header, _ := v.want(303, "POST /login", login); !strings.Contains(header.Get("Set-Cookie"), "HttpOnly; SameSite=Lax") || strings.Contains(header.Get("Set-Cookie"), key.Secret) {
		t.Errorf("the cookie is %s", header.Get("Set-Cookie"))
	}
	header, page := v.want(200, "GET /batches", nil)
	if !strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';") {
		t.Errorf("the policy is %q", header.Get("Content-Security-Policy"))
	}
	form := url.Values{"token": {regexp.MustCompile(`name="token" value="(\w+)"`).FindStringSubmatch(page)[1]}}

	pause := "POST /do/batch.pause?id="
	v.want(403, pause+own.ID.String(), nil)
	v.want(403, pause+own.ID.String(), nil, "Content-Type", "multipart/form-data; boundary=x")
	v.want(403, pause+own.ID.String(), form, "Sec-Fetch-Site", "same-site")
	if header, _ = v.want(303, pause+own.ID.String()+"&back=//elsewhere.example", form); header.Get("Location") != "/console/" {
		t.Errorf("it leads to %s", header.Get("Location"))
	}

	// Choosing a merchant is an operator's privilege.
	v.want(303, "POST /choose?name=merchant&value="+shops.MerchantID.String(), nil)
	v.want(404, pause+shops.ID.String(), form)
	v.want(404, "GET /batches/"+shops.ID.String(), nil)
	v.want(404, "GET /batches/"+shops.ID.String()+"/export", nil)
	v.want(403, "GET /merchants", nil)
	v.want(403, "POST /do/channel.pause?name=sandbox", form)
	for _, path := range []string{"/", "/batches", "/search?phone=13800000000", "/audit", "/usage", "/batches/" + own.ID.String() + "/export"} {
		if _, page = v.want(200, "GET "+path, nil); strings.Contains(page, "shop") {
			t.Errorf("%s shows another merchant's data", path)
		}
	}

	address, _ := url.Parse(d.url + "/console/")
	copied := jar.Cookies(address)
	v.want(303, "POST /logout", form)
	jar.SetCookies(address, copied)
	v.want(303, "GET /batches", nil)
	v.want(303, "POST /login", login)
	v.want(200, "GET /batches", nil)
	d.volley("key", "revoke", key.ID.String())
	d.awaitRoster()
	v.want(303, "GET /batches", nil)
}
