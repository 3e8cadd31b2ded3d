package console

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/list"
)

// composition is the form for a new batch, in its three steps.
type composition struct {
	Once            string
	Who, What, More []field
	Text, Draft     field
}

func newComposition() *composition {
	return &composition{
		Once: rand.Text(),
		Who: []field{
			input("file", "File", file).hinted("A workbook, CSV or plain text, as it is."), oneOf("audience", "Or an audience", ""),
			oneOf("phone_column", "Phone column", ""), encodingField,
		},
		What:  []field{oneOf("category", "Category", categories...), oneOf("template", "Template", "")},
		Text:  textField,
		Draft: input("draft", "Or describe it, and have it drafted", oneLine),
		More: []field{
			input("send_at", "Send at", moment), input("expires_at", "Expires", moment), regionField, input("sheet", "Sheet", oneLine), input("coupon", "Coupon", oneLine).hinted("Its id, for {{coupon}}."),
		},
	}
}

func (c *composition) fields() []field { return slices.Concat(c.Who, c.What, c.More, []field{c.Text}) }

func composer(v *visit) page {
	c := newComposition()
	c.Who[1].Own, c.What[1].Own = true, true
	for _, saved := range fetch[httpapi.Page[httpapi.Audience]](v, "/v1/audiences?limit=1000").Items {
		c.Who[1].Options = append(c.Who[1].Options, saved.Name)
	}
	for _, saved := range fetch[httpapi.Page[httpapi.Template]](v, "/v1/templates?limit=1000").Items {
		c.What[1].Options = append(c.What[1].Options, saved.Name)
	}
	return page{Title: "New batch", Lead: "Nothing is sent until you have seen the preview.", Blocks: []block{{Composer: c}}}
}

// compose answers one of the form's buttons, or its script.
func (v *visit) compose() {
	var result block
	var problem *httpapi.Problem
	fields := newComposition().fields()
	switch step := v.r.PathValue("step"); step {
	case "columns":
		var columns list.Columns
		_, columns, problem = forward[list.Columns](v, slices.Concat(listFields[:2], []field{regionField, input("sheet", "", oneLine)}), "/v1/columns", false)
		result = block{Choices: columns.Names, Subject: columns.Phone}
	case "count":
		var m httpapi.Measurement
		m, problem = submitDraft[httpapi.Measurement](v, "/v1/measurements", textField, input("category", "", choice), regionField)
		result.Facts = facts(fact{"Characters", count(m.Characters)}, fact{"Parts", count(m.Parts)}, fact{"Encoding", badge(m.Encoding)})
	case "draft":
		var g copywriter.Generation
		v.r.PostForm = url.Values{"brief": {v.r.PostForm.Get("draft")}, "variants": {"3"}}
		g, problem = submitDraft[copywriter.Generation](v, "/v1/generations", input("brief", "", oneLine), input("variants", "", number))
		for _, variant := range g.Variants {
			result.Choices = append(result.Choices, variant.Text)
		}
		if result.Note = "Pick one, and edit it as you like."; g.Source == copywriter.FromTemplate {
			result.Note = "No AI service answered, so this is a preset."
		}
	case "preview":
		var p campaign.Preview
		if _, p, problem = forward[campaign.Preview](v, fields, "/v1/batches/preview", false); problem == nil {
			v.render(http.StatusOK, "page", page{Title: "Preview", Blocks: v.previewBlocks(p)})
			return
		}
	case "test":
		var b batch.Batch
		_, b, problem = forward[batch.Batch](v, fields, "/v1/batches/test", false)
		result = block{Note: "A test is on its way to your test numbers.", Buttons: []button{{Label: "Follow it", Href: pathTo(root+"/batches", b.ID.String())}}}
	default:
		var b batch.Batch
		if _, b, problem = forward[batch.Batch](v, fields, "/v1/batches", true); problem == nil {
			v.goTo(pathTo(root+"/batches", b.ID.String()))
			return
		}
	}
	if problem != nil {
		v.fail(problem.Status, problem.Detail)
	} else {
		v.render(http.StatusOK, "page", page{Title: "New batch", Blocks: []block{result}})
	}
}

func submitDraft[T any](v *visit, path string, fields ...field) (answer T, problem *httpapi.Problem) {
	if v.isUpload() { // its token has not been checked
		return answer, &httpapi.Problem{Status: http.StatusForbidden, Detail: staleForm}
	}
	body, _ := v.bodyOf(action{fields: fields, call: path}, v.r.PostForm, true) // texts cannot fail
	return call[T](v, v.request(http.MethodPost, path, body))
}

func (v *visit) previewBlocks(p campaign.Preview) []block {
	summary := block{Title: "Preview", Tiles: []tile{
		{"Will be sent", grouped(float64(p.Reachable)), "good"}, {"Left out", grouped(float64(p.Total - p.Reachable)), ""},
		{"Billed parts", grouped(float64(p.Parts)), ""}, {"Cost", decimal(p.Cost), ""},
	}}
	summary.Facts = facts(fact{"Expected to finish", v.moment(p.ExpectedFinish)}, fact{"Set by", badge(p.LimitedBy)}, fact{"Quota left afterwards", count(p.Quota.After)})
	for _, share := range p.Channels {
		summary.Facts = append(summary.Facts, fact{"Channel", text(fmt.Sprintf("%s: %s × %s", share.Name, grouped(float64(share.Parts)), decimal(share.Price)))})
	}
	for _, c := range p.CostlyCharacters {
		summary.Facts = append(summary.Facts, fact{"Parts added by a character", text(fmt.Sprintf("%s (%s): %d", c.Character, c.CodePoint, c.ExtraParts))})
	}
	if p.Coupon != nil {
		summary.Facts = append(summary.Facts, fact{"Coupon codes short", count(p.Coupon.Shortage)})
	}
	for _, reason := range slices.Sorted(maps.Keys(p.Skipped)) {
		summary.Facts = append(summary.Facts, fact{"Left out", cell{Badge: reason, Text: grouped(float64(p.Skipped[reason]))}})
	}
	summary.Note = cmp.Or(map[bool]string{true: "It would expire before its last message."}[p.ExpiresFirst], map[bool]string{true: onSandbox}[p.Sandbox])
	blocks := []block{summary, {Title: "Samples", Table: tableOf(p.Samples, "Phone|Text|Parts", "Nobody would get it.", func(s campaign.Sample) []cell {
		return []cell{code(s.Phone), prose(s.Text), count(s.Parts)}
	})}}
	if rows := p.SkippedRows; len(rows) > 0 {
		blocks = append(blocks, block{Title: "Left out", Table: tableOf(rows[:min(len(rows), 10)], "Line|Phone|Reason", "", func(r campaign.SkippedRow) []cell {
			return []cell{count(r.Line), code(r.Phone), {Badge: r.Reason, Text: r.Detail, Look: "prose"}}
		})})
	}
	return blocks
}
