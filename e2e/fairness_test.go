package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/testenv"
)

func TestNobodyWaitsBehindALongBatch(t *testing.T) {
	t.Parallel()
	d := deploy(t, "VOLLEY_CHANNELS=sandbox://?rate=100")
	d.run()
	long := d.await(d.send(people(0, 40_000)), "the long batch", func(b batch.Batch) bool { return b.Counts[batch.Sent] > 0 })
	d.finish(d.send(people(0, 5), "--text", "the same merchant's"))
	d.finish(d.send(people(0, 1), "--category", "verification"))
	d.newMerchant("other")
	d.finish(d.send(people(0, 10)))
	d.set("VOLLEY_API_KEY", "")
	if long = volleyJSON[batch.Batch](d, "batch", "show", long.ID.String()); long.Counts[batch.Pending] < 30_000 {
		t.Errorf("they waited for %v", long.Counts)
	}
}

func TestManyBatchesGetOneMerchantsShareAndTakeTurnsWithinIt(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	smsc := d.carrier("rate=100", nil)
	const many = 24
	for i := range many {
		d.send(people(10_000*i, 3000), "--text", fmt.Sprint("many ", i))
	}
	d.run()
	d.awaitParts(smsc, 1)
	small := d.send(people(0, 10), "--text", "small")
	d.newMerchant("other")
	d.finish(d.send(people(0, 600), "--text", "other"))

	var texts []string
	for _, part := range smsc.Log() {
		texts = append(texts, part.Data[:1])
	}
	if during := strings.Trim(strings.Join(texts, ""), "ms"); len(during) > 3*600 {
		t.Errorf("the other merchant had 600 of %d", len(during))
	}
	if small = d.await(small, "a look", func(batch.Batch) bool { return true }); small.State != batch.Finished {
		t.Errorf("the small batch has %v", small.Counts)
	}
	testenv.Eventually(t, "a turn for each batch", func() bool {
		return testenv.Count(t, d.db, `SELECT count(DISTINCT batch_id) FROM slices WHERE sent > 0`) == many+2
	})
}

func TestOneTurnWaitsForALimitAndTheOthersComeBack(t *testing.T) {
	t.Parallel()
	d := deploy(t, "VOLLEY_CHANNELS=sandbox://?rate=500")
	d.atNoon("--daily-quota", "20")
	d.run()
	d.awaitCounts(d.send(people(0, 30_000)), "daily_quota", 19)
	d.awaitTurns(1)
	d.atNoon("--daily-quota", "100000")
	d.awaitTurns(batch.MaxTurns)
}
