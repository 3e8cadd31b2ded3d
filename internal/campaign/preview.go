package campaign

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/quota"
	"github.com/volley/volley/sms"
)

const (
	shownSkipped, shownSamples, shownCharacters = 100, 3, 5
	// fewCharacters is the most different ones outside GSM-7 that could be a slip, and not the text's own script.
	fewCharacters = 5
)

// Preview is what a batch would do if it were sent now.
type Preview struct {
	Total       int            `json:"total"`
	Reachable   int            `json:"reachable"`
	Skipped     map[string]int `json:"skipped" doc:"Rows that are left out, by reason"`
	SkippedRows []SkippedRow   `json:"skipped_rows" doc:"The first 100 of those"`
	Samples     []Sample       `json:"samples" doc:"The first texts, and the one with the most parts"`

	Encodings        map[string]int    `json:"encodings" doc:"Messages in gsm7 and in ucs2"`
	Parts            int               `json:"parts" doc:"Billed parts. For a brief, whose text is not yet written, it is the least possible."`
	CostlyCharacters []CostlyCharacter `json:"costly_characters" doc:"Those that cost parts by forcing UCS-2, the dearest first"`

	Channels []ChannelShare `json:"channels" doc:"While all are up. Empty until a worker has started."`
	Sandbox  bool           `json:"sandbox"`
	Cost     float64        `json:"cost"`
	Quota    QuotaOutlook   `json:"quota"`
	Coupon   *CouponOutlook `json:"coupon,omitempty"`

	ExpectedFinish *time.Time `json:"expected_finish" doc:"By the pace, the other batches and the limits. Null when it cannot be told."`
	LimitedBy      string     `json:"limited_by" doc:"rate, sending_hours, daily_quota, a rule's name, or no_worker; empty on a channel without a rate"`
	ExpiresFirst   bool       `json:"expires_first" doc:"The batch would expire before its last message"`
}

// ChannelShare is what one channel would carry.
type ChannelShare struct {
	Name     string  `json:"name"`
	Messages int     `json:"messages"`
	Parts    int     `json:"parts"`
	Price    float64 `json:"price" doc:"Of one part"`

	rate float64
}

// SkippedRow is a row that would be left out.
type SkippedRow struct {
	Line   int    `json:"line"`
	Phone  string `json:"phone"`
	Reason string `json:"reason"`
	Detail string `json:"detail"`
}

// Sample is one message.
type Sample struct {
	Line     int    `json:"line"`
	Phone    string `json:"phone"`
	Text     string `json:"text" doc:"Masked for verification"`
	Encoding string `json:"encoding" enum:"gsm7,ucs2"`
	Parts    int    `json:"parts"`
}

// CostlyCharacter is a character that makes messages longer than they would be in GSM-7.
type CostlyCharacter struct {
	Character  string `json:"character"`
	CodePoint  string `json:"code_point"`
	FirstLine  int    `json:"first_line"`
	Messages   int    `json:"messages"`
	ExtraParts int    `json:"extra_parts" doc:"What those messages would save without it and the others that they hold"`
}

// QuotaOutlook is today's quota, in parts.
type QuotaOutlook struct {
	Remaining int64     `json:"remaining" doc:"For this kind of batch"`
	After     int64     `json:"after" doc:"What would be left. Below zero, that much waits for later days."`
	ResetsAt  time.Time `json:"resets_at"`
}

// CouponOutlook is the batch's coupon, in codes.
type CouponOutlook struct {
	Remaining int `json:"remaining"`
	Needed    int `json:"needed"`
	Shortage  int `json:"shortage" doc:"That many rows would be skipped as sold_out"`
}

