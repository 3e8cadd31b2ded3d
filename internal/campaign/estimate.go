package campaign

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/quota"
)

const (
	day = 24 * time.Hour
	// horizon is the furthest finish that is told.
	horizon = 100 * 365 * day
)

// estimate sets the preview's finish by whichever limit takes longest.
func (r *rehearsal) estimate(ctx context.Context, preview *Preview, today quota.Status) error {
	h := r.header
	if len(r.router.Channels) == 0 {
		preview.LimitedBy = "no_worker"
		return nil
	}
	var longest time.Duration
	// A wait below zero has no end.
	consider := func(wait time.Duration, cause string) {
		if wait < 0 || wait > horizon {
			wait = horizon
		}
		if wait > longest {
			longest, preview.LimitedBy = wait, cause
		}
	}
	var partTime float64 // in seconds, by the channel that takes longest over its share
	for _, share := range preview.Channels {
		if share.rate > 0 {
			partTime = max(partTime, float64(share.Parts)/float64(preview.Parts)/share.rate)
		}
	}
	atPace := func(parts int64) time.Duration {
		return time.Duration(min(float64(parts)*partTime, horizon.Seconds()) * float64(time.Second))
	}

	own, all, err := r.company(ctx, h, preview.Parts)
	if err != nil {
		return err
	}
	consider(atPace(all), "rate")
	wait, slowest, err := r.forecast.Wait(ctx, preview.Parts)
	if err != nil {
		return err
	} else if slowest != nil {
		consider(wait, slowest.Name)
	}

	start, left, daily, reset := r.start, today.Left(h.Urgent()), today.Allowed(h.Urgent()), today.ResetsAt
	if r.lastToOpen != 0 {
		consider(r.clock.After(r.lastToOpen, atPace(all)).Sub(start), "sending_hours")
	}
	for !start.Before(reset) {
		left, reset = daily, reset.Add(day)
	}
	if excess := own - left; excess > 0 && daily == 0 {
		consider(-1, "daily_quota")
	} else if excess > 0 {
		fullDays := (excess - 1) / daily
		consider(reset.Sub(start)+time.Duration(min(fullDays, int64(horizon/day)))*day+atPace(excess-fullDays*daily), "daily_quota")
	}

	finish := start.Add(longest).UTC().Round(time.Second)
	if preview.ExpiresFirst = h.ExpiresAt != nil && finish.After(*h.ExpiresAt); longest < horizon {
		preview.ExpectedFinish = &finish
	}
	return nil
}

// company returns the parts that go out until a new batch has ended: its merchant's, and
// everybody's. Since they take turns, each other batch and each other merchant sends at most as much.
func (p Previewer) company(ctx context.Context, h *batch.Header, parts int) (own, all int64, err error) {
	if h.Urgent() || h.Delay() > 0 {
		return int64(parts), int64(parts), nil
	}
	backlogs, err := batch.Backlogs(ctx, p.DB)
	own = int64(parts)
	others := map[uuid.UUID]int64{}
	for _, b := range backlogs {
		if b.MerchantID == h.MerchantID {
			own += int64(min(b.Messages, parts))
		} else {
			others[b.MerchantID] += int64(b.Messages)
		}
	}
	all = own
	for _, backlog := range others {
		all += min(backlog, own)
	}
	return own, all, err
}
