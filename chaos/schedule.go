package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/schedule"
	"github.com/volley/volley/sms"
)

const runEvery = 2 * time.Second

// plan is a schedule that texts the same people again and again.
type plan struct {
	stream
	path   string
	phones []sms.Number
	runs   []schedule.Run
	// batches counts those that its merchant has in the end.
	batches int
}

func (p *plan) create(ctx context.Context, l *load) (err error) {
	p.name, p.phones = "scheduled", l.newPhones(3)
	if p.client, err = l.newMerchant(ctx, p.name, ""); err != nil {
		return err
	}
	if _, err := call[json.RawMessage](ctx, l.operator, "PATCH /v1/rules/phone-notification", `{"limit": 100000}`); err != nil {
		return err
	}
	made, err := call[schedule.Schedule](ctx, p.client, "POST /v1/schedules", fmt.Sprintf(
		`{"cron": "*/%.0f * * * * *", "batch": {"category": "notification", "text": "Hi {{name}}", %s}}`, runEvery.Seconds(), recipients(p.phones)))
	p.path = "/v1/schedules/" + made.ID.String()
	return err
}

func (p *plan) awaitRun(ctx context.Context, c *carrier) error {
	before := c.entry(p.phones[0]).taken
	return await(ctx, func() (bool, error) { return c.entry(p.phones[0]).taken != before, nil })
}

// end pauses the schedule, and adds its batches to the load's orders.
func (p *plan) end(ctx context.Context, l *load) (err error) {
	if _, err := call[json.RawMessage](ctx, p.client, "POST "+p.path+"/pause", ""); err != nil {
		return err
	}
	if p.runs, err = list[schedule.Run](ctx, p.client, p.path+"/runs"); err != nil {
		return err
	}
	for _, run := range p.runs {
		if run.BatchID != nil {
			l.keep(&order{stream: &p.stream, path: "/v1/batches/" + run.BatchID.String(), phones: p.phones, acceptedAt: run.CreatedAt})
		}
	}
	batches, err := list[batch.Batch](ctx, p.client, "/v1/batches")
	p.batches = len(batches)
	return err
}

func (p *plan) judge(v *verdict) {
	v.runs = len(p.runs)
	if p.batches != len(p.runs) {
		v.breach(onceEach, "%d runs have %d batches", len(p.runs), p.batches)
	}
	slices.SortFunc(p.runs, func(a, b schedule.Run) int { return a.ScheduledFor.Compare(b.ScheduledFor) })
	for i := 1; i < len(p.runs); i++ {
		if before, at := p.runs[i-1].ScheduledFor, p.runs[i].ScheduledFor; at.Sub(before) != runEvery {
			v.breach(onceEach, "the run after that of %s is for %s", before, at)
		}
	}
}
