package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/volley/volley/internal/pause"
	database "github.com/volley/volley/internal/postgres"
)

// gauge is something that has to level off: in the last third of a soak its median is at most a
// fifth, and its slack, over that of the middle third.
type gauge struct {
	slack   float64
	samples []float64
}

type gauges map[string]*gauge

func (g gauges) add(name string, slack, value float64) {
	if g[name] == nil {
		g[name] = &gauge{slack: slack}
	}
	g[name].samples = append(g[name].samples, value)
}

func (g gauges) judge(v *verdict, to io.Writer) {
	_, _ = fmt.Fprintf(to, "%-28s %s\n", "median in each third", "   first   middle     last")
	for _, name := range slices.Sorted(maps.Keys(g)) {
		samples := g[name].samples
		third := len(samples) / 3
		first, middle, last := quantile(samples[:third], 0.5), quantile(samples[third:2*third], 0.5), quantile(samples[2*third:], 0.5)
		_, _ = fmt.Fprintf(to, "%-28s %8.1f %8.1f %8.1f\n", name, first, middle, last)
		if last > 1.2*middle+g[name].slack {
			v.breach(levelsOff, "%s rose from %.1f to %.1f", name, middle, last)
		}
	}
}

func soak(ctx context.Context, l *load, v *verdict, to io.Writer) error {
	db, err := database.Open(ctx, l.servers[postgres][0].URL)
	if err != nil {
		return err
	}
	defer db.Close()
	g := gauges{}
	for end := time.Now().Add(l.soak); time.Now().Before(end); {
		var rows, bytes float64
		if err := db.QueryRowContext(ctx, `SELECT count(*), pg_total_relation_size('volley_outbox') FROM volley_outbox`).Scan(&rows, &bytes); err != nil {
			return err
		}
		g.add("outbox rows", 20, rows)
		g.add("outbox MB", 1, bytes/(1<<20))
		latency, err := l.timeLogin(ctx)
		if g.add("login code ms", 20, 1000*latency.Seconds()); err != nil {
			return err
		}
		for name, roles := range l.roles {
			for side, r := range roles {
				if err := g.scrape(ctx, fmt.Sprint(name, " ", side+1), r.ops); err != nil {
					return err
				}
			}
		}
		if err := pause.For(ctx, 3*time.Second); err != nil {
			return err
		}
	}
	g.judge(v, to)
	return nil
}

// timeLogin returns how long a login code takes from its request to the carrier.
func (l *load) timeLogin(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	o, err := l.place(ctx, l.streams[slices.IndexFunc(l.streams, func(s *stream) bool { return s.name == logins })])
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = await(ctx, func() (bool, error) { return l.carrier.entry(o.phones[0]).at != 0, nil })
	return time.UnixMicro(l.carrier.entry(o.phones[0]).at).Sub(began), err
}

var processMetrics = regexp.MustCompile(`(?m)^(go_goroutines|process_resident_memory_bytes) (.+)$`)

func (g gauges) scrape(ctx context.Context, name, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/metrics", nil)
	if err != nil {
		return err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	for _, match := range processMetrics.FindAllStringSubmatch(string(page), -1) {
		if value, _ := strconv.ParseFloat(match[2], 64); match[1] == "go_goroutines" {
			g.add(name+" goroutines", 10, value)
		} else {
			g.add(name+" MB", 5, value/(1<<20))
		}
	}
	return err
}
