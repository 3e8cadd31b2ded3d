package list

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/width"
)

// Dates reads dates and times as people and spreadsheets write them.
type Dates struct {
	// Zone is that of a time which names none.
	Zone *time.Location
	// Order is dmy, mdy or ymd, for dates such as 01/02/2024 that can be read in two ways.
	Order string
}

// ErrDateOrder is wrapped by the error for a date that could be read in two ways.
var ErrDateOrder = errors.New("can be read in two ways: say which with --date-order dmy, mdy or ymd (in the API, the field date_order)")

var (
	dateThenTime = regexp.MustCompile(`^(.+?)(?:[T, ]+(\d{1,2}:\d\d.*))?$`)
	dateMarks    = strings.NewReplacer("/", "-", ".", "-", "年", "-", "月", "-", "日", "", ", ", "-", " ", "-")

	datesByOrder = map[string][]string{
		"dmy": {"2-1-2006", "2-1-06"}, "mdy": {"1-2-2006", "1-2-06"}, "ymd": {"06-1-2"},
		"": {"2-1-2006", "2-1-06", "1-2-2006", "1-2-06", "06-1-2"},
	}
	clearDates = []string{"2006-1-2", "20060102", "2-Jan-2006", "2-January-2006", "Jan-2-2006", "January-2-2006", "2-Jan-06"}
	clocks     = []string{"", "15:04", "15:04:05", "15:04:05Z07:00", "15:04:05Z0700", "15:04:05Z07", "15:04Z07:00", "3:04PM", "3:04:05PM"}
)

// Parse never guesses.
func (d Dates) Parse(text string) (time.Time, error) {
	notDate := fmt.Errorf("%.50q is not a date such as 2030-01-31 or 2030-01-31 09:00", text)
	parts := dateThenTime.FindStringSubmatch(strings.TrimSpace(width.Fold.String(text)))
	if parts == nil {
		return time.Time{}, notDate
	}
	date, clock := dateMarks.Replace(parts[1]), strings.ToUpper(strings.ReplaceAll(parts[2], " ", ""))
	var readings []time.Time
	for _, dateLayout := range slices.Concat(clearDates, datesByOrder[d.Order]) {
		for _, clockLayout := range clocks {
			if moment, err := time.ParseInLocation(dateLayout+" "+clockLayout, date+" "+clock, d.Zone); err == nil {
				readings = append(readings, moment)
				break
			}
		}
	}
	switch readings = slices.CompactFunc(readings, time.Time.Equal); len(readings) {
	case 0:
		return time.Time{}, notDate
	case 1:
		return readings[0], nil
	}
	return time.Time{}, fmt.Errorf("%.50q %w", text, ErrDateOrder)
}
