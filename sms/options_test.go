package sms

import (
	"net/url"
	"reflect"
	"strings"
	"testing"
)

func TestParseInfo(t *testing.T) {
	parse := func(query string) (Info, error) {
		values, err := url.ParseQuery(query)
		if err != nil {
			t.Fatal(err)
		}
		return ParseInfo(values, Info{Name: "default", Window: 10})
	}
	for query, want := range map[string]Info{
		"rate=unlimited&from=+1": {Name: "default", Window: 10, From: "+1"},
		"rate=1&prefix=%2B86,852&category=marketing&merchant=a&weight=3&adds=notice": {
			Name: "default", Rate: 1, Window: 10, AddsNotice: true, Route: Route{[]string{"86", "852"}, []string{"marketing"}, []string{"a"}, 3},
		},
		"rate=0.5&name=a&window=3&price=0.04": {Name: "a", Rate: 0.5, Window: 3, Price: 0.04},
	} {
		if got, err := parse(query); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", query, got, err)
		}
	}
	for query, cause := range map[string]string{
		"": "no rate", "rate=0": "rate", "rate=NaN": "rate", "rate=1&window=0": "window", "rate=1&price=-1": "price", "rate=1&widow=5": "widow",
		"rate=1&prefix=0086": "prefix", "rate=1&category=ads": "category", "rate=1&weight=0": "weight", "rate=1&from=商城": "sender",
	} {
		if _, err := parse(query); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want an error that names %q", query, err, cause)
		}
	}
}
