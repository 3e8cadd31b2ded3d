package sms

import (
	"net/url"
	"strings"
	"testing"
)

func TestParseInfo(t *testing.T) {
	parse := func(query string) (Info, error) {
		values, err := url.ParseQuery(query)
		if err != nil {
			t.Fatal(err)
		}
		return ParseInfo(values, Info{Name: "default", Window: 10}, "from")
	}
	for query, want := range map[string]Info{
		"rate=unlimited&from=1":               {Name: "default", Window: 10},
		"rate=0.5&name=a&window=3&price=0.04": {Name: "a", Rate: 0.5, Window: 3, Price: 0.04},
	} {
		if got, err := parse(query); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", query, got, err)
		}
	}
	for query, cause := range map[string]string{
		"": "no rate", "rate=0": "rate", "rate=NaN": "rate", "rate=1&window=0": "window", "rate=1&price=-1": "price", "rate=1&widow=5": "widow",
	} {
		if _, err := parse(query); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want an error that names %q", query, err, cause)
		}
	}
}
