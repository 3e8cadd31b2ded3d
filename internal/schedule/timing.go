package schedule

import (
	"regexp"
	"sort"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/volley/volley/internal/fault"
)

const allHours = 1<<24 - 1

var (
	cronParser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)
	// The parser knows Sunday only as 0.
	sundayAsSeven = regexp.MustCompile(`(^|,)(?:7|\w+-7)(,|$)`)
)

// recurrence is a cron expression in a time zone.
type recurrence struct {
	spec cron.SpecSchedule
	zone *time.Location
}

func parseCron(expression string, zone *time.Location) (recurrence, error) {
	fields := strings.Fields(strings.ReplaceAll(strings.ToLower(expression), "-sun", "-7"))
	if strings.Contains(expression, "=") { // it can also make the parser panic
		return recurrence{}, fault.Invalid.New("invalid_cron", "give the zone as timezone, and not within cron")
	} else if len(fields) >= 5 {
		fields[len(fields)-1] = sundayAsSeven.ReplaceAllStringFunc(fields[len(fields)-1], func(days string) string {
			return strings.NewReplacer("7-7", "0", "-7", "-6,0", "7", "0").Replace(days)
		})
	}
	parsed, err := cronParser.Parse(strings.Join(fields, " "))
	if err != nil {
		return recurrence{}, fault.Invalid.New("invalid_cron", "cron has 5 fields, or 6 with seconds first, as in 0 9 * * FRI; this one cannot be read: %.200v", err)
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return recurrence{}, fault.Invalid.New("invalid_cron", "@every has no fixed times: write it as fields, such as */15 * * * *")
	}
	spec.Location = time.UTC
	return recurrence{*spec, zone}, nil
}

// after returns the first due time after a moment, or zero if there is none within five years.
//
// A time of day is due once: if the clocks skip it, when they jump, and if they repeat it, the first
// time. An expression for every hour has no time of day, and follows the time that really passes.
func (r recurrence) after(moment time.Time) time.Time {
	if r.spec.Hour&allHours == allHours {
		return r.everyHourAfter(moment)
	}
	for wall := r.spec.Next(r.wallAt(moment, moment)); !wall.IsZero(); wall = r.spec.Next(wall) {
		if due := r.firstShowing(wall); due.After(moment) {
			return due
		}
	}
	return time.Time{}
}

func (r recurrence) offsetAt(moment time.Time) time.Duration {
	_, seconds := moment.In(r.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// wallAt returns what clocks that were set at one time show at another, as a time in UTC.
func (r recurrence) wallAt(moment, setAt time.Time) time.Time {
	return moment.UTC().Add(r.offsetAt(setAt))
}

// changeWithin returns when the clocks are next changed, or else the end of two days.
func (r recurrence) changeWithin(from time.Time) (time.Time, bool) {
	const span = 48 * 60 * 60
	from, offset := from.Truncate(time.Second), r.offsetAt(from)
	seconds := sort.Search(span, func(i int) bool { return r.offsetAt(from.Add(time.Duration(i)*time.Second)) != offset })
	return from.Add(time.Duration(seconds) * time.Second).UTC(), seconds < span
}

// firstShowing returns the first moment at which the zone's clocks show wall or later.
func (r recurrence) firstShowing(wall time.Time) time.Time {
	before := wall.Add(-24 * time.Hour)
	due := wall.Add(-r.offsetAt(before))
	change, changes := r.changeWithin(before)
	if !changes || due.Before(change) {
		return due
	} else if due = wall.Add(-r.offsetAt(change)); due.Before(change) {
		return change
	}
	return due
}

// everyHourAfter looks through one stretch without a change of the clocks at a time.
func (r recurrence) everyHourAfter(moment time.Time) time.Time {
	for setAt := moment; ; {
		wall := r.spec.Next(r.wallAt(moment, setAt))
		if wall.IsZero() {
			return wall
		}
		end, _ := r.changeWithin(setAt)
		if due := wall.Add(-r.offsetAt(setAt)); due.Before(end) {
			return due
		}
		moment, setAt = end.Add(-time.Nanosecond), end
	}
}
