package console

import (
	"cmp"
	"fmt"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/usage"
)

const onSandbox = "This is the sandbox: no message reaches a phone."

func stateOf(b batch.Batch) cell {
	if b.State == batch.Running && b.Waiting != nil {
		return cell{Badge: b.Waiting.Reason, Tone: "warn"}
	}
	return badge(b.State)
}

func batches(v *visit) page {
	rows := listOf(v, "/v1/batches", "Created|Text|Category|State|Progress|Rows", "No batch has been sent yet.", func(b batch.Batch) []cell {
		created := link(v.moment(&b.CreatedAt).Text, "/batches/"+b.ID.String())
		created.Look = "time"
		return []cell{created, {Text: cmp.Or(b.Text, b.Brief), Look: "clipped"}, badge(string(b.Category)), stateOf(b), {Bar: barOf(b)}, count(b.Total)}
	})
	return page{Title: "Batches", Live: v.here(), Buttons: []button{{Label: "New batch", Href: root + "/new", Tone: "primary"}}, Blocks: []block{{Table: rows}}}
}

func oneBatch(v *visit) page {
	id := v.r.PathValue("id")
	path := pathTo("/v1/batches", id)
	b := fetch[batch.Batch](v, path)
	p := page{Title: "Batch", Subject: id, Buttons: v.batchButtons(b)}
	summary := block{Bar: barOf(b), Note: map[bool]string{true: onSandbox}[b.Sandbox]}
	finish, seen := v.finishOf(b)
	waiting, owner := cell{}, ""
	if b.Waiting != nil {
		if waiting = (cell{Badge: b.Waiting.Reason, Tone: "warn"}); time.Until(b.Waiting.Until) > 5*time.Second {
			waiting.Text = "→ " + v.moment(&b.Waiting.Until).Text
		}
	}
	if v.me.Merchant == nil {
		owner = fetch[merchant.Merchant](v, pathTo("/v1/merchants", b.MerchantID.String())).Name
	}
	summary.Facts = facts(
		fact{"State", badge(b.State)}, fact{"Waiting for", waiting}, fact{"Paused by", badge(string(b.PausedBy))}, fact{"Expected to finish", v.moment(finish)},
		fact{"Merchant", text(owner)}, fact{"Category", badge(string(b.Category))}, fact{"Brief", prose(b.Brief)}, fact{"Text", prose(b.Text)}, fact{"Source", badge(b.Source)},
		fact{"Created", v.moment(&b.CreatedAt)}, fact{"Expires", v.moment(b.ExpiresAt)}, fact{"Finished", v.moment(b.FinishedAt)},
	)
	// Receipts come for a while after the end.
	if b.FinishedAt == nil || time.Since(*b.FinishedAt) < 10*time.Minute {
		p.Live = with(v.here(), "seen", seen)
	}

	tabs := []string{"All", ""}
	for _, part := range summary.Bar.Parts {
		tabs = append(tabs, part.State, part.State)
	}
	p.Blocks = []block{summary, {Title: "Messages", Tabs: v.tabs("state", tabs...), Table: v.messageTable(with(path+"/messages", "state", v.query("state")), "None is in this state.")}}
	return p
}

// finishOf goes by the progress since the page was opened, which the address for its next look carries.
func (v *visit) finishOf(b batch.Batch) (finish *time.Time, seen string) {
	if b.State != batch.Running || b.Waiting != nil {
		return nil, ""
	}
	left, now := b.Counts[batch.Pending]+b.Counts[batch.Sending], time.Now()
	then, leftThen := cmp.Or(b.SendAt, &b.CreatedAt).UnixMilli(), b.Total-b.Counts[batch.Skipped]
	seen = v.query("seen")
	if _, err := fmt.Sscanf(seen, "%d-%d", &then, &leftThen); err != nil {
		seen = fmt.Sprintf("%d-%d", now.UnixMilli(), left)
	}
	if leftThen > left {
		seconds := now.Sub(time.UnixMilli(then)).Seconds() * float64(left) / float64(leftThen-left)
		finish = new(now.Add(time.Duration(min(max(seconds, 0), 1e9)) * time.Second))
	}
	return finish, seen
}

func (v *visit) batchButtons(b batch.Batch) (all []button) {
	id := b.ID.String()
	if b.Waiting != nil && b.Waiting.Reason == batch.WaitApproval && v.me.Merchant != nil {
		if all = append(all, v.primary("batch.approve", "id", id)); b.Text != "" {
			all = append(all, v.do("batch.reword", "id", id))
		}
	}
	switch b.State {
	case batch.Paused:
		all = append(all, v.primary("batch.resume", "id", id), v.do("batch.cancel", "id", id))
	case batch.Running, batch.Scheduled:
		all = append(all, v.do("batch.pause", "id", id), v.do("batch.cancel", "id", id))
	default:
		if v.me.Merchant != nil && b.Counts[batch.Sent]+b.Counts[batch.Delivered] < b.Total {
			all = append(all, v.do("batch.resend", "id", id))
		}
	}
	return append(all, button{Label: "Export", Href: with(pathTo(root+"/batches", id, "export"), "state", v.query("state"))})
}

func (v *visit) messageTable(path, empty string) *table {
	return listOf(v, path, "Phone|State|Text|Parts|Channel|Updated", empty, func(m batch.Message) []cell {
		state, updated := badge(string(m.State)), v.moment(&m.UpdatedAt)
		if state.Text, state.Look = cmp.Or(m.Detail, translate(v.language, m.Reason)), "prose"; v.r.PathValue("id") == "" {
			updated.Link = root + "/batches/" + m.BatchID.String()
		}
		return []cell{code(m.Phone), state, prose(m.Text), count(m.Parts), text(m.Channel), updated}
	})
}

func search(v *visit) page {
	found := block{Filter: v.filter("phone", "Phone number"), Note: "All that a number was sent, newest first. Without a merchant, give its country code."}
	if v.query("phone") != "" {
		found.Note, found.Table = "", v.messageTable(with("/v1/messages", "phone", v.query("phone")), "Nothing has been sent to this number.")
	}
	p := page{Title: "Search", Blocks: []block{found}}
	if v.problem != nil && v.problem.Code == batch.ReasonInvalidNumber {
		p.Trouble, p.Blocks[0].Table, v.problem = v.problem.Detail, nil, nil
	}
	return p
}

func usagePage(v *visit) page {
	sent, written := fetch[httpapi.Usage](v, "/v1/usage"), fetch[httpapi.TokenUsage](v, "/v1/token-usage")
	return page{Title: "Usage", Subject: sent.From + " – " + sent.To, Blocks: []block{
		{Title: "Messages", Table: tableOf(sent.Items, "Day|Merchant|Channel|Parts|Cost|Sent|Delivered|Failed|Unknown", "Nothing has been sent this month.", func(r usage.Row) []cell {
			return []cell{code(r.Day), text(r.Merchant), text(r.Channel), count(r.Parts), money(r.Cost), count(r.Sent), count(r.Delivered), count(r.Undelivered + r.Failed + r.Dead), count(r.Unknown)}
		})},
		{Title: "AI cost", Table: tableOf(written.Items, "Day|Merchant|Model|Calls|Failed|Tokens|Cost", "Nothing has been written this month.", func(c copywriter.Cost) []cell {
			return []cell{code(c.Day), text(c.Merchant), text(c.Model), count(c.Calls), count(c.Failures), count(c.TotalTokens), money(c.Cost)}
		})},
	}}
}