// Preview reads the whole list.
func (p Previewer) Preview(ctx context.Context, request batch.Request) (Preview, error) {
	r, err := p.rehearse(ctx, request)
	if err != nil {
		return Preview{}, err
	}
	t := tally{rehearsal: r, shares: make([]ChannelShare, len(r.router.Channels)), costly: map[rune]*CostlyCharacter{}, Preview: Preview{
		Channels: []ChannelShare{},
		Skipped:  map[string]int{}, SkippedRows: []SkippedRow{}, Samples: []Sample{}, Encodings: map[string]int{}, CostlyCharacters: []CostlyCharacter{},
	}}
	if err := r.run(ctx, t.add); err != nil {
		return Preview{}, err
	}
	preview := t.sum()
	preview.Coupon = r.codes

	today, err := quota.Get(ctx, p.DB, r.header.MerchantID, r.header.OnSandbox())
	if err != nil {
		return preview, err
	}
	left := today.Left(r.header.Urgent())
	preview.Sandbox, preview.Quota = r.header.OnSandbox(), QuotaOutlook{Remaining: left, After: left - int64(preview.Parts), ResetsAt: today.ResetsAt}
	return preview, r.estimate(ctx, &preview, today)
}

// tally sums up a rehearsal's rows.
type tally struct {
	Preview
	rehearsal *rehearsal
	// shares go by the places of the router's channels.
	shares  []ChannelShare
	longest Sample
	costly  map[rune]*CostlyCharacter
}

func (t *tally) add(row rehearsed) error {
	if t.Total++; row.Skip != nil {
		if t.Skipped[row.Skip.Reason]++; len(t.SkippedRows) < shownSkipped {
			t.SkippedRows = append(t.SkippedRows, SkippedRow{row.Line, row.Number(), row.Skip.Reason, row.Skip.Detail})
		}
		return nil
	}
	encoding, parts := sms.EncodingOf(row.Phone, row.text), sms.CountParts(row.Phone, row.text)
	if place := t.rehearsal.router.Pick(row.Phone, channel.Any); place >= 0 {
		t.shares[place].Messages++
		t.shares[place].Parts += parts
	}
	if t.Reachable, t.Parts = t.Reachable+1, t.Parts+parts; row.text == "" {
		return nil
	}
	t.Encodings[encoding.String()]++
	if len(t.Samples) < shownSamples || parts > t.longest.Parts {
		sample := Sample{row.Line, row.Number(), t.rehearsal.header.Category.Readable(row.text), encoding.String(), parts}
		if len(t.Samples) < shownSamples {
			t.Samples = append(t.Samples, sample)
		}
		if parts > t.longest.Parts {
			t.longest = sample
		}
	}
	if encoding == sms.UCS2 && parts > 1 {
		t.blame(row, parts)
	}
	return nil
}

// blame finds the characters without which a message would have fewer parts.
func (t *tally) blame(row rehearsed, parts int) {
	var foreign []rune
	for _, r := range row.text {
		if sms.NeedsUCS2(r) && !slices.Contains(foreign, r) {
			if foreign = append(foreign, r); len(foreign) > fewCharacters {
				return
			}
		}
	}
	extra := parts - sms.CountParts(row.Phone, strings.Map(func(r rune) rune {
		if sms.NeedsUCS2(r) {
			return '?'
		}
		return r
	}, row.text))
	for _, r := range foreign {
		if extra == 0 {
			break
		} else if t.costly[r] == nil {
			t.costly[r] = &CostlyCharacter{Character: string(r), CodePoint: fmt.Sprintf("%U", r), FirstLine: row.Line}
		}
		t.costly[r].Messages++
		t.costly[r].ExtraParts += extra
	}
}

func (t *tally) sum() Preview {
	var cost batch.Price
	for place, share := range t.shares {
		if info := &t.rehearsal.router.Channels[place]; share.Messages > 0 {
			share.Name, share.Price, share.rate = info.Name, info.Price, info.Rate
			t.Channels, cost = append(t.Channels, share), cost+batch.PriceOf(info.Price)*batch.Price(share.Parts)
		}
	}
	t.Cost = cost.Times(1)
	if t.longest.Parts > 0 && !slices.Contains(t.Samples, t.longest) {
		t.Samples = append(t.Samples, t.longest)
	}
	dearest := slices.SortedFunc(maps.Values(t.costly), func(a, b *CostlyCharacter) int {
		return cmp.Or(b.ExtraParts-a.ExtraParts, strings.Compare(a.Character, b.Character))
	})
	for _, c := range dearest[:min(len(dearest), shownCharacters)] {
		t.CostlyCharacters = append(t.CostlyCharacters, *c)
	}
	return t.Preview
}
