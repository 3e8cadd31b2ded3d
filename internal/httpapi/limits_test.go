package httpapi_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/quota"
	"github.com/volley/volley/internal/rule"
	"github.com/volley/volley/internal/testenv"
)

// message returns the body of one message, with further fields.
func message(category string, phone int, more ...string) string {
	return fmt.Sprintf(`{"category": %q, "phone": "%d", "text": "Hi"%s}`, category, 13800000000+phone, strings.Join(append([]string{""}, more...), ", "))
}

func (a *api) sendOne(body string, headers ...string) reply {
	return a.call(a.shop, "POST /v1/messages", body, headers...)
}

func (a *api) newRule(name, fields string) rule.Version {
	a.Helper()
	return decode[rule.Version](a.call(a.operator, "POST /v1/rules", fmt.Sprintf(`{"name": %q, %s}`, name, fields)), 201)
}

// passes returns how many of so many calls succeed. The rest must be refused with 429.
func (a *api) passes(tries int, call func(i int) reply) (passed int) {
	a.Helper()
	for i := range tries {
		if r := call(i); r.status < 300 {
			passed++
		} else if r.status != 429 {
			a.Fatalf("got %d %s", r.status, r.body)
		}
	}
	return passed
}

func (a *api) wantLists(key string, want int) {
	a.Helper()
	if got := a.passes(want+3, func(int) reply { return a.call(key, "GET /v1/batches", "") }); got != want {
		a.Fatalf("%d calls passed, want %d", got, want)
	}
}

func (a *api) awaitRefusals(name string, refused, shadowed int64) {
	a.Helper()
	testenv.Eventually(a, "the refusals of "+name, func() bool {
		var sum rule.Refusals
		for _, day := range decode[httpapi.Page[rule.Refusals]](a.call(a.operator, "GET /v1/refusals?rule="+name, ""), 200).Items {
			sum.Refused, sum.Shadowed = sum.Refused+day.Refused, sum.Shadowed+day.Shadowed
		}
		return sum.Refused == refused && sum.Shadowed == shadowed
	})
}

const listRule = `"route": "GET /v1/batches", "dimension": "merchant", "window": "1h"`

func TestOneMessageAndItsPhoneLimit(t *testing.T) {
	a := newAPI(t)
	first := a.sendOne(message("verification", 1, `"reference": "login-7"`), "Idempotency-Key", "first")
	m := decode[batch.Message](first, 202)
	if m.State != batch.Pending || m.Phone != "+8613800000001" || m.Reference != "login-7" || m.Text == "Hi" || first.header.Get("RateLimit-Remaining") != "2" {
		t.Errorf("got %+v with %v", m, first.header)
	}
	if stored := a.call(a.shop, "GET /v1/messages/"+m.ID, ""); stored.body != first.body {
		t.Errorf("it reads back as %s", stored.body)
	}
	repeat := func() {
		t.Helper()
		if again := a.sendOne(message("verification", 1, `"reference": "login-7"`), "Idempotency-Key", "first"); again.body != first.body || again.header.Get("Retry-After") != "" {
			t.Fatalf("the repeat got %s %v", again.body, again.header)
		}
	}
	repeat() // and pays nothing
	if passed := a.passes(5, func(int) reply { return a.sendOne(message("verification", 1)) }); passed != 2 {
		t.Errorf("%d more passed", passed)
	}
	repeat() // although the limit is full

	refused := a.sendOne(message("verification", 1))
	refused.wantProblem(429, "rate_limited", "try again in 10 minutes")
	if wait, _ := strconv.Atoi(refused.header.Get("Retry-After")); wait < 500 || wait > 600 || !strings.HasPrefix(refused.header.Get("RateLimit"), `"phone-verification";r=0`) {
		t.Errorf("got %v", refused.header)
	}
	a.sendOne(message("verification", 1), "Accept-Language", "fr;q=0.9, zh-TW, en;q=0.5").wantProblem(429, "rate_limited", "请在10分钟后重试")
	a.awaitRefusals("phone-verification", 6, 0)

	decode[batch.Message](a.sendOne(message("notification", 1)), 202)
	decode[batch.Message](a.call(a.newMerchant("other").Secret, "POST /v1/messages", message("verification", 1)), 202)
	a.sendOne(`{"category": "marketing", "phone": "12345", "text": "Hi"}`).wantProblem(422, "invalid_number", "valid")
	a.sendOne(`{"category": "marketing", "phone": "13800138000", "text": "Hi {{name}}"}`).wantProblem(422, "missing_variable", "name")
	if listed := a.messages(a.shop, "/v1/batches?limit=5"); len(listed) != 0 {
		t.Errorf("single messages are listed as batches")
	}
}

