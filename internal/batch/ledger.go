package batch

import (
	"math"

	"github.com/lib/pq"
)

// Price is the cost of one part, in billionths, so that sums of it are exact.
type Price int64

// PriceOf converts a channel's price.
func PriceOf(price float64) Price { return Price(math.Round(min(price, 1e9) * 1e9)) }

// Times returns the cost of so many parts.
func (p Price) Times(parts int) float64 { return float64(p) * float64(parts) / 1e9 }

// billed returns the parts that the carrier is known to have taken.
func (s *Status) billed() int {
	if s.State == Sent || s.State == Delivered || s.State == Undelivered {
		return s.Parts
	}
	return s.Taken.Len()
}

// The numbers of an entry, in the order of usage_entries. The outcomes follow in the order of [States].
const (
	entryQuarter = iota
	entryPrice
	entryParts
	entryUnknownParts
	entryOutcomes
	entrySize = entryOutcomes + 6
)

// ledger sums up what one write does to the usage. A message counts for its last
// hand-over, so a late change mends the day on which it was sent.
type ledger struct {
	channels pq.StringArray
	numbers  pq.Int64Array
}

// enter adds what a status counts for, or with the sign -1 takes it back.
func (l *ledger) enter(s *Status, sign int) {
	settled := s.State != Pending && s.State != Sending && s.State != Skipped
	if s.Channel == "" || !settled && s.Taken == 0 {
		return
	}
	entry := l.entryFor(s.Handover)
	entry[entryParts] += int64(sign * s.billed())
	if s.State == Unknown {
		entry[entryUnknownParts] += int64(sign * (s.Parts - s.billed()))
	}
	if settled {
		entry[entryOutcomes+s.State.code()-Sent.code()] += int64(sign)
	}
}

func (l *ledger) entryFor(h Handover) []int64 {
	quarter := h.At - h.At%(15*60)
	for i, channel := range l.channels {
		if entry := l.numbers[i*entrySize:]; channel == h.Channel && entry[entryQuarter] == quarter && entry[entryPrice] == int64(h.Price) {
			return entry
		}
	}
	entry := [entrySize]int64{entryQuarter: quarter, entryPrice: int64(h.Price)}
	l.channels, l.numbers = append(l.channels, h.Channel), append(l.numbers, entry[:]...)
	return l.numbers[len(l.numbers)-entrySize:]
}
