package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/volley/volley/internal/ban"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/localstack"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/sms"
)

func heapInUse() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapInuse >> 20)
}

func (b *bench) bans(ctx context.Context) error {
	const count, lookups = 1_000_000, 2_000_000
	fmt.Println("\nA million banned numbers, imported through the command line")
	d, err := b.deploy(ctx, "sandbox://")
	if err != nil {
		return err
	}
	defer d.stop()
	var file []byte
	var last sms.Number
	eachRecipient(count, func(phone int, _ string, _ int) {
		file, last = append(strconv.AppendInt(file, int64(phone), 10), '\n'), sms.Number(8600000000000+phone)
	})
	path := filepath.Join(b.stack.Dir, "bans.txt")
	if err := os.WriteFile(path, file, 0o600); err != nil {
		return err
	}
	idle, began := peakMemory(d.roles["worker"].PID()), time.Now()
	if _, err := d.Volley("ban", "import", "phone", path); err != nil {
		return err
	}
	imported := time.Since(began)

	db, err := postgres.Open(ctx, d.database.url)
	if err != nil {
		return err
	}
	defer db.Close()
	before, began := heapInUse(), time.Now()
	set, err := ban.Load(ctx, db, nil, 0)
	if err != nil {
		return err
	}
	loaded, heap := time.Since(began), heapInUse()-before

	found := 0
	began = time.Now()
	for range lookups {
		if set.Phone(sms.Number(8617700000000 + rand.N(100_000_000))) { // no banned number starts so
			found++
		}
	}
	each := time.Since(began) / lookups
	if found > 0 || !set.Phone(last) {
		return fmt.Errorf("the set is wrong: %d false hits", found)
	}
	grown := peakMemory(d.roles["worker"].PID()) - idle
	fmt.Printf("  imported in %.1f s; a node that starts loads them in %.1f s\n", imported.Seconds(), loaded.Seconds())
	b.judge(max(heap, grown) < 100, "they take %d MB of heap, and a worker's peak grew by %d MB, against a target of under 100", heap, grown)
	b.judge(each < time.Microsecond, "an unbanned number takes %d ns, against a target of under 1000", each.Nanoseconds())
	return nil
}

func jsonBody(format string, args ...any) list { return list{body: fmt.Appendf(nil, format, args...)} }

// liveChanges times a change on one node until another node enforces it.
func (b *bench) liveChanges(ctx context.Context) error {
	fmt.Println("\nFrom a change's request on one node until another enforces it")
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	d, err := b.deploy(ctx, "sandbox://")
	if err != nil {
		return err
	}
	defer d.stop()
	listen, err := localstack.FreeAddress()
	if err != nil {
		return err
	}
	other, err := d.Start("api", "VOLLEY_LISTEN="+listen)
	if err != nil {
		return err
	}
	defer other.Stop(syscall.SIGTERM)

	took := map[string][]float64{}
	for i := range 20 {
		name := fmt.Sprint("m", i)
		m, err := call[struct {
			ID, Key string
			KeyID   string `json:"key_id"`
		}](ctx, d.operatorKey, http.MethodPost, d.url+"/v1/merchants", jsonBody(`{"name": %q}`, name))
		if err != nil {
			return err
		}
		for _, change := range []struct {
			what, path string
			body       list
			status     int
		}{
			{"rule", "/v1/rules", jsonBody(`{"name": %q, "route": "*", "dimension": "merchant", "merchant": %[1]q, "limit": 0, "window": "1h"}`, name), 429},
			{"ban", "/v1/bans", jsonBody(`{"kind": "merchant", "value": %q}`, name), 403},
			{"revoked key", "/v1/keys/" + m.KeyID + "/revoke", list{}, 401},
		} {
			began := time.Now()
			_, err := call[struct{}](ctx, d.operatorKey, http.MethodPost, d.url+change.path, change.body)
			for status := 0; err == nil && status != change.status; {
				status, _, err = request(ctx, m.Key, http.MethodGet, "http://"+listen+"/v1/quota", list{})
			}
			if err != nil {
				return err
			}
			took[change.what] = append(took[change.what], time.Since(began).Seconds()*1000)
		}
	}
	for _, what := range []string{"rule", "ban", "revoked key"} {
		b.judge(slices.Max(took[what]) < 1000, "a %s: median %.0f ms and at worst %.0f, against a target of 1000", what, median(took[what]), slices.Max(took[what]))
	}
	return nil
}

const loginCodes, loginCallers = 30_000, 64

func (b *bench) singleMessages(ctx context.Context) error {
	fmt.Printf("\n%d login codes through POST /v1/messages, from %d callers\n", loginCodes, loginCallers)
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	d, err := b.deploy(ctx, "sandbox://")
	if err != nil {
		return err
	}
	defer d.stop()

	began := time.Now()
	err = d.sendLoginCodes(ctx)
	accepted := time.Since(began)
	if err == nil {
		err = d.awaitAll(ctx, "sent", loginCodes)
	}
	fmt.Printf("  accepted at %.0f/s; through to sent at %.0f/s\n", loginCodes/accepted.Seconds(), loginCodes/time.Since(began).Seconds())
	return err
}

func (d *deployment) sendLoginCodes(ctx context.Context) error {
	var next atomic.Int64
	var group errgroup.Group
	for range loginCallers {
		group.Go(func() (err error) {
			for i := next.Add(1); i <= loginCodes && err == nil; i = next.Add(1) {
				body := jsonBody(`{"category": "verification", "phone": "%d", "text": "Your code is 123456"}`, 13800000000+i)
				_, err = call[batch.Message](ctx, d.key, http.MethodPost, d.url+"/v1/messages", body)
			}
			return err
		})
	}
	return group.Wait()
}