func TestMessagesThatComeTogetherKeepTheirOwnTextsAndKeys(t *testing.T) {
	a := newAPI(t)
	const distinct = 40
	replies := make([]reply, 3*distinct)
	var callers sync.WaitGroup
	for i := range replies {
		n := i % distinct
		body := fmt.Sprintf(`{"category": "notification", "phone": "%d", "text": "{{v}}", "vars": {"v": "{{text}} %d"}, "reference": "r%[2]d"}`, 13800000000+n, n)
		callers.Go(func() { replies[i] = a.sendOne(body, "Idempotency-Key", strconv.Itoa(n)) })
	}
	callers.Wait()
	for i, r := range replies {
		n, m := i%distinct, decode[batch.Message](r, 202)
		found := a.messages(a.shop, fmt.Sprint("/v1/messages?phone=", 13800000000+n))
		if m.Text != fmt.Sprint("{{text}} ", n) || m.Reference != fmt.Sprint("r", n) || len(found) != 1 || !reflect.DeepEqual(found[0], m) {
			t.Fatalf("request %d got %+v, and its number has %+v", i, m, found)
		}
	}
	if used := decode[quota.Status](a.call(a.shop, "GET /v1/quota", ""), 200).Used; used != distinct {
		t.Errorf("%d parts were charged", used)
	}
}

func TestTheEndUsersAddress(t *testing.T) {
	a := newAPI(t)
	a.newRule("per-ip", `"route": "POST /v1/messages", "dimension": "ip", "limit": 2, "window": "1h"`)
	for _, test := range []struct {
		ip   string
		want int
	}{{"198.51.100.7", 2}, {"::ffff:198.51.100.7", 0}, {"2001:db8::1", 2}, {"2001:db8::2", 0}, {"", 2}} {
		if got := a.passes(3, func(i int) reply { return a.sendOne(message("notification", i, `"ip": "`+test.ip+`"`)) }); got != test.want {
			t.Errorf("from %q %d passed", test.ip, got)
		}
	}
	a.sendOne(message("notification", 1), "X-Forwarded-For", "203.0.113.9").wantProblem(429, "rate_limited", "")
	decode[batch.Message](a.node("VOLLEY_TRUSTED_PROXIES=127.0.0.1").sendOne(message("notification", 1), "X-Forwarded-For", "203.0.113.9"), 202)
	decode[batch.Message](a.call(a.newMerchant("other").Secret, "POST /v1/messages", message("notification", 1, `"ip": "198.51.100.7"`)), 202)
}

