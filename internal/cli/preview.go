package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/volley/volley/internal/campaign"
)

func (a *app) showPreview(p campaign.Preview) error {
	a.note("A dry run: nothing was sent.")
	return a.show(p, func() {
		a.fields("Rows", strconv.Itoa(p.Total), "Reachable", strconv.Itoa(p.Reachable), "Left out", tallyOf(p.Skipped),
			"Encoding", tallyOf(p.Encodings), "Parts", strconv.Itoa(p.Parts), "Cost", costOf(p), "Quota", quotaOf(p.Quota), "Coupon", codesOf(p.Coupon), "Finish", finishOf(p))
		for _, c := range p.CostlyCharacters {
			a.say("%s (%s), first on line %d, is not in the GSM alphabet. Messages that hold it: %d; parts that this adds: %d.",
				printable(c.Character), c.CodePoint, c.FirstLine, c.Messages, c.ExtraParts)
		}
		if len(p.Samples) > 0 {
			a.say("")
			a.table(tableOf(p.Samples, "SAMPLE PHONE PARTS TEXT", func(s campaign.Sample) []string {
				return []string{"line " + strconv.Itoa(s.Line), s.Phone, strconv.Itoa(s.Parts), s.Text}
			}))
		}
		if a.saySkipped(p.SkippedRows); p.Total-p.Reachable > shownSkipped {
			a.say("To save all of them, add --skipped FILE.")
		}
	})
}

const shownSkipped = 5

func (a *app) saySkipped(rows []campaign.SkippedRow) {
	if len(rows) == 0 {
		return
	}
	a.say("")
	a.table(tableOf(rows[:min(len(rows), shownSkipped)], "SKIPPED PHONE REASON DETAIL", func(r campaign.SkippedRow) []string {
		return []string{"line " + strconv.Itoa(r.Line), r.Phone, r.Reason, r.Detail}
	}))
}

func tallyOf(counts map[string]int) string {
	var terms []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		terms = append(terms, fmt.Sprintf("%d %s", counts[name], name))
	}
	return strings.Join(terms, ", ")
}

func amount(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

func costOf(p campaign.Preview) string {
	var terms []string
	for _, share := range p.Channels {
		if share.Price == 0 {
			return "not known: the channel " + share.Name + " has no price"
		}
		terms = append(terms, fmt.Sprintf("%d parts at %s on %s", share.Parts, amount(share.Price), share.Name))
	}
	if p.LimitedBy == "no_worker" {
		return "not known until a worker has started"
	}
	return strings.TrimSuffix(amount(p.Cost)+": "+strings.Join(terms, ", and "), ": ")
}

func quotaOf(q campaign.QuotaOutlook) string {
	if q.After < 0 {
		return fmt.Sprintf("%d parts left today; the other %d wait until %s or later", q.Remaining, -q.After, moment(&q.ResetsAt))
	}
	return fmt.Sprintf("%d parts left today, and %d afterwards", q.Remaining, q.After)
}

func codesOf(c *campaign.CouponOutlook) string {
	if c == nil {
		return ""
	} else if c.Shortage > 0 {
		return fmt.Sprintf("%d codes SHORT: %d are needed, and %d are left", c.Shortage, c.Needed, c.Remaining)
	}
	return fmt.Sprintf("%d of the %d codes that are left", c.Needed, c.Remaining)
}

func finishOf(p campaign.Preview) string {
	var finish string
	switch {
	case p.ExpectedFinish == nil:
		finish = "not known: " + p.LimitedBy
	case p.LimitedBy == "":
		finish = "soon after " + moment(p.ExpectedFinish) + ": no rate or limit slows it"
	default:
		finish = fmt.Sprintf("about %s, in %s, as set by %s", moment(p.ExpectedFinish), max(time.Until(*p.ExpectedFinish), 0).Round(time.Second), p.LimitedBy)
	}
	if p.ExpiresFirst {
		finish += "; it would expire before that"
	}
	return finish
}
