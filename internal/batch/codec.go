package batch

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/volley/volley/internal/couponcode"
	"github.com/volley/volley/sms"
)

// The packed forms of slices.recipients and slice_log.changes. Both are a format
// byte and then records, made of unsigned varints and length-prefixed strings.
// What has been stored must stay readable: a new layout needs a new format byte.
const packFormat = 1

var errCorrupt = errors.New("a packed slice is damaged, or from a newer Volley")

type packer struct{ data []byte }

func newPacker(capacity int) packer { return packer{append(make([]byte, 0, capacity), packFormat)} }

func (p *packer) number(n int64) { p.data = binary.AppendUvarint(p.data, uint64(n)) }
func (p *packer) int(n int)      { p.number(int64(n)) }

func (p *packer) flag(set bool) {
	if set {
		p.int(1)
	} else {
		p.int(0)
	}
}

func (p *packer) text(text string) {
	p.int(len(text))
	p.data = append(p.data, text...)
}

func (p *packer) texts(texts []string) {
	p.int(len(texts))
	for _, text := range texts {
		p.text(text)
	}
}

// unpacker reads from one string, which all the texts that it returns share.
type unpacker struct {
	data    string
	damaged bool
	// spare is carved into the short lists, to save an allocation for each.
	spare []string
}

func newUnpacker(data []byte) *unpacker {
	u := &unpacker{data: string(data)}
	u.damaged = u.int() != packFormat
	return u
}

func (u *unpacker) more() bool { return u.data != "" && !u.damaged }

func (u *unpacker) err() error {
	if u.damaged {
		return errCorrupt
	}
	return nil
}

func (u *unpacker) number() int64 {
	n, size := binary.Uvarint([]byte(u.data[:min(len(u.data), binary.MaxVarintLen64)]))
	if size <= 0 || int64(n) < 0 {
		u.damaged = true
		return 0
	}
	u.data = u.data[size:]
	return int64(n)
}

func (u *unpacker) int() int   { return int(u.number()) }
func (u *unpacker) flag() bool { return u.number() == 1 }

// below reads a number that has to be less than limit.
func (u *unpacker) below(limit int) int {
	n := u.int()
	if n >= limit {
		u.damaged = true
		return 0
	}
	return n
}

func (u *unpacker) text() string {
	size := u.below(len(u.data))
	if size > len(u.data) {
		u.damaged = true
		return ""
	}
	text := u.data[:size]
	u.data = u.data[size:]
	return text
}

func (u *unpacker) texts() []string {
	count := u.below(len(u.data))
	if count == 0 {
		return nil
	}
	if count > len(u.spare) {
		u.spare = make([]string, max(count, min(len(u.data)/8, 256)))
	}
	texts := u.spare[:count:count]
	u.spare = u.spare[count:]
	for i := range texts {
		texts[i] = u.text()
	}
	return texts
}

func (p *packer) recipient(r Recipient) {
	p.int(r.Line)
	p.number(int64(r.Phone))
	p.texts(r.Values)
	p.number(int64(r.Code))
	if p.flag(r.Skip != nil); r.Skip != nil {
		p.text(r.Skip.Reason)
		p.text(r.Skip.Detail)
		p.text(r.Skip.Typed)
	}
}

func packRecipients(recipients []Recipient) []byte {
	p := newPacker(1 << 10)
	for _, r := range recipients {
		p.recipient(r)
	}
	return p.data
}

func unpackRecipients(data []byte, size int) ([]Recipient, error) {
	u, recipients := newUnpacker(data), make([]Recipient, 0, size)
	for u.more() {
		r := Recipient{Line: u.int(), Phone: sms.Number(u.number()), Values: u.texts(), Code: couponcode.Code(u.number())}
		if u.flag() {
			r.Skip = &Skip{Reason: u.text(), Detail: u.text(), Typed: u.text()}
		}
		recipients = append(recipients, r)
	}
	u.damaged = u.damaged || len(recipients) != size
	return recipients, u.err()
}

// sameAs reports whether two statuses differ at most in their carrier ids and codes. The
// members of a group mostly do, and then the rest is stored once.
func (s *Status) sameAs(other *Status) bool {
	return s.State == other.State && s.Reason == other.Reason && s.Detail == other.Detail && s.Handover == other.Handover &&
		s.Attempts == other.Attempts && s.Failures == other.Failures && s.Charged == other.Charged &&
		s.Taken == other.Taken && s.Receipted == other.Receipted && s.ResentIn == other.ResentIn && s.NotBefore.Equal(other.NotBefore)
}

func packChanges(changes []Change) []byte {
	p := newPacker(8 * len(changes))
	for i := range changes {
		s := &changes[i].Status
		p.int(changes[i].Index)
		p.texts(s.CarrierIDs)
		p.number(int64(s.Code))
		repeats := i > 0 && s.sameAs(&changes[i-1].Status)
		if p.flag(repeats); repeats {
			continue
		}
		p.int(s.State.code())
		p.text(s.Reason)
		p.text(s.Detail)
		p.text(s.Channel)
		p.text(s.From)
		p.number(s.At)
		p.int(s.Parts)
		p.number(int64(s.Price))
		p.text(s.ResentIn)
		p.int(s.Attempts)
		p.int(s.Failures)
		p.flag(s.Charged)
		p.number(int64(s.Taken))
		p.number(int64(s.Receipted))
		p.number(max(s.NotBefore.UnixMilli(), 0))
	}
	return p.data
}

func unpackChanges(data []byte, size int, apply func(Change)) error {
	u := newUnpacker(data)
	var status Status
	for u.more() {
		index, carrierIDs, code := u.below(size), u.texts(), couponcode.Code(u.number())
		if !u.flag() {
			status = Status{
				State: States[u.below(len(States))], Reason: u.text(), Detail: u.text(),
				Handover: Handover{Channel: u.text(), From: u.text(), At: u.number(), Parts: u.int(), Price: Price(u.number())}, ResentIn: u.text(),
				Attempts: u.int(), Failures: u.int(), Charged: u.flag(), Taken: sms.PartSet(u.number()), Receipted: sms.PartSet(u.number()),
			}
			if notBefore := u.number(); notBefore > 0 {
				status.NotBefore = time.UnixMilli(notBefore).UTC()
			}
		}
		u.damaged = u.damaged || status.State == "" // the first has none to repeat
		status.CarrierIDs, status.Code = carrierIDs, code
		apply(Change{Index: index, Status: status})
	}
	return u.err()
}