func TestTheDailyQuotaIsNeverOverspentAndKeepsAShareForCodes(t *testing.T) {
	a := newAPI(t)
	// Where it is about noon, so that no midnight falls within the test.
	zone := fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12)
	decode[json.RawMessage](a.call(a.operator, "PATCH /v1/merchants/shop", fmt.Sprintf(`{"daily_quota": 40, "timezone": %q}`, zone)), 200)
	a.redis.Cut() // it does not rest on Redis

	statuses := make([]int, 60)
	var callers sync.WaitGroup
	for i := range statuses {
		callers.Go(func() { statuses[i] = a.sendOne(message("notification", i)).status })
	}
	callers.Wait()
	if slices.Sort(statuses); statuses[37] != 202 || statuses[38] != 429 || statuses[59] != 429 {
		t.Fatalf("got %v", statuses)
	}
	long := fmt.Sprintf(`{"category": "verification", "phone": "13800000001", "text": %q}`, strings.Repeat("a", 400))
	for range 4 { // refused for its three parts, and the phone's limit is given back each time
		a.sendOne(long).wantProblem(429, "daily_quota", "starts again in 1")
	}
	if passed := a.passes(3, func(int) reply { return a.sendOne(message("verification", 1)) }); passed != 2 {
		t.Errorf("%d codes passed", passed)
	}
	status := decode[quota.Status](a.call(a.shop, "GET /v1/quota", ""), 200)
	if hours := time.Until(status.ResetsAt).Hours(); status.Used != 40 || status.Remaining != 0 || hours < 10 || hours > 12 {
		t.Errorf("got %+v", status)
	}
	a.db.MustExec(`UPDATE daily_usage SET day = day - 1`)
	decode[batch.Message](a.sendOne(message("notification", 1)), 202)
}

func TestRulesChangeLiveAndKeepTheirCounts(t *testing.T) {
	a := newAPI(t)
	other := a.node()
	a.newRule("lists", listRule+`, "limit": 2`)
	a.wantLists(a.shop, 2)
	testenv.Eventually(t, "the other node", func() bool { return other.call(a.shop, "GET /v1/batches", "").status == 429 })

	change := func(route, body string, wantVersion int) {
		t.Helper()
		if v := decode[rule.Version](a.call(a.operator, route, body), 200); v.Number != wantVersion || v.Author != "root" {
			t.Fatalf("got %+v", v)
		}
	}
	change("PATCH /v1/rules/lists", `{"limit": 5}`, 2)
	change("PATCH /v1/rules/lists", `{"limit": 5}`, 2)
	a.wantLists(a.shop, 3)
	change("PATCH /v1/rules/lists", `{"limit": 6, "algorithm": "fixed_window"}`, 3)
	a.wantLists(a.shop, 1)
	change("DELETE /v1/rules/lists", "", 4)
	decode[json.RawMessage](a.call(a.shop, "GET /v1/batches", ""), 200)
	change("POST /v1/rules/lists/rollback", "", 5)
	a.wantLists(a.shop, 0)
	change("POST /v1/rules/lists/rollback", `{"version": 1}`, 6)
	if history := decode[httpapi.Page[rule.Version]](a.call(a.operator, "GET /v1/rules/lists/versions", ""), 200).Items; len(history) != 6 || history[0].Spec.Limit != 2 {
		t.Errorf("got %+v", history)
	}
}

func TestALongerWindowKeepsTheCountsOfTheShorter(t *testing.T) {
	a := newAPI(t)
	a.newRule("lists", strings.Replace(listRule, "1h", "10m", 1)+`, "limit": 1`)
	a.wantLists(a.shop, 1)
	decode[rule.Version](a.call(a.operator, "PATCH /v1/rules/lists", `{"window": "2d"}`), 200)
	counts, key := testenv.RedisClient(t, a.redis.URL), "limit:{volley}:lists:"+a.merchantID("shop")
	testenv.Eventually(t, "the longer life", func() bool { return counts.TTL(t.Context(), key).Val() > 47*time.Hour })
}

