package httpapi_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/volley/volley/internal/ban"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/testenv"
)

func (a *api) ban(kind, value string, more ...string) ban.Ban {
	a.Helper()
	body := fmt.Sprintf(`{"kind": %q, "value": %q%s}`, kind, value, strings.Join(append([]string{""}, more...), ", "))
	return decode[ban.Ban](a.call(a.operator, "POST /v1/bans", body), 201)
}

func until(length time.Duration) string {
	return fmt.Sprintf(`"expires_at": %q`, time.Now().Add(length).Format(time.RFC3339Nano))
}

func TestBansAtTheDoorWithoutRedis(t *testing.T) {
	a := newAPI(t)
	other := a.node()
	a.redis.Cut()

	phone := a.ban("phone", "+86 138-0000-0001")
	a.sendOne(message("verification", 1)).wantProblem(403, "banned", "number")
	b := decode[batch.Batch](a.call(a.shop, "POST /v1/batches", `{`+greeting+`, `+recipients(3)+`}`), 202)
	if skipped := a.messages(a.shop, "/v1/batches/"+b.ID.String()+"/messages?state=skipped"); len(skipped) != 1 || skipped[0].Reason != "banned" {
		t.Errorf("skipped %+v", skipped)
	}
	if again := a.ban("phone", "13800000001", until(time.Hour)); again.ID != phone.ID || again.ExpiresAt != nil {
		t.Errorf("a shorter ban replaced it: %+v", again)
	}
	testenv.Eventually(t, "the ban on the other node", func() bool { return other.sendOne(message("notification", 1)).status == 403 })
	decode[ban.Ban](a.call(a.operator, fmt.Sprint("DELETE /v1/bans/", phone.ID), ""), 200)
	testenv.Eventually(t, "the lifting on the other node", func() bool { return other.sendOne(message("verification", 1)).status == 202 })

	a.ban("ip", "198.51.100.77/24")
	a.ban("ip", "2001:db8::1")
	for ip, status := range map[string]int{"198.51.100.7": 403, "::ffff:198.51.100.8": 403, "198.51.101.7": 202, "2001:db8::ffff": 403, "2001:db8:0:1::1": 202} {
		if got := a.sendOne(message("notification", 2, `"ip": "`+ip+`"`)).status; got != status {
			t.Errorf("%s got %d", ip, got)
		}
	}

	if covering := decode[httpapi.Page[ban.Ban]](a.call(a.operator, "GET /v1/bans?kind=ip&value=198.51.100.9", ""), 200).Items; len(covering) != 1 {
		t.Errorf("covering: %+v", covering)
	}

	a.ban("merchant", "shop", until(4*time.Second))
	a.call(a.shop, "GET /v1/batches", "").wantProblem(403, "banned", "account")
	decode[json.RawMessage](a.call(a.newMerchant("other").Secret, "GET /v1/batches", ""), 200)
	testenv.Eventually(t, "the ban to end", func() bool { return a.call(a.shop, "GET /v1/batches", "").status == 200 })
	if left := decode[httpapi.Page[ban.Ban]](a.call(a.operator, "GET /v1/bans", ""), 200).Items; len(left) != 2 || left[1].Value != "198.51.100.0/24" {
		t.Errorf("in force: %+v", left)
	}
	a.call(a.operator, "POST /v1/bans", `{"kind": "ip", "value": "localhost"}`).wantProblem(422, "invalid_ip", "range")
}

func TestAChangeWhosePushIsLostComesWithThePoll(t *testing.T) {
	a := newAPI(t)
	a.db.MustExec(`
		WITH bumped AS (UPDATE live_topics SET version = version + 1 WHERE name = 'bans' RETURNING version)
		INSERT INTO bans (kind, value, reason, author, version) SELECT 'ip', '127.0.0.1/32', '', '', version FROM bumped`)
	testenv.Eventually(t, "the poll", func() bool { return a.call(a.shop, "GET /v1/batches", "").status == 403 })

	// As after a restore from a backup.
	a.db.MustExec(`WITH gone AS (DELETE FROM bans) UPDATE live_topics SET version = 0 WHERE name = 'bans'`)
	testenv.Eventually(t, "the reload", func() bool { return a.call(a.shop, "GET /v1/batches", "").status == 200 })
}

func TestImportingBans(t *testing.T) {
	a := newAPI(t)
	const count = 25_000 // more than one step of storing, and of loading
	var file strings.Builder
	file.WriteString("Blocked numbers\n\nName;Mobile\n")
	for i := range count {
		fmt.Fprintf(&file, "N;%d\n", 13800000000+2*i)
	}
	upload := func(kind, text string) reply {
		body, header := form("kind", kind, "reason", "fraud", "file", text)
		return a.call(a.operator, "POST /v1/bans/import", body, header...)
	}
	upload("phone", file.String()+"\xff;1\n").wantProblem(422, "invalid_encoding", "line")
	if stored := testenv.Count(t, a.db, `SELECT count(*) FROM bans`); stored != 0 {
		t.Fatalf("a refused file left %d bans", stored)
	}

	for _, added := range []int{count, 0} {
		got := decode[httpapi.Import](upload("phone", file.String()+"N;12345\nN;13800000000\n"), 200)
		if got.Total != count+2 || got.Added != added || got.Skipped != 1 || got.Problems[0].Line != count+4 {
			t.Errorf("got %+v", got)
		}
	}
	for _, node := range []*api{a, a.node()} {
		b := decode[batch.Batch](node.call(a.shop, "POST /v1/batches", `{`+greeting+`, `+recipients(2*count+10)+`}`, "Idempotency-Key", node.url), 202)
		if b.Counts[batch.Skipped] != count {
			t.Errorf("got %v", b.Counts)
		}
	}

	if got := decode[httpapi.Import](upload("ip", "# ranges\r\n198.51.100.0/24, spam\r\n\r\nnonsense\r\n\"2001:db8::/32\"\r\n"), 200); got.Added != 2 || got.Problems[0].Line != 4 {
		t.Errorf("got %+v", got)
	}
	if got := decode[httpapi.Import](a.call(a.operator, "POST /v1/bans/import", `{"values": ["shop", "nobody"], "kind": "merchant"}`), 200); got.Added != 1 || got.Skipped != 1 {
		t.Errorf("got %+v", got)
	}
}
