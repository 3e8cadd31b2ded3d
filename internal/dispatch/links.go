package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/pause"
)

// ReportLinks tells operators how this worker finds its channels, until ctx ends.
func (d *Dispatcher) ReportLinks(ctx context.Context) {
	const glance, heartbeat = 250 * time.Millisecond, 3 * time.Second
	worker := uuid.New()
	var reported []channel.Link
	var reportedAt time.Time
	for {
		links := d.Links()
		// The turns report a database that is down.
		if due := time.Since(reportedAt) > heartbeat || !slices.Equal(links, reported); due && channel.Report(ctx, d.DB, worker, links) == nil {
			reported, reportedAt = links, time.Now()
		}
		if pause.For(ctx, glance) != nil {
			break
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = channel.Report(ctx, d.DB, worker, nil) // they would run out by themselves
}

// Links returns how this worker finds its channels.
func (d *Dispatcher) Links() (links []channel.Link) {
	for _, l := range d.lines {
		links = append(links, l.link())
	}
	return links
}

func (l *line) link() channel.Link {
	link := channel.Link{Channel: l.info.Name, State: channel.Ready}
	if !l.channel.Ready() {
		link.State = channel.Down
	} else if !l.breaker.closed() {
		link.State = channel.Held
		_, link.Detail, _ = l.breaker.trouble()
	}
	return link
}