func TestOverridesTiersAndConflicts(t *testing.T) {
	a := newAPI(t)
	other := a.newMerchant("other").Secret
	a.newRule("all", listRule+`, "limit": 2`)
	a.wantLists(a.shop, 2)
	a.newRule("shop", listRule+`, "limit": 6, "merchant": "shop"`)
	a.newRule("tier", strings.Replace(listRule, "1h", "2h", 1)+`, "limit": 3`)
	a.wantLists(a.shop, 3) // the override carries on from 2, and the new tier stops it first
	a.wantLists(other, 2)

	period := func(from, to time.Duration) string {
		return fmt.Sprintf(`%s, "limit": 3, "starts_at": %q, "ends_at": %q`, listRule, time.Now().Add(from).Format(time.RFC3339), time.Now().Add(to).Format(time.RFC3339))
	}
	a.newRule("later", period(2*time.Hour, 3*time.Hour))
	a.wantLists(other, 0)
	a.newRule("sale", period(-time.Hour, time.Hour))
	a.wantLists(other, 1)

	for fields, want := range map[string][2]string{
		strings.Replace(listRule, "1h", "60m", 1) + `, "limit": 9`: {"rule_conflict", `"all"`},
		listRule + `, "limit": 9, "merchant": "shop"`:              {"rule_conflict", `"shop"`},
		period(30*time.Minute, 90*time.Minute):                     {"rule_conflict", `"sale"`},
		listRule:                                                   {"invalid_rule", "limit"},
		`"route": "POST /v1/batches", "dimension": "phone", "limit": 1, "window": "1s"`:   {"invalid_rule", "category"},
		`"route": "GET /nowhere", "dimension": "ip", "limit": 1, "window": "1s"`:          {"invalid_rule", "POST /v1/messages"},
		`"category": "*", "dimension": "phone", "limit": 1, "window": "1 day"`:            {"invalid_rule", "window"},
		`"route": "admin", "dimension": "global", "limit": 0, "window": "1s"`:             {"invalid_rule", "locked out"},
		`"route": "*", "category": "*", "dimension": "phone", "limit": 1, "window": "1s"`: {"invalid_rule", "either"},
	} {
		a.call(a.operator, "POST /v1/rules", `{"name": "x", `+fields+`}`).wantProblem(map[bool]int{true: 409, false: 422}[want[0] == "rule_conflict"], want[0], want[1])
	}
}

func TestShadowAndRollOut(t *testing.T) {
	a := newAPI(t)
	a.newRule("trial", listRule+`, "limit": 2, "shadow": true`)
	if passed := a.passes(5, func(int) reply { return a.call(a.shop, "GET /v1/batches", "") }); passed != 5 {
		t.Fatalf("a shadow refused: %d passed", passed)
	}
	a.awaitRefusals("trial", 0, 3)

	var keys []string
	for i := range 40 {
		keys = append(keys, a.newMerchant(strconv.Itoa(i)).Secret)
	}
	var before []string
	for _, percent := range []int{0, 50, 75, 100} {
		decode[rule.Version](a.call(a.operator, "PATCH /v1/rules/trial", fmt.Sprintf(`{"shadow": false, "limit": 0, "percent": %d}`, percent)), 200)
		inside := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return a.call(key, "GET /v1/batches", "").status == 200 })
		partial := percent > 0 && percent < 100
		if slices.ContainsFunc(before, func(key string) bool { return !slices.Contains(inside, key) }) ||
			percent == 50 && len(inside)%40 == 0 || !partial && len(inside) != percent*40/100 {
			t.Errorf("at %d%%, %d of 40 are in, after %d", percent, len(inside), len(before))
		}
		before = inside
	}
}

func TestASecondOperatorApproves(t *testing.T) {
	a := newAPI(t, "VOLLEY_RULE_APPROVAL=true")
	second := a.newOperator("second")
	if v := a.newRule("lists", listRule+`, "limit": 0`); v.State != rule.Pending {
		t.Fatalf("got %+v", v)
	}
	a.newRule("lists", listRule+`, "limit": 1`)
	a.newRule("rival", listRule+`, "limit": 1`)
	decode[json.RawMessage](a.call(a.shop, "GET /v1/batches", ""), 200)
	if pending := decode[httpapi.Page[rule.Version]](a.call(second, "GET /v1/rules?state=pending", ""), 200).Items; len(pending) != 2 {
		t.Errorf("pending: %+v", pending)
	}

	a.call(a.operator, "POST /v1/rules/lists/versions/2/approve", "").wantProblem(403, "own_change", "another operator")
	a.call(a.operator, "POST /v1/keys", `{"operator": "puppet"}`).wantProblem(403, "forbidden", "operator create")
	a.call(second, "POST /v1/rules/lists/versions/1/approve", "").wantProblem(409, "not_pending", "superseded")
	if v := decode[rule.Version](a.call(second, "POST /v1/rules/lists/versions/2/approve", ""), 200); v.Decider != "second" {
		t.Errorf("got %+v", v)
	}
	a.wantLists(a.shop, 1)
	a.call(second, "POST /v1/rules/rival/versions/1/approve", "").wantProblem(409, "rule_conflict", "lists")
	decode[rule.Version](a.call(a.operator, "POST /v1/rules/rival/versions/1/reject", ""), 200)
}

