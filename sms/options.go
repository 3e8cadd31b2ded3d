package sms

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const maxWindow = 10_000

// ParseInfo reads the options that every channel URL takes (name, rate, window
// and price) over the channel's defaults. The channel's further options are
// named in own; any other is an error, so that a typing slip is not ignored.
func ParseInfo(query url.Values, defaults Info, own ...string) (Info, error) {
	known := slices.Concat([]string{"name", "rate", "window", "price"}, own)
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
	return info, nil
}

func parseAmount(text string) (float64, error) {
	amount, err := strconv.ParseFloat(text, 64)
	if err == nil && (amount < 0 || math.IsNaN(amount) || math.IsInf(amount, 0)) {
		err = strconv.ErrRange
	}
	return amount, err
}
