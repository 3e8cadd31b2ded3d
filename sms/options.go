package sms

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const maxWindow = 10_000

// ParseInfo reads the options that every channel URL takes (name, rate, window,
// price, from, adds and the route) over the channel's defaults. The channel's further options are
// named in own; any other is an error, so that a typing slip is not ignored.
func ParseInfo(query url.Values, defaults Info, own ...string) (Info, error) {
	known := slices.Concat([]string{"name", "rate", "window", "price", "from", "adds", "prefix", "category", "merchant", "weight"}, own)
	for _, option := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(known, option) {
			return Info{}, fmt.Errorf("unknown option %q: use %s", option, strings.Join(known, ", "))
		}
	}

	info := defaults
	if name := query.Get("name"); name != "" {
		info.Name = name
	}
	var err error
	switch rate := query.Get("rate"); {
	case rate == "" && !info.Sandbox:
		return Info{}, errors.New("no rate: add rate=N, the parts a second that the carrier allows, or rate=unlimited")
	case rate != "" && rate != "unlimited":
		if info.Rate, err = parseAmount(rate); err != nil || info.Rate == 0 {
			return Info{}, fmt.Errorf("rate %q: use a number above 0, or unlimited", rate)
		}
	}
	if window := query.Get("window"); window != "" {
		if info.Window, err = strconv.Atoi(window); err != nil || info.Window < 1 || info.Window > maxWindow {
			return Info{}, fmt.Errorf("window %q: use a whole number from 1 to %d", window, maxWindow)
		}
	}
	if price := query.Get("price"); price != "" {
		if info.Price, err = parseAmount(price); err != nil {
			return Info{}, fmt.Errorf("price %q: use the cost of one part, such as 0.045", price)
		}
	}
	// A plus sign that was not escaped in the URL arrives as a space.
	if info.From = query.Get("from"); strings.HasPrefix(info.From, " ") {
		info.From = "+" + info.From[1:]
	}
	adds, addsErr := parseChoices(query, "adds", "signature", "notice")
	info.AddsSignature, info.AddsNotice = slices.Contains(adds, "signature"), slices.Contains(adds, "notice")
	info.Route, err = parseRoute(query)
	return info, errors.Join(CheckSender(info.From), addsErr, err)
}

var senderForm = regexp.MustCompile(`^([ -~]{0,20}|\+\d{1,20}|MG[0-9a-f]{32})$`)

// CheckSender says whether a text can be a sender: a name, a number, or a Twilio Messaging Service.
func CheckSender(from string) error {
	if !senderForm.MatchString(from) {
		return fmt.Errorf("the sender %q: use at most 20 digits or ASCII letters", from)
	}
	return nil
}

func listOf(query url.Values, option string) (items []string) {
	for item := range strings.SplitSeq(strings.Join(query[option], ","), ",") {
		if item = strings.Trim(item, " +"); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func parseChoices(query url.Values, option string, choices ...string) ([]string, error) {
	chosen := listOf(query, option)
	if slices.ContainsFunc(chosen, func(item string) bool { return !slices.Contains(choices, item) }) {
		return nil, fmt.Errorf("%s %q: use %s, separated by commas", option, query.Get(option), strings.Join(choices, " or "))
	}
	return chosen, nil
}

func parseRoute(query url.Values) (route Route, err error) {
	route.Prefixes, route.Merchants = listOf(query, "prefix"), listOf(query, "merchant")
	if slices.ContainsFunc(route.Prefixes, func(prefix string) bool { return !isDialled(prefix) || prefix[0] == '0' }) {
		return route, fmt.Errorf("prefix %q: use digits that start with a country code, such as 86,852", query.Get("prefix"))
	}
	if weight := query.Get("weight"); weight != "" {
		if route.Weight, err = strconv.Atoi(weight); err != nil || route.Weight < 1 || route.Weight > 1_000_000 {
			return route, fmt.Errorf("weight %q: use a whole number from 1", weight)
		}
	}
	route.Categories, err = parseChoices(query, "category", "verification", "notification", "marketing")
	return route, err
}

// ParseDuration reads one of a channel's own options.
func ParseDuration(query url.Values, option string, fallback time.Duration) (time.Duration, error) {
	if !query.Has(option) {
		return fallback, nil
	}
	duration, err := time.ParseDuration(query.Get(option))
	if err != nil || duration <= 0 {
		return 0, fmt.Errorf("%s %q: use a duration such as 30s", option, query.Get(option))
	}
	return duration, nil
}

// ParseChoice reads an option that has one of some values. The first is its default.
func ParseChoice(query url.Values, option string, choices ...string) (string, error) {
	if chosen := cmp.Or(query.Get(option), choices[0]); slices.Contains(choices, chosen) {
		return chosen, nil
	}
	return "", fmt.Errorf("%s %q: use %s", option, query.Get(option), strings.Join(choices, " or "))
}

func parseAmount(text string) (float64, error) {
	amount, err := strconv.ParseFloat(text, 64)
	if err == nil && (amount < 0 || math.IsNaN(amount) || math.IsInf(amount, 0)) {
		err = strconv.ErrRange
	}
	return amount, err
}