func TestTheInterceptorsOrder(t *testing.T) {
	a := newAPI(t)
	a.newRule("lists", listRule+`, "limit": 0`)
	a.call(a.shop, "GET /v1/batches", "").wantProblem(429, "rate_limited", "")
	a.ban("ip", "127.0.0.0/8")
	a.call(a.shop, "GET /v1/batches", "", "Accept-Language", "zh-CN").wantProblem(403, "banned", "封禁")
	decode[rule.Version](a.call(a.operator, "PATCH /v1/rules/failed-logins", `{"limit": 2, "window": "1h"}`), 200)
	for range 2 {
		a.call("wrong", "GET /v1/batches", "").wantProblem(401, "unauthorized", "")
	}
	a.call("wrong", "GET /v1/batches", "").wantProblem(429, "rate_limited", "")

	a.newRule("admin-hourly", `"route": "admin", "dimension": "global", "limit": 2, "window": "1h"`)
	a.wantLists(a.operator, 2)

	slow := a.node("VOLLEY_NODE_RATE=1")
	testenv.Eventually(t, "the node's bucket", func() bool { return strings.Contains(slow.call("wrong", "GET /v1/batches", "").body, "overloaded") })
	if status := slow.call("", "GET /healthz", "").status; status != 200 {
		t.Errorf("the probe got %d", status)
	}
}

func TestWithoutRedisSharedLimitsAreDividedAndPhoneLimitsHold(t *testing.T) {
	a := newAPI(t)
	a.newRule("lists", listRule+`, "limit": 10`)
	a.redis.DropReplies()
	second := a.node("VOLLEY_REDIS_TIMEOUT=500ms") // starts all the same, and has counted the first
	second.wantLists(a.shop, 5)
	if passed := a.passes(5, func(int) reply { return second.sendOne(message("verification", 1)) }); passed != 3 {
		t.Errorf("%d codes passed", passed)
	}
	a.redis.Mend()
	testenv.Eventually(t, "the counts to reach Redis", func() bool {
		return testenv.RedisClient(t, a.redis.URL).Exists(t.Context(), "limit:{volley}:lists:"+second.merchantID("shop")).Val() == 1
	})
	a.wantLists(a.shop, 5)
}

func (a *api) merchantID(name string) string {
	return decode[httpapi.NewMerchant](a.call(a.operator, "GET /v1/merchants/"+name, ""), 200).ID.String()
}

func TestKeysAcrossNodesAndWithoutTheDatabase(t *testing.T) {
	a := newAPI(t)
	other := a.node()
	key := decode[access.NewKey](a.call(a.operator, "POST /v1/keys", `{"merchant": "shop"}`), 201)
	decode[json.RawMessage](other.call(key.Secret, "GET /v1/batches", ""), 200) // at once
	a.call(a.operator, "POST /v1/keys/"+key.ID.String()+"/revoke", "")
	testenv.Eventually(t, "the revocation", func() bool { return other.call(key.Secret, "GET /v1/batches", "").status == 401 })

	// Each of these answers needs no SQL, or it would be a 503.
	a.ban("phone", "13800000001")
	a.newRule("lists", listRule+`, "limit": 0`)
	refusals := func() {
		a.call(key.Secret, "GET /v1/batches", "").wantProblem(401, "unauthorized", "")
		a.call("vmk_"+rand.Text(), "GET /v1/batches", "").wantProblem(401, "unauthorized", "")
		a.call(a.shop, "GET /v1/batches", "").wantProblem(429, "rate_limited", "")
		a.sendOne(message("verification", 1)).wantProblem(403, "banned", "number")
	}
	refusals()
	a.database.Cut()
	refusals()
	a.database.Mend()
}
