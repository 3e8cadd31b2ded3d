package httpapi_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/lock"
)

func (a *api) newCoupon(fields string) (path string) {
	return "/v1/coupons/" + decode[coupon.Coupon](a.call(a.shop, "POST /v1/coupons", `{"name": "Friday", `+fields+`}`), 201).ID.String()
}

func (a *api) claim(path string, person int, headers ...string) reply {
	return a.call(a.shop, "POST "+path+"/claims", fmt.Sprintf(`{"phone": "%d"}`, 13800000000+person), headers...)
}

func TestClaimsKeepToTheStockTheLimitAndTheKey(t *testing.T) {
	a := newAPI(t)
	path := a.newCoupon(`"stock": 3, "per_user_limit": 2`)
	first := decode[coupon.Code](a.claim(path, 1, "Idempotency-Key", "k"), 201)
	decode[coupon.Code](a.claim(path, 1), 201)
	a.claim(path, 1).wantProblem(409, "already_claimed", "already")
	a.claim(path, 2, "Idempotency-Key", "k").wantProblem(422, "idempotency_key_reused", "different")
	decode[coupon.Code](a.claim(path, 2), 201)
	a.claim(path, 3, "Accept-Language", "zh-CN", "Idempotency-Key", "late").wantProblem(409, "sold_out", "已领完")
	a.call(a.shop, "PATCH "+path, `{"stock": 2}`).wantProblem(422, "invalid_coupon", "3 codes")
	decode[coupon.Coupon](a.call(a.shop, "PATCH "+path, `{"stock": 4}`), 200)
	decode[coupon.Code](a.claim(path, 3, "Idempotency-Key", "late"), 201)

	for range 60 { // the shipped rule's limit
		a.claim(path, 1)
	}
	a.claim(path, 1).wantProblem(429, "rate_limited", "requests")
	if again := decode[coupon.Code](a.claim(path, 1, "Idempotency-Key", "k"), 201); again.Code != first.Code {
		t.Errorf("the same key got %s and then %s", first.Code, again.Code)
	}
	if listed := a.call(a.shop, "GET "+path+"/claims?phone=13800000001", "").body; strings.Count(listed, `"code"`) != 2 || !strings.Contains(listed, first.Code) {
		t.Errorf("listed %s", listed)
	}
	a.call(a.operator, "POST /v1/bans", `{"kind": "phone", "value": "13800000009"}`)
	a.claim(path, 9).wantProblem(403, "banned", "coupons")
	a.claim(path, -13800000000).wantProblem(422, "invalid_number", "valid")
}

func TestACodeIsRedeemedOnceWhileItIsValid(t *testing.T) {
	a := newAPI(t)
	in := func(length time.Duration) string { return time.Now().Add(length).Format(time.RFC3339) }
	a.call(a.shop, "POST /v1/coupons", `{"name": "x", "stock": 1, "ends_at": "9999-12-31T23:59:59-05:00"}`).wantProblem(422, "invalid_request", "2999")
	path := a.newCoupon(fmt.Sprintf(`"stock": 5, "starts_at": %q`, in(time.Hour)))
	a.claim(path, 1).wantProblem(409, "coupon_not_started", "yet")
	a.call(a.shop, "PATCH "+path, fmt.Sprintf(`{"starts_at": %q}`, in(-time.Hour)))
	redeem := func(person int) string {
		return "POST /v1/coupon-codes/" + strings.ToLower(decode[coupon.Code](a.claim(path, person), 201).Code) + "/redeem"
	}
	first, second := redeem(1), redeem(2)
	a.call(a.newMerchant("rival").Secret, first, "").wantProblem(404, "not_found", "code")

	var tills sync.WaitGroup
	var winner, wins atomic.Int32
	for till := range 8 {
		tills.Go(func() {
			if r := a.call(a.shop, first, "", "Idempotency-Key", fmt.Sprint(till)); r.status == 200 {
				winner.Store(int32(till))
				wins.Add(1)
			} else {
				r.wantProblem(409, "already_redeemed", "was redeemed at")
			}
		})
	}
	tills.Wait()
	decode[coupon.Code](a.call(a.shop, first, "", "Idempotency-Key", fmt.Sprint(winner.Load())), 200)
	if c := decode[coupon.Coupon](a.call(a.shop, "PATCH "+path, fmt.Sprintf(`{"ends_at": %q}`, in(-time.Minute))), 200); wins.Load() != 1 || c.Redeemed != 1 {
		t.Errorf("%d tills won, and the coupon is %+v", wins.Load(), c)
	}
	a.call(a.shop, second, "").wantProblem(409, "coupon_ended", "no longer")
	a.claim(path, 3).wantProblem(409, "coupon_ended", "no longer")
}

func TestAHeldLockOrRowIsBusyAndNoQuorumIsNot(t *testing.T) {
	a := newAPI(t)
	path := a.newCoupon(`"stock": 5`)
	a.call(a.operator, "PATCH /v1/rules/coupon-claims", `{"limit": 1}`) // which a busy answer does not use up
	wantBusy := func() {
		t.Helper()
		r := a.claim(path, 1)
		if r.wantProblem(503, "busy", "try again"); r.header.Get("Retry-After") == "" {
			t.Error("no Retry-After")
		}
	}
	var name string
	testenv.Check(t, a.db.Get(&name, `SELECT 'coupon:' || merchant_id || ':' || id FROM coupons`))
	locker := lock.New([]redis.UniversalClient{testenv.RedisClient(t, a.redis.URL)}, lock.Config{Namespace: "volley"})
	defer locker.Close()
	held, err := locker.TryLock(t.Context(), name)
	testenv.Check(t, err)
	wantBusy()
	held.Unlock()

	a.redis.Cut()
	tx := a.db.MustBegin()
	tx.MustExec(`SELECT FROM coupons FOR UPDATE`)
	wantBusy()
	testenv.Check(t, tx.Rollback())
	decode[coupon.Code](a.claim(path, 1), 201)
}
