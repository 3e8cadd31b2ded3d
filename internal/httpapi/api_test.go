package httpapi_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/testenv"
)

func TestBadRowsAreSkippedWithTheirLines(t *testing.T) {
	a := newAPI(t)
	file, err := os.ReadFile("../list/testdata/bad-rows.csv")
	testenv.Check(t, err)
	tail := "13800138005," + strings.Repeat("x", 1600) + "\n13800138006,A,B\n13800138001,Other\n"
	body, header := form("file", string(file)+tail, "text", "Hi {{name}}", "category", "notification")
	b := decode[batch.Batch](a.call(a.shop, "POST /v1/batches", body, header...), 202)
	if b.State != batch.Running || b.Total != 10 || b.Counts[batch.Pending] != 4 || b.Counts[batch.Skipped] != 6 || len(b.Counts) != 9 {
		t.Errorf("got %+v", b)
	}
	var got []string
	for _, m := range a.messages(a.shop, "/v1/batches/"+b.ID.String()+"/messages?limit=3") {
		got = append(got, fmt.Sprint(m.Line, " ", m.Phone, " ", m.Reason, m.Text))
	}
	want := []string{
		"2 +8613800138001 Hi 张三", "3 +8613800138002 Hi Zoë, Li", "4 +8613800138003 Hi O'Neil & Co",
		"5 1.38001E+10 invalid_number", "6 12345 invalid_number", "7 +8613800138004 missing_variable", "8 +8613800138001 duplicate",
		"9 +8613800138005 too_long", "10 +8613800138006 malformed_row", "11 +8613800138001 Hi Other",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}

	body, header = form("file", string(file)+tail, "text", "Hi {{name}}", "category", "marketing")
	if b := decode[batch.Batch](a.call(a.shop, "POST /v1/batches", body, header...), 202); b.Counts[batch.Pending] != 3 {
		t.Errorf("marketing goes to a number twice: %v", b.Counts)
	}
	if b := decode[batch.Batch](a.call(a.shop, "POST /v1/batches", `{`+greeting+`, "recipients": ["1"]}`), 202); b.State != batch.Finished {
		t.Errorf("a batch with nothing to send is %s", b.State)
	}
}

func TestALongListWithItsFieldsLast(t *testing.T) {
	a := newAPI(t)
	const count = 13_001
	b := decode[batch.Batch](a.call(a.shop, "POST /v1/batches", `{`+recipients(count)+`, `+greeting+`}`), 202)
	messages := a.messages(a.shop, "/v1/batches/"+b.ID.String()+"/messages?state=pending&limit=999")
	for i, m := range messages {
		if m.Text != fmt.Sprint("Hi N", i) || m.Phone != fmt.Sprint("+86", 13800000000+i) {
			t.Fatalf("message %d is %+v", i, m)
		}
	}
	found := a.messages(a.shop, "/v1/messages?phone=13800013000")
	if len(messages) != count || len(found) != 1 || decode[batch.Message](a.call(a.shop, "GET /v1/messages/"+found[0].ID, ""), 200).Text != "Hi N13000" {
		t.Errorf("listed %d, and found %+v", len(messages), found)
	}
}

func TestABadRequestNamesItsCauseAndStoresNothing(t *testing.T) {
	a := newAPI(t)
	one := recipients(1)
	for _, test := range []struct {
		body        string
		status      int
		code, words string
	}{
		{`{` + greeting + `, ` + recipients(9000), 400, "invalid_json", "EOF"},
		{`{` + greeting + `}`, 422, "no_recipients", "recipients"},
		{`{` + greeting + `, "recipients": []}`, 422, "no_recipients", "no recipients"},
		{`{"text": "Hi", ` + one + `}`, 422, "invalid_category", "category"},
		{`{"category": "marketing", ` + one + `}`, 422, "invalid_text", "text"},
		{`{"category": "marketing", "text": 5, ` + one + `}`, 422, "invalid_request", "text must be a string"},
		{`{"category": "marketing", "text": "Hi {{name", ` + one + `}`, 422, "invalid_text", "{{name}}"},
		{`{"category": "marketing", "text": "a\u0000", ` + one + `}`, 422, "invalid_text", "NUL"},
		{`{` + greeting + `, "brief": "b", ` + one + `}`, 422, "invalid_text", "not both"},
		{`{` + greeting + `, "region": "XX", ` + one + `}`, 422, "invalid_region", "XX"},
		{`{` + greeting + `, "sendAt": "x", ` + one + `}`, 422, "invalid_request", "sendAt"},
		{`{` + greeting + `, "send_at": "2030-01-01 09:00", ` + one + `}`, 422, "invalid_time", "zone"},
		{`{` + greeting + `, "expires_at": "2020-01-01T00:00:00Z", ` + one + `}`, 422, "invalid_time", "future"},
	} {
		a.call(a.shop, "POST /v1/batches", test.body, "Idempotency-Key", "k").wantProblem(test.status, test.code, test.words)
	}

	// This fault lies far enough down for earlier rows to have been written.
	body, header := form("category", "notification", "text", "Hi", "file", "phone\n"+strings.Repeat("13800138000\n", 20_000)+"\xff\n")
	a.call(a.shop, "POST /v1/batches", body, header...).wantProblem(422, "invalid_encoding", "line 20002")
	body, header = form("category", "notification", "text", "Hi", "file", "phone\n13800138000\n13800138001\n")
	for _, cut := range []int{4, 70} {
		a.call(a.shop, "POST /v1/batches", body[:len(body)-cut], header...).wantProblem(400, "invalid_multipart", "cut off")
	}
	a.call(a.shop, "POST /v1/batches", "13800138000", "Content-Type", "text/csv").wantProblem(415, "unsupported_media_type", "multipart")
	a.call(a.shop, "GET /v1/batches?limit=1001", "").wantProblem(422, "invalid_request", "limit")
	a.call(a.shop, "GET /v1/batches?cursor=x", "").wantProblem(422, "invalid_cursor", "cursor")
	a.call(a.shop, "GET /v1/messages?carrier_id=%00", "").wantProblem(422, "invalid_request", "NUL")
	a.call(a.operator, "POST /v1/merchants", `{"name": "shop"}`).wantProblem(409, "name_taken", "shop")
	a.call(a.operator, "POST /v1/merchants", `{"name": "b", "timezone": "Mars"}`).wantProblem(422, "invalid_timezone", "Mars")
	a.call(a.operator, "POST /v1/dead-letters/replay", `{}`).wantProblem(422, "nothing_selected", "all")

	for _, table := range []string{"batches", "slices", "message_phones", "volley_outbox", "idempotency_keys"} {
		if rows := testenv.Count(t, a.db, `SELECT count(*) FROM `+table); rows != 0 {
			t.Errorf("%s has %d rows", table, rows)
		}
	}
}

