// Package hours says when marketing may reach a number, by the clocks where it is.
package hours

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nyaruka/phonenumbers"

	"github.com/volley/volley/sms"
)

// The two settings that are not a range.
const (
	Default = "default"
	Any     = "any"
)

// span is a part of each day, in minutes. It may cross midnight.
type span struct{ from, to int }

var inChina, elsewhere = span{8 * 60, 20 * 60}, span{9 * 60, 20 * 60}

// Check says whether a setting can be read.
func Check(setting string) error {
	if _, ok := parse(setting); !ok && setting != Default && setting != Any {
		return errors.New("use a range such as 09:00-21:00, or any, or default")
	}
	return nil
}

func parse(setting string) (span, bool) {
	first, last, _ := strings.Cut(strings.Replace(setting, "24:00", "00:00", 1), "-")
	from, fromErr := time.Parse("15:04", first)
	to, toErr := time.Parse("15:04", last)
	return span{60*from.Hour() + from.Minute(), 60*to.Hour() + to.Minute()}, fromErr == nil && toErr == nil && from != to
}

// Window is a stretch of time in which a number may be texted.
type Window struct{ Opens, Closes time.Time }

// Never is far enough away to stand for no end.
var Never = time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC)

// next returns the window that holds a moment, or else the first after it.
func (s span) next(moment time.Time, zone *time.Location) (w Window) {
	year, month, day := moment.In(zone).Date()
	length := (s.to - s.from + 24*60) % (24 * 60)
	for day--; !w.Closes.After(moment); day++ {
		w = Window{time.Date(year, month, day, 0, s.from, 0, 0, zone), time.Date(year, month, day, 0, s.from+length, 0, 0, zone)}
	}
	return w
}

// common returns the first window from a moment on that suits all zones, if there is one.
func (s span) common(moment time.Time, zones []*time.Location) (Window, bool) {
	for end := moment.Add(72 * time.Hour); moment.Before(end); {
		w := Window{moment, Never}
		for _, zone := range zones {
			own := s.next(moment, zone)
			w = Window{slices.MaxFunc([]time.Time{w.Opens, own.Opens}, time.Time.Compare), slices.MinFunc([]time.Time{w.Closes, own.Closes}, time.Time.Compare)}
		}
		if w.Opens.Before(w.Closes) {
			return w, true
		}
		moment = w.Opens
	}
	return Window{}, false
}

// Clock answers for one merchant at one moment. It is not safe for concurrent use.
type Clock struct {
	setting string
	home    *time.Location
	moment  time.Time
	// known is by the names of a number's zones.
	known map[string]Window
}

// At returns a clock for a merchant's setting, and its own zone.
func At(moment time.Time, setting string, home *time.Location) *Clock {
	return &Clock{setting: setting, home: home, moment: moment, known: map[string]Window{}}
}

// Next returns the first window for a number. It opens at the clock's moment if that is within the hours.
func (c *Clock) Next(phone sms.Number) Window {
	if c.setting == Any {
		return Window{c.moment, Never}
	}
	names, s := []string{"Asia/Shanghai"}, inChina // the whole country keeps one time
	if !phone.InMainlandChina() {
		names, _ = phonenumbers.GetTimezonesForPrefix(phone.Digits())
		s = elsewhere
	}
	key := strings.Join(names, " ")
	w, known := c.known[key]
	if !known {
		if own, set := parse(c.setting); set {
			s = own
		}
		w = c.work(s, zonesNamed(names))
		c.known[key] = w
	}
	return w
}

// After returns when some work that pauses outside a number's hours would end, and [Never] for years of it.
func (c *Clock) After(phone sms.Number, work time.Duration) time.Time {
	moment := c.moment
	for range 1000 {
		w := At(moment, c.setting, c.home).Next(phone)
		if w.Closes.Sub(w.Opens) >= work {
			return w.Opens.Add(work)
		}
		moment, work = w.Closes, work-w.Closes.Sub(w.Opens)
	}
	return Never
}

// work falls back on the merchant's zone for a number that could be anywhere, and on one of its own where no hour suits them all.
func (c *Clock) work(s span, zones []*time.Location) Window {
	if len(zones) == 0 {
		zones = append(zones, c.home)
	}
	w, found := s.common(c.moment, zones)
	if !found {
		home := slices.IndexFunc(zones, func(zone *time.Location) bool { return zone.String() == c.home.String() })
		w, _ = s.common(c.moment, zones[max(home, 0):][:1])
	}
	return w
}

var loadedZones sync.Map

func zonesNamed(names []string) (zones []*time.Location) {
	for _, name := range names {
		if zone, found := loadedZones.Load(name); found {
			zones = append(zones, zone.(*time.Location))
		} else if zone, err := time.LoadLocation(name); err == nil {
			loadedZones.Store(name, zone)
			zones = append(zones, zone)
		}
	}
	return zones
}
