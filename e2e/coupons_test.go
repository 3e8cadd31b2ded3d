package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/testenv"
)

func (d *deployment) coupon(stock int) string {
	return volleyJSON[coupon.Coupon](d, "coupon", "create", "Friday", "--stock", fmt.Sprint(stock)).ID.String()
}

func (d *deployment) wantRemaining(id string, want int) {
	d.Helper()
	c := volleyJSON[coupon.Coupon](d, "coupon", "show", id)
	if out := testenv.Count(d, d.db, `SELECT count(*) FROM coupon_codes WHERE coupon_id = $1`, id); c.Remaining != want || out != c.Stock-want {
		d.Fatalf("%d remain and %d are out; want %d of %d", c.Remaining, out, want, c.Stock)
	}
}

// claim tries one node after another until it has a code or a final refusal.
func (d *deployment) claim(client *http.Client, nodes []string, key, id string, person, attempt int) (code string) {
	for deadline := time.Now().Add(testenv.Patience); time.Now().Before(deadline); attempt++ {
		request, _ := http.NewRequest(http.MethodPost, nodes[attempt%len(nodes)]+"/v1/coupons/"+id+"/claims",
			strings.NewReader(fmt.Sprintf(`{"phone": "%d"}`, 13800000000+person/2)))
		request.Header = http.Header{"Authorization": {"Bearer " + key}, "Content-Type": {"application/json"}, "Idempotency-Key": {fmt.Sprint(person)}}
		response, err := client.Do(request)
		if err != nil {
			continue
		}
		var answer struct{ Code string }
		err = json.NewDecoder(response.Body).Decode(&answer)
		if _ = response.Body.Close(); err == nil && response.StatusCode != http.StatusServiceUnavailable {
			return answer.Code
		}
	}
	return "no answer"
}

// Not parallel, since it takes the whole machine. Each key is sent twice, and each phone has two keys.
func TestTwentyThousandClaimsOnThreeNodesGetExactlyTheStock(t *testing.T) {
	const claims, stock = 20_000, 1000
	d := deploy(t)
	key, id := strings.TrimSpace(d.volley("key", "create", "--merchant", "shop")), d.coupon(stock)
	second, third := testenv.FreeAddress(t), testenv.FreeAddress(t)
	d.start("api", "VOLLEY_LISTEN="+second)
	victim := d.start("api", "VOLLEY_LISTEN="+third)
	nodes, client := []string{d.url, "http://" + second, "http://" + third}, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	defer client.CloseIdleConnections()

	answers := make([]string, claims)
	var next atomic.Int64
	var callers sync.WaitGroup
	for range 64 {
		callers.Go(func() {
			for i := int(next.Add(1)) - 1; i < claims; i = int(next.Add(1)) - 1 {
				switch i { // while there is stock
				case stock, 3 * stock:
					for _, node := range d.redis {
						testenv.RedisClient(t, node.URL).FlushAll(t.Context())
					}
				case 2 * stock:
					victim.Stop(syscall.SIGKILL)
				}
				answers[i] = d.claim(client, nodes, key, id, i/2, i)
			}
		})
	}
	callers.Wait()

	owners, served := map[string]int{}, map[int]string{}
	for i := 0; i < claims; i += 2 {
		code, phone := answers[i], i/4
		if refused := func(code string) bool { return code == "sold_out" || code == "already_claimed" }; refused(code) && refused(answers[i+1]) {
			continue
		}
		if _, taken := owners[code]; len(code) != 12 || answers[i+1] != code || taken || served[phone] != "" {
			t.Fatalf("key %d got %q and %q, and its phone has %q", i/2, code, answers[i+1], served[phone])
		}
		owners[code], served[phone] = phone, code
	}
	if d.wantRemaining(id, 0); len(owners) != stock {
		t.Errorf("%d codes were given", len(owners))
	}
}

func TestABatchGivesEachACodeAndReturnsThoseNeverSent(t *testing.T) {
	t.Parallel()
	d, broken := deploy(t), new(atomic.Bool)
	smsc := d.carrier("rate=unlimited", failing(broken))
	d.run()
	id := d.coupon(1500)
	d.volley("coupon", "claim", id, "13800000003")
	d.volley("optout", "add", "13800000004")
	d.volley("merchant", "update", "shop", "--opt-out-notice", "none")
	flags := []string{"--category", "marketing", "--coupon", id, "--text", "{{name}}: {{coupon}}"}
	d.wantRefusal("no {{coupon}}", d.sending(people(0, 1), "--coupon", id)...)
	if p := d.preview(people(0, 2500), flags...); *p.Coupon != (campaign.CouponOutlook{Remaining: 1499, Needed: 2498, Shortage: 999}) || p.Skipped["already_claimed"] != 1 {
		t.Errorf("the preview: %+v, %v", p.Coupon, p.Skipped)
	}

	// The refused one's code goes to another, and the dead one keeps its own.
	b := d.finish(d.send(people(0, 2500), flags...))
	d.wantCounts(b, counts{batch.Sent: 1498, batch.Failed: 1, batch.Dead: 1, batch.Skipped: 1000})
	d.wantRemaining(id, 0)
	broken.Store(false)
	d.volley("dlq", "replay", "--all")
	d.finish(b)
	texts, codes := map[string]string{}, map[string]bool{}
	for _, part := range smsc.Log() {
		if earlier := texts["+"+part.To]; earlier != "" && earlier != part.Data {
			t.Fatalf("a retry changed %q to %q", earlier, part.Data)
		}
		texts["+"+part.To] = part.Data
	}
	sent := d.messages(b, batch.Sent)
	for _, m := range sent {
		if codes[m.CouponCode] = true; m.Text != texts[m.Phone] || !strings.HasSuffix(m.Text, ": "+m.CouponCode) {
			t.Fatalf("the carrier has %q for %+v", texts[m.Phone], m)
		}
	}
	if len(codes) != 1499 {
		t.Errorf("%d different codes", len(codes))
	}
	d.volley("coupon", "redeem", sent[1].CouponCode)
	d.wantRefusal("already_redeemed", "coupon", "redeem", sent[1].CouponCode)
	d.wantRefusal("no such code", "coupon", "redeem", strings.TrimPrefix(texts["+8613800000001"], "N1: "))
}

func TestACodeComesBackAtADiscardOrACancelAndNotWhenInDoubt(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	d.start("scheduler")
	worker, id := d.start("worker"), d.coupon(10)
	flags := []string{"--coupon", id, "--text", "{{coupon}}"}
	b := d.finish(d.send([]string{"+15005559002,Dead", "+15005559006,Lost"}, flags...))
	d.wantRemaining(id, 8)
	d.volley("dlq", "discard", "--all")
	d.wantRemaining(id, 9)
	lost := d.messages(b, batch.Unknown)[0]
	if again := d.messages(d.finish(d.control("resend", b, "--include-unknown")), batch.Unknown)[0]; again.Text != lost.Text {
		t.Errorf("%s was sent again as %s", lost.Text, again.Text)
	}
	d.wantRemaining(id, 8)

	worker.Stop(syscall.SIGTERM)
	d.start("worker", "VOLLEY_RETRY_DELAYS=1h,1h,1h")
	waiting := d.awaitWaiting(d.send([]string{"+15005559004,Retried"}, flags...), "retry")
	d.wantRemaining(id, 7)
	d.finish(d.control("cancel", waiting))
	d.wantRemaining(id, 8)
}
