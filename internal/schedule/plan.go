package schedule

import (
	"cmp"
	"time"

	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/rule"
)

// Plan is what a merchant says about a schedule.
type Plan struct {
	Name         string `json:"name,omitempty" maxLength:"200"`
	Cron         string `json:"cron,omitempty" maxLength:"1000" doc:"5 fields, or 6 with seconds first"`
	At           string `json:"at,omitempty" maxLength:"100" doc:"In place of cron: one time, such as 2030-01-31 09:00"`
	Timezone     string `json:"timezone,omitempty" doc:"An IANA name. The default is the merchant's."`
	Grace        string `json:"grace,omitempty" doc:"How late a run may start. The default is 1h."`
	ExpiresAfter string `json:"expires_after,omitempty" doc:"Each batch expires this long after its due time, such as 6h"`
	Batch        *Batch `json:"batch,omitempty"`
}

// Batch is what each run sends. Its expires_at also ends the schedule.
type Batch struct {
	campaign.Spec
	Recipients []Recipient `json:"recipients,omitempty" maxItems:"100000" doc:"In place of an audience. Answers leave them out."`
}

// Recipient is one row of a schedule's own list.
type Recipient struct {
	Phone string            `json:"phone"`
	Vars  map[string]string `json:"vars,omitempty"`
}

// with returns the plan with what changes gives.
func (p Plan) with(changes Plan) Plan {
	if changes.Cron != "" || changes.At != "" {
		p.Cron, p.At = changes.Cron, changes.At
	}
	p.Name, p.Timezone, p.Grace = cmp.Or(changes.Name, p.Name), cmp.Or(changes.Timezone, p.Timezone), cmp.Or(changes.Grace, p.Grace)
	if p.ExpiresAfter = cmp.Or(changes.ExpiresAfter, p.ExpiresAfter); p.ExpiresAfter == "never" {
		p.ExpiresAfter = ""
	}
	p.Batch = cmp.Or(changes.Batch, p.Batch)
	return p
}

// calendar is a plan's times, read.
type calendar struct {
	zone *time.Location
	// next gives the first time after a moment, or zero.
	next                func(time.Time) time.Time
	grace, expiresAfter time.Duration
	end                 *time.Time
}

func (p Plan) calendar() (c calendar, err error) {
	if (p.Cron == "") == (p.At == "") {
		return c, fault.Invalid.New("invalid_schedule", "give either cron or at")
	} else if p.Batch == nil {
		return c, fault.Invalid.New("invalid_schedule", "give the batch that each run sends")
	}
	if c.zone, err = merchant.ParseZone(p.Timezone); err != nil {
		return c, err
	}
	if c.grace, err = parseLength("grace", p.Grace); err != nil {
		return c, err
	}
	if c.end = p.Batch.ExpiresAt; p.ExpiresAfter != "" {
		if c.expiresAfter, err = parseLength("expires_after", p.ExpiresAfter); err != nil {
			return c, err
		}
	}
	if p.Cron != "" {
		r, err := parseCron(p.Cron, c.zone)
		c.next = r.after
		return c, err
	}
	once, err := parseOnce(p.At, c.zone)
	if err == nil && once.Year() > 2999 {
		err = fault.Invalid.New("invalid_time", "at must be before the year 3000")
	}
	c.next = func(moment time.Time) time.Time {
		if once.After(moment) {
			return once
		}
		return time.Time{}
	}
	return c, err
}

func parseLength(field, text string) (time.Duration, error) {
	length, err := rule.ParseLength(text)
	if err != nil || length < time.Second || length > 31*24*time.Hour {
		return 0, fault.Invalid.New("invalid_schedule", "%s must be a length from 1s to 31d, such as 30m or 6h", field)
	}
	return length, nil
}

// parseOnce reads a time with an offset, or one on the zone's clocks.
func parseOnce(text string, zone *time.Location) (time.Time, error) {
	if moment, err := time.Parse(time.RFC3339, text); err == nil {
		return moment.Truncate(time.Microsecond), nil
	}
	for _, layout := range []string{"2006-01-02 15:04", time.DateTime, "2006-01-02T15:04", "2006-01-02T15:04:05"} {
		if wall, err := time.Parse(layout, text); err == nil {
			return recurrence{zone: zone}.firstShowing(wall.Truncate(time.Second)), nil
		}
	}
	return time.Time{}, fault.Invalid.New("invalid_time", "at must be a time such as 2030-01-31 09:00, or 2030-01-31T09:00:00+08:00")
}

// after returns the first due time after a moment, or nil when none is to come.
func (c calendar) after(moment time.Time) *time.Time {
	due := c.next(moment)
	if due.IsZero() || c.end != nil && !due.Before(*c.end) {
		return nil
	}
	return new(due.In(c.zone))
}

// expiryOf returns when the batch for a due time expires, if it does.
func (c calendar) expiryOf(due time.Time) *time.Time {
	if expiry := due.Add(c.expiresAfter); c.expiresAfter > 0 && (c.end == nil || expiry.Before(*c.end)) {
		return &expiry
	}
	return c.end
}

// missed reports whether it is too late to run a due time.
func (c calendar) missed(due, now time.Time) bool {
	expiry := c.expiryOf(due)
	return now.Sub(due) > c.grace || expiry != nil && !now.Before(*expiry)
}
