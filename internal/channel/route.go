package channel

import (
	"cmp"
	"slices"
	"strings"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/sms"
)

// Router chooses among channels for one batch. It names them by their places in its list.
type Router struct {
	Channels []sms.Info
	// Admitted are the places of those that carry the batch, to some numbers at least.
	Admitted []int
	// wantTemplate names those that would, with an approved template.
	wantTemplate []string
}

// NewRouter takes the channels in their failover order.
func NewRouter(channels []sms.Info, owner merchant.Merchant, category batch.Category, approvals batch.Approvals) Router {
	r := Router{Channels: channels}
	admits := func(list []string, values ...string) bool {
		return len(list) == 0 || slices.ContainsFunc(values, func(value string) bool { return slices.Contains(list, value) })
	}
	for place, info := range channels {
		if !admits(info.Categories, string(category)) || !admits(info.Merchants, owner.Name, owner.ID.String()) {
			continue
		}
		if _, approved := approvals[info.Name]; approved || !info.TemplatesOnly {
			r.Admitted = append(r.Admitted, place)
		} else {
			r.wantTemplate = append(r.wantTemplate, info.Name)
		}
	}
	return r
}

// Refusal says why no channel is admitted.
func (r Router) Refusal() string {
	if len(r.wantTemplate) == 0 {
		return "no channel carries this category for you: ask the operator"
	}
	return "the carrier takes no free text: name a stored template that has its approved code for the channel " + strings.Join(r.wantTemplate, " or ")
}

func (r Router) reaches(place int, phone sms.Number) bool {
	prefixes := r.Channels[place].Prefixes
	return len(prefixes) == 0 || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(phone.Digits(), prefix) })
}

// Any is for [Router.Pick], to take every channel for usable.
func Any(int) bool { return true }

// Pick returns the first usable channel that reaches a number, or -1. If that has a weight, it
// draws among all such channels by the number, so that a person keeps seeing one sender.
func (r Router) Pick(phone sms.Number, usable func(place int) bool) int {
	var weighted []int
	total := 0
	for _, place := range r.Admitted {
		if !r.reaches(place, phone) || !usable(place) {
			continue
		}
		if weight := r.Channels[place].Weight; weight > 0 {
			weighted, total = append(weighted, place), total+weight
		} else if weighted == nil {
			return place
		}
	}
	const scatter = 0x9E3779B97F4A7C15 // 2^64 over the golden ratio
	draw := int((uint64(phone) * scatter >> 32) * uint64(total) >> 32)
	for _, place := range weighted {
		if draw -= r.Channels[place].Weight; draw < 0 {
			return place
		}
	}
	return -1
}

// Senders returns the [sms.SenderKey] of each admitted channel, under a merchant's own sender if it has one.
func (r Router) Senders(own string) (keys []string) {
	for _, place := range r.Admitted {
		keys = append(keys, sms.SenderKey(r.Channels[place].Name, cmp.Or(own, r.Channels[place].From)))
	}
	return keys
}
