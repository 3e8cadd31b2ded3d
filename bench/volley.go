package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fleet"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/localstack"
)

// runTimeout bounds each measurement.
const runTimeout = 10 * time.Minute

// deployment is one of each role, on a database of their own, with one merchant.
type deployment struct {
	fleet.Fleet
	database              *database
	roles                 map[string]*fleet.Process
	url, key, operatorKey string
}

func (b *bench) deploy(ctx context.Context, channels string, settings ...string) (d *deployment, err error) {
	d = &deployment{roles: map[string]*fleet.Process{}}
	if d.database, err = b.newDatabase(ctx); err != nil {
		return nil, err
	}
	if err := d.start(ctx, b, slices.Concat(b.settings, settings, []string{"VOLLEY_CHANNELS=" + channels})); err != nil {
		d.stop()
		return nil, err
	}
	return d, nil
}

func (d *deployment) start(ctx context.Context, b *bench, settings []string) error {
	listen, err := localstack.FreeAddress()
	if err != nil {
		return err
	}
	d.url = "http://" + listen
	d.Fleet = fleet.Fleet{Bin: b.bin, Settings: append(b.stack.Settings(),
		"VOLLEY_DATABASE_URL="+d.database.url, "VOLLEY_LISTEN="+listen, "VOLLEY_URL="+d.url)}
	d.Settings = append(d.Settings, settings...)
	if _, err := d.Volley("migrate"); err != nil {
		return err
	}
	operatorKey, err := d.Volley("operator", "create", "bench")
	if err != nil {
		return err
	}
	d.operatorKey = strings.TrimSpace(operatorKey)
	d.Settings = append(d.Settings, "VOLLEY_OPERATOR_KEY="+d.operatorKey)
	for i, role := range []string{"worker", "api", "scheduler"} {
		var own []string
		if b.scraped {
			setting, err := scrape(ctx)
			if own = append(own, setting); err != nil {
				return err
			}
		} else if b.opsPort != 0 {
			own = append(own, fmt.Sprint("VOLLEY_OPS_LISTEN=127.0.0.1:", b.opsPort+i))
		}
		if d.roles[role], err = d.Start(role, own...); err != nil {
			delete(d.roles, role)
			return err
		}
	}
	if d.key, err = d.newMerchant("bench"); err != nil {
		return err
	}
	return d.roles["scheduler"].Await("leading")
}

// newMerchant returns its key.
func (d *deployment) newMerchant(name string) (string, error) {
	output, err := d.Volley("merchant", "create", name, "--daily-quota", "100000000", "--json")
	if err != nil {
		return "", err
	}
	var merchant httpapi.NewMerchant
	err = json.Unmarshal([]byte(output), &merchant)
	return merchant.Secret, err
}

func (d *deployment) submit(ctx context.Context, key string, body list) (batch.Batch, error) {
	return call[batch.Batch](ctx, key, http.MethodPost, d.url+"/v1/batches", body)
}

// finish returns a batch when it has ended. It looks less often as time passes.
func (d *deployment) finish(ctx context.Context, status batch.Batch) (_ batch.Batch, err error) {
	for began := time.Now(); err == nil && status.FinishedAt == nil; {
		time.Sleep(max(10*time.Millisecond, time.Since(began)/100))
		status, err = call[batch.Batch](ctx, d.operatorKey, http.MethodGet, d.url+"/v1/batches/"+status.ID.String(), list{})
	}
	return status, err
}

func (d *deployment) stop() {
	for _, role := range d.roles {
		role.Stop(syscall.SIGTERM)
	}
	d.database.drop()
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// request returns the answer's status and body.
func request(ctx context.Context, key, method, url string, body list) (int, []byte, error) {
	r, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body.body))
	if err != nil {
		return 0, nil, err
	}
	r.Header.Set("Authorization", "Bearer "+key)
	r.Header.Set("Content-Type", cmp.Or(body.contentType, "application/json"))
	response, err := client.Do(r)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

// call makes a call that has to succeed.
func call[T any](ctx context.Context, key, method, url string, body list) (value T, err error) {
	status, answer, err := request(ctx, key, method, url, body)
	if err != nil {
		return value, err
	} else if status >= http.StatusMultipleChoices {
		return value, fmt.Errorf("%s %s: %d %s", method, url, status, answer)
	}
	err = json.Unmarshal(answer, &value)
	return value, err
}

// result is what one batch took.
type result struct {
	rate     float64
	accepted time.Duration
	bytes    int            // stored for each message
	memory   map[string]int // each role's peak, in MB
}

func (r result) String() string {
	return fmt.Sprintf("%.0f/s, accepted in %.2f s, %d bytes a message, peak MB: api %d, scheduler %d, worker %d",
		r.rate, r.accepted.Seconds(), r.bytes, r.memory["api"], r.memory["scheduler"], r.memory["worker"])
}

// send times one batch on a new deployment, with any further roles.
func (b *bench) send(ctx context.Context, channels string, body list, more ...string) (r result, err error) {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	d, err := b.deploy(ctx, channels)
	if err != nil {
		return r, err
	}
	defer d.stop()
	for _, role := range more {
		process, err := d.Start(role)
		if err != nil {
			return r, err
		}
		defer process.Stop(syscall.SIGTERM)
	}
	emptySize, err := d.database.settle(ctx)
	if err != nil {
		return r, err
	}

	began := time.Now()
	status, err := d.submit(ctx, d.key, body)
	if r.accepted = time.Since(began); err == nil {
		status, err = d.finish(ctx, status)
	}
	r.rate = float64(body.size) / time.Since(began).Seconds()
	if err != nil {
		return r, err
	} else if status.Counts[batch.Sent] != body.size {
		return r, fmt.Errorf("of %d messages not all were sent: %v", body.size, status.Counts)
	}

	r.memory = map[string]int{}
	for name, role := range d.roles {
		r.memory[name] = peakMemory(role.PID())
	}
	size, err := d.database.settle(ctx)
	r.bytes = (size - emptySize) / body.size
	return r, err
}

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMemory returns a process's peak resident memory in MB, or 0 where there is no /proc.
func peakMemory(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := peakResident.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kilobytes, _ := strconv.Atoi(string(match[1]))
	return kilobytes / 1024
}
