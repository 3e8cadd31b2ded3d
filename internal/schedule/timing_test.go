package schedule

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func mustRecur(t interface{ Fatal(...any) }, expression, zoneName string) recurrence {
	zone, _ := time.LoadLocation(zoneName)
	r, err := parseCron(expression, zone)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestDueTimesAcrossChangesOfTheClocks(t *testing.T) {
	const newYork = "America/New_York"
	for _, test := range []struct{ cron, zone, after, want string }{
		{"30 2 * * *", newYork, "2027-03-13T12:00:00Z", "03-14 03:00 -04, 03-15 02:30 -04"},
		{"0,30 2,3 * * *", newYork, "2027-03-13T12:00:00Z", "03-14 03:00 -04, 03-14 03:30 -04, 03-15 02:00 -04"},
		{"30 1 * * *", newYork, "2027-11-06T12:00:00Z", "11-07 01:30 -04, 11-08 01:30 -05"},
		{"30 1 * * *", newYork, "2027-11-07T01:10:00-05:00", "11-08 01:30 -05"}, // a restart in the repeated hour
		{"30 * * * *", newYork, "2027-11-07T04:45:00Z", "11-07 01:30 -04, 11-07 01:30 -05, 11-07 02:30 -05"},
		{"0 * * * *", newYork, "2027-03-14T05:45:00Z", "03-14 01:00 -05, 03-14 03:00 -04"},
		{"0 * * * *", "Asia/Kathmandu", "2027-01-01T00:00:00Z", "01-01 06:00 +05"},
		{"0 0 * * *", "America/Santiago", "2027-09-04T12:00:00Z", "09-05 01:00 -03, 09-06 00:00 -03"},
		{"0 9 * * SAT-SUN", "Asia/Shanghai", "2027-01-01T00:00:00Z", "01-02 09:00 +08, 01-03 09:00 +08, 01-09 09:00 +08"},
		{"0 9 * * 7", "UTC", "2027-01-01T00:00:00Z", "01-03 09:00 +00"},
		{"0 0 12 29 feb *", "Europe/Berlin", "2027-01-01T00:00:00Z", "02-29 12:00 +01"},
	} {
		r := mustRecur(t, test.cron, test.zone)
		due, _ := time.Parse(time.RFC3339, test.after)
		var got []string
		for range strings.SplitSeq(test.want, ",") {
			due = r.after(due)
			got = append(got, due.In(r.zone).Format("01-02 15:04 -07"))
		}
		if strings.Join(got, ", ") != test.want {
			t.Errorf("%s in %s: got %q, want %s", test.cron, test.zone, got, test.want)
		}
	}
}

func TestTheNextTimeDoesNotDependOnWhenOneAsks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := mustRecur(t, rapid.SampledFrom([]string{"30 2 * * *", "15 1,2 * * *", "0 0 * * *", "*/20 * * * *", "45 * * * 0"}).Draw(t, "cron"),
			rapid.SampledFrom([]string{"America/New_York", "Europe/London", "Australia/Lord_Howe", "America/Havana"}).Draw(t, "zone"))
		_, change := time.Date(2027, time.Month(rapid.IntRange(1, 12).Draw(t, "month")), 1, 0, 0, 0, 0, r.zone).ZoneBounds()
		from := change.Add(time.Duration(rapid.IntRange(-1500, 200).Draw(t, "minutes")) * time.Minute)
		due := r.after(from)
		between := from.Add(time.Duration(rapid.Int64Range(0, int64(due.Sub(from))-1).Draw(t, "later")))
		if !r.after(between).Equal(due) || !r.after(due).After(due) {
			t.Fatalf("after %s comes %s, but after %s comes %s", from, due, between, r.after(between))
		}
	})
}

func TestWhatIsNoCronIsRefused(t *testing.T) {
	for _, expression := range []string{"TZ=UTC", "CRON_TZ=UTC 0 9 * * *", "@every 1s", "* * * *", "61 * * * *", "*/0 * * * *", " "} {
		if _, err := parseCron(expression, time.UTC); err == nil {
			t.Errorf("%q was taken", expression)
		}
	}
}

func FuzzCron(f *testing.F) {
	for _, seed := range []string{"30 2 * * *", "*/5 * * * * MON-FRI", "@daily", "TZ=UTC", "0 0 30 2 *", "@every 1s"} {
		f.Add(seed, uint32(1_805_000_000))
	}
	zone, _ := time.LoadLocation("America/New_York")
	f.Fuzz(func(t *testing.T, expression string, seconds uint32) {
		if r, err := parseCron(expression, zone); err == nil {
			if now := time.Unix(int64(seconds), 0); !r.after(now).IsZero() && !r.after(now).After(now) {
				t.Fatalf("after %s comes %s", now, r.after(now))
			}
		}
	})
}
