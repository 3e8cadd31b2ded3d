package console

import (
	"cmp"
	"maps"
	"net/http"
	"slices"

	"github.com/volley/volley/internal/audience"
	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/inbound"
	"github.com/volley/volley/internal/optout"
	"github.com/volley/volley/internal/schedule"
	"github.com/volley/volley/internal/webhook"
)

// A merchant's own things.

func schedules(v *visit) page {
	rows := listOf(v, "/v1/schedules", "Name|When|State|Next run|", "There is no schedule yet.", func(s schedule.Schedule) []cell {
		id, next := s.ID.String(), cell{}
		if len(s.NextRuns) > 0 {
			next = v.moment(&s.NextRuns[0])
		}
		return []cell{link(cmp.Or(s.Name, id), "/schedules/"+id), code(s.Cron + s.At + " " + s.Timezone), badge(s.State), next, buttons(v.do("schedule.delete", "id", id, "about", s.Name))}
	})
	return page{Title: "Schedules", Buttons: []button{v.primary("schedule.create")}, Blocks: []block{{Table: rows}}}
}

func oneSchedule(v *visit) page {
	id := v.r.PathValue("id")
	s := fetch[schedule.Schedule](v, pathTo("/v1/schedules", id))
	b, control := cmp.Or(s.Batch, &schedule.Batch{}), "schedule.pause"
	summary := facts(
		fact{"State", badge(s.State)}, fact{"When", code(s.Cron + s.At + " " + s.Timezone)}, fact{"Audience", text(b.Audience)}, fact{"Category", badge(string(b.Category))},
		fact{"Text", prose(b.Text)}, fact{"Template", text(b.Template)}, fact{"Brief", prose(b.Brief)},
	)
	for _, next := range s.NextRuns {
		summary = append(summary, fact{"Next run", v.moment(&next)})
	}
	if s.State == "paused" {
		control = "schedule.resume"
	}
	runs := listOf(v, pathTo("/v1/schedules", id, "runs"), "Due|State|Batch", "It has not run yet.", func(r schedule.Run) []cell {
		made := prose(r.Detail)
		if r.BatchID != nil {
			made = link(r.BatchID.String(), "/batches/"+r.BatchID.String())
		}
		return []cell{v.moment(&r.ScheduledFor), badge(r.State), made}
	})
	return page{
		Title: "Schedule", Subject: s.Name, Buttons: []button{v.do("schedule.edit", "id", id), v.do(control, "id", id), v.do("schedule.run", "id", id)},
		Blocks: []block{{Facts: summary}, {Title: "Runs", Table: runs}},
	}
}

func coupons(v *visit) page {
	rows := listOf(v, "/v1/coupons", "Name|Id|Stock|Remaining|Redeemed|Ends|", "There is no coupon yet.", func(c coupon.Coupon) []cell {
		return []cell{text(c.Name), code(c.ID.String()), count(c.Stock), count(c.Remaining), count(c.Redeemed), v.moment(c.EndsAt), buttons(v.do("coupon.edit", "id", c.ID.String()))}
	})
	check := block{Title: "Check a code", Filter: v.filter("code", "Code")}
	if typed := v.query("code"); typed != "" {
		c, problem := call[coupon.Code](v, v.request(http.MethodGet, pathTo("/v1/coupon-codes", typed), nil))
		switch {
		case problem != nil:
			check.Note = problem.Detail
		case c.RedeemedAt == nil:
			check.Buttons = []button{v.primary("coupon.redeem", "code", c.Code)}
			fallthrough
		default:
			check.Facts = facts(fact{"Code", code(c.Code)}, fact{"Created", v.moment(&c.CreatedAt)}, fact{"Redeemed", v.moment(c.RedeemedAt)})
		}
	}
	return page{Title: "Coupons", Buttons: []button{v.primary("coupon.create")}, Blocks: []block{{Table: rows}, check}}
}

func audiences(v *visit) page {
	saved := listOf(v, "/v1/audiences", "Name|Filter|", "An audience is a saved filter over your contacts.", func(a httpapi.Audience) []cell {
		return []cell{link(a.Name, with("/audiences", "audience", a.Name)), prose(a.Describe()), buttons(v.do("audience.edit", "name", a.Name), v.do("audience.delete", "name", a.Name))}
	})
	contacts := listOf(v, with("/v1/contacts", "audience", v.query("audience")), "Phone|Tags|Consent from|Attributes|", "Import contacts from a workbook or a CSV file.", func(c audience.Contact) []cell {
		var attributes []string
		for _, name := range slices.Sorted(maps.Keys(c.Attributes)) {
			attributes = append(attributes, name+": "+c.Attributes[name])
		}
		return []cell{code(c.Phone), joined(c.Tags), text(cmp.Or(c.Consent, &audience.Consent{}).Source), joined(attributes), buttons(v.do("contact.delete", "phone", c.Phone))}
	})
	return page{Title: "Audiences", Buttons: []button{v.do("contact.import"), v.primary("audience.create")}, Blocks: []block{
		{Table: saved}, {Title: "Contacts", Subject: v.query("audience"), Table: contacts},
	}}
}

func templates(v *visit) page {
	rows := listOf(v, "/v1/templates", "Name|Text|Approved on|", "A template is a text that you send by its name.", func(t httpapi.Template) []cell {
		return []cell{text(t.Name), prose(t.Text), joined(slices.Sorted(maps.Keys(t.Channels))), buttons(v.do("template.edit", "name", t.Name), v.do("template.delete", "name", t.Name))}
	})
	return page{Title: "Templates", Buttons: []button{v.primary("template.create")}, Blocks: []block{{Table: rows}}}
}

func optOuts(v *visit) page {
	rows := listOf(v, "/v1/opt-outs", "Phone|Source|Since|", "Nobody has opted out.", func(o optout.OptOut) []cell {
		undo := buttons()
		if o.Source == optout.ByMerchant {
			undo = buttons(v.do("optout.remove", "phone", o.Phone))
		}
		return []cell{code(o.Phone), badge(string(o.Source)), v.moment(&o.CreatedAt), undo}
	})
	return page{
		Title: "Opt-outs", Lead: "These numbers get no marketing from you.", Blocks: []block{{Table: rows}},
		Buttons: []button{{Label: "Export", Href: root + "/opt-outs/export"}, v.do("optout.import"), v.primary("optout.add")},
	}
}

func replies(v *visit) page {
	b := block{Table: listOf(v, with("/v1/replies", "unassigned", v.query("unassigned")), "Received|Phone|Text|Means|Channel", "Nobody has replied yet.", func(r inbound.Reply) []cell {
		return []cell{v.moment(&r.ReceivedAt), link(r.Phone, with("/search", "phone", r.Phone)), prose(r.Text), badge(string(r.Intent)), text(r.Channel)}
	})}
	if v.me.Merchant == nil {
		b.Tabs = v.tabs("unassigned", "All", "", "Given to no merchant", "true")
	}
	return page{Title: "Replies", Blocks: []block{b}}
}

func webhooks(v *visit) page {
	rows := listOf(v, "/v1/webhooks", "Address|Events|State|", "A webhook tells your own server what happens.", func(w webhook.Webhook) []cell {
		id := w.ID.String()
		return []cell{prose(w.URL), joined(w.Events), badge(map[bool]string{true: "disabled", false: "active"}[w.Disabled]), buttons(v.do("webhook.test", "id", id), v.do("webhook.edit", "id", id), v.do("webhook.delete", "id", id))}
	})
	return page{Title: "Webhooks", Buttons: []button{v.primary("webhook.create")}, Blocks: []block{{Table: rows}}}
}
