package hours

import (
	"testing"
	"time"

	"github.com/volley/volley/sms"
)

const urumqi, london, newYork, tollFree sms.Number = 8613999999999, 442079460000, 12125550100, 18005550100

func utc(text string) time.Time {
	moment, _ := time.Parse("2006-01-02 15:04", text)
	return moment
}

func TestTheHoursAreThoseWhereTheRecipientIs(t *testing.T) {
	for _, test := range []struct {
		setting            string
		phone              sms.Number
		now, opens, closes string
	}{
		{Default, urumqi, "2030-01-10 11:59", "2030-01-10 11:59", "2030-01-10 12:00"},
		{Default, urumqi, "2030-01-10 12:00", "2030-01-11 00:00", "2030-01-11 12:00"},
		{Default, london, "2030-07-10 03:00", "2030-07-10 08:00", "2030-07-10 19:00"},
		{Default, newYork, "2030-03-10 02:00", "2030-03-10 13:00", "2030-03-11 00:00"}, // the clocks go forward that night
		{"22:00-02:00", london, "2030-01-10 01:00", "2030-01-10 01:00", "2030-01-10 02:00"},
		{"10:00-24:00", london, "2030-01-10 01:00", "2030-01-10 10:00", "2030-01-11 00:00"},
	} {
		if got := At(utc(test.now), test.setting, time.UTC).Next(test.phone); !got.Opens.Equal(utc(test.opens)) || !got.Closes.Equal(utc(test.closes)) {
			t.Errorf("%+v: got %v to %v", test, got.Opens.UTC(), got.Closes.UTC())
		}
	}
}

func TestSeveralZonesGetTheHoursThatSuitAll(t *testing.T) {
	const portugueseMobile sms.Number = 351912345678 // the mainland, or the Azores
	if got := At(utc("2030-01-10 05:00"), Default, time.UTC).Next(portugueseMobile); !got.Opens.Equal(utc("2030-01-10 10:00")) || !got.Closes.Equal(utc("2030-01-10 20:00")) {
		t.Errorf("got %v to %v", got.Opens.UTC(), got.Closes.UTC())
	}
	if got := At(utc("2030-01-10 05:00"), Default, time.UTC).Next(tollFree); !got.Opens.Before(got.Closes) {
		t.Errorf("a number that could be anywhere gets no hours: %v", got)
	}
}

func TestLongWorkRestsAtNight(t *testing.T) {
	if got := At(utc("2030-01-10 11:00"), Default, time.UTC).After(urumqi, 14*time.Hour); !got.Equal(utc("2030-01-12 01:00")) {
		t.Errorf("got %v", got.UTC())
	}
}

func FuzzHours(f *testing.F) {
	f.Add("22:00-02:00", uint32(1_805_000_000))
	f.Fuzz(func(t *testing.T, setting string, seconds uint32) {
		if now := time.Unix(int64(seconds), 0); Check(setting) == nil {
			if w := At(now, setting, time.UTC).Next(tollFree); w.Opens.Before(now) || !w.Closes.After(w.Opens) || w.Opens.Sub(now) > 72*time.Hour {
				t.Fatalf("at %s the next is %+v", now, w)
			}
		}
	})
}
