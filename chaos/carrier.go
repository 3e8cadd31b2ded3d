package main

import (
	"context"
	"hash/crc32"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/smpp/smpptest"
)

// maxParts is the most that a text of the load has.
const maxParts = 2

// entry is what the carrier's log says of one number.
type entry struct {
	// taken counts each part.
	taken [maxParts]uint16
	// errors counts the answers that may spend a retry.
	errors uint16
	// text is the checksum of the last first part, and place is how many parts had come by then.
	text, place uint32
	// at is its time, in Unix microseconds.
	at int64
}

// carrier is an SMSC whose log is folded into an entry for each number.
type carrier struct {
	*smpptest.Server
	// mood, if set, answers in its place.
	mood atomic.Pointer[func(smpptest.Part) smpptest.Answer]
	stop context.CancelFunc

	mu      sync.Mutex
	entries map[sms.Number]entry
	parts   uint32
	pace    paceMeter
}

func startCarrier(rate int) (c *carrier, err error) {
	c = &carrier{entries: map[sms.Number]entry{}, pace: paceMeter{rate: float64(rate)}}
	if c.Server, err = smpptest.Start(c.answer); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	go func() {
		for pause.For(ctx, 50*time.Millisecond) == nil {
			c.fold()
		}
	}()
	return c, nil
}

func (c *carrier) close() {
	c.stop()
	c.Close()
}

func getsReceipt(digits string) bool { return strings.HasSuffix(digits, "00") }

func (c *carrier) answer(part smpptest.Part) (answer smpptest.Answer) {
	if mood := c.mood.Load(); mood != nil {
		answer = (*mood)(part)
	}
	if answer.Status == 0 && getsReceipt(part.To) {
		answer.Receipt = "DELIVRD"
	}
	return answer
}

func (c *carrier) fold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, part := range c.TakeLog() {
		digits, _ := strconv.ParseInt(part.To, 10, 64) // any other number shows as a stranger's
		e := c.entries[sms.Number(digits)]
		c.parts++
		c.pace.add(part.At)
		switch part.Status {
		case 0:
			if e.taken[min(part.Number, maxParts)-1]++; part.Number == 1 {
				e.text, e.place, e.at = crc32.ChecksumIEEE([]byte(part.Data)), c.parts, part.At.UnixMicro()
			}
		case smpptest.SystemError:
			e.errors++
		default:
		}
		c.entries[sms.Number(digits)] = e
	}
}

func (c *carrier) entry(phone sms.Number) entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[phone]
}

// paceMeter finds the most by which any stretch of time ran ahead of a rate.
type paceMeter struct {
	rate, lead, worstLead float64
	last, worstAt         time.Time
}

func (m *paceMeter) add(at time.Time) {
	m.lead, m.last = max(0, m.lead-m.rate*at.Sub(m.last).Seconds())+1, at
	if m.lead > m.worstLead {
		m.worstLead, m.worstAt = m.lead, at
	}
}
