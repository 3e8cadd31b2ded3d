package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/localstack"
	"github.com/volley/volley/internal/pause"
)

func (b *bench) telemetry(ctx context.Context) error {
	fmt.Printf("\nThe main job with every trace exported and each role scraped once a second, beside neither\n")
	var exports atomic.Int64
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		exports.Add(1)
	}))
	defer collector.Close()
	watched := *b
	watched.settings, watched.scraped = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_BSP_SCHEDULE_DELAY=1000"}, true
	var costs []float64
	for run := range 2 * b.runs {
		sides, rates := []*bench{b, &watched}, [2]float64{}
		for _, side := range []int{run % 2, 1 - run%2} {
			r, err := sides[side].send(ctx, "sandbox://", jsonList(b.size))
			if rates[side] = r.rate; err != nil {
				return err
			}
		}
		costs = append(costs, 100*(rates[0]/rates[1]-1))
		fmt.Printf("  run %d: %.0f/s without, %.0f/s with\n", run+1, rates[0], rates[1])
	}
	b.judge(median(costs) < 5 && exports.Load() > 0, "median %+.1f%%, with %d exports, against a target of under 5%%", median(costs), exports.Load())
	return nil
}

// scrape returns the setting for a role's metrics, which it reads each second until ctx ends.
func scrape(ctx context.Context) (string, error) {
	address, err := localstack.FreeAddress()
	go func() {
		for err == nil && pause.For(ctx, time.Second) == nil {
			_, _, _ = request(ctx, "", http.MethodGet, "http://"+address+"/metrics", list{}) // it may not have started
		}
	}()
	return "VOLLEY_OPS_LISTEN=" + address, err
}

var consolePages = strings.Fields(`/ /?range=24h /new /batches /batches/ID /batches/ID?state=sent /batches/ID?state=failed /search?phone=%2BPHONE /schedules /usage /audiences
	/opt-outs /replies /coupons /templates /generations /prompts /words /dead-letters /rules /bans /merchants /webhooks /audit /reference`)

// pages returns the median milliseconds of each of the console's, as an operator sees it who has chosen a batch's merchant.
func (s *steps) pages(id, merchant, phone string) (medians []float64) {
	jar, _ := cookiejar.New(nil)
	browser := &http.Client{Jar: jar}
	visit := func(method, path, form string) float64 {
		return 1000 * s.time(func() error {
			r, _ := http.NewRequestWithContext(s.ctx, method, s.url+"/console"+path, strings.NewReader(form))
			r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			response, err := browser.Do(r)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if _, err = io.Copy(io.Discard, response.Body); response.StatusCode != http.StatusOK || strings.HasSuffix(response.Request.URL.Path, "/login") {
				return fmt.Errorf("%s answered %d", path, response.StatusCode)
			}
			return err
		})
	}
	visit(http.MethodPost, "/login", "key="+s.operatorKey)
	visit(http.MethodPost, "/choose?name=merchant&value="+merchant, "")
	for _, page := range consolePages {
		var times []float64
		for range 21 {
			times = append(times, visit(http.MethodGet, strings.NewReplacer("ID", id, "PHONE", phone).Replace(page), ""))
		}
		medians = append(medians, median(times))
	}
	return medians
}