func TestRacingRepeatsMakeOneBatch(t *testing.T) {
	a := newAPI(t)
	race := func(bodies []string, headers ...string) (replies []reply) {
		replies = make([]reply, 8)
		var callers sync.WaitGroup
		for i := range replies {
			callers.Go(func() { replies[i] = a.call(a.shop, "POST /v1/batches", bodies[i%len(bodies)], headers...) })
		}
		callers.Wait()
		slices.SortFunc(replies, func(x, y reply) int { return x.status - y.status })
		return replies
	}
	same := []string{`{` + greeting + `, ` + recipients(3000) + `}`, `{` + recipients(3000) + `,` + greeting + `}`}
	replies := race(same, "Idempotency-Key", "friday")
	for _, r := range replies {
		if r.status != 202 || r.body != replies[0].body {
			t.Fatalf("got %d %s beside %s", r.status, r.body, replies[0].body)
		}
	}
	other := `{` + greeting + `, ` + recipients(2999) + `}`
	a.call(a.shop, "POST /v1/batches", other, "Idempotency-Key", "friday").wantProblem(422, "idempotency_key_reused", "different")

	replies = race([]string{other})
	first := decode[batch.Batch](replies[0], 202)
	for _, r := range replies[1:] {
		r.wantProblem(409, "duplicate_batch", first.ID.String())
	}
	decode[batch.Batch](a.call(a.newMerchant("other").Secret, "POST /v1/batches", other, "Idempotency-Key", "friday"), 202)
	if batches := testenv.Count(t, a.db, `SELECT count(*) FROM batches`); batches != 3 {
		t.Errorf("%d batches", batches)
	}
}

func TestSecretsAreShownOnceAndCanBeRevoked(t *testing.T) {
	a := newAPI(t)
	create := func() access.NewKey {
		return decode[access.NewKey](a.call(a.operator, "POST /v1/keys", `{"merchant": "shop"}`, "Idempotency-Key", "k"), 201)
	}
	key, again := create(), create()
	if again.ID != key.ID || again.Secret != "" {
		t.Errorf("the repeat got %+v", again)
	}
	stored := testenv.Count(t, a.db, `SELECT count(*) FROM api_keys k, idempotency_keys i WHERE strpos(k::text || i::text, $1) > 0`, key.Secret[8:])
	if stored != 0 {
		t.Error("the secret is in the database")
	}
	decode[json.RawMessage](a.call(key.Secret, "GET /v1/batches", ""), 200)
	decode[access.Key](a.call(a.operator, "POST /v1/keys/"+key.ID.String()+"/revoke", ""), 200)
	a.call(key.Secret, "GET /v1/batches", "").wantProblem(401, "unauthorized", "revoked")
	decode[json.RawMessage](a.call(a.shop, "GET /v1/batches", ""), 200)
}

func TestALoginCodeIsNeverReadBack(t *testing.T) {
	a := newAPI(t)
	accepted := a.call(a.shop, "POST /v1/batches",
		`{"category": "verification", "text": "SECRET or {{code}}", "recipients": [{"phone": "13800138000", "vars": {"code": "HIDDEN"}}]}`)
	b := decode[batch.Batch](accepted, 202)
	seen := accepted.body + a.call(a.shop, "GET /v1/batches/"+b.ID.String()+"/messages", "").body
	if strings.Contains(seen, "SECRET") || strings.Contains(seen, "HIDDEN") || !strings.Contains(seen, "+8613800138000") || b.ExpiresAt == nil {
		t.Errorf("got %s", seen)
	}
	if urgent := testenv.Count(t, a.db, `SELECT count(*) FROM volley_outbox WHERE queue = 'urgent'`); urgent != 1 {
		t.Errorf("%d jobs in the urgent lane", urgent)
	}
}

func TestWithoutTheDatabaseItSaysTryAgain(t *testing.T) {
	a := newAPI(t)
	a.database.Cut()
	a.call(a.shop, "GET /v1/batches", "").wantProblem(503, "unavailable", "try again")
	a.database.Mend()
	testenv.Eventually(t, "an answer", func() bool { return a.call(a.shop, "GET /v1/batches", "").status == 200 })
}
