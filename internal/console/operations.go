package console

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/audit"
	"github.com/volley/volley/internal/ban"
	"github.com/volley/volley/internal/deadletter"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/rule"
	"github.com/volley/volley/jobs"
)

func deadLetters(v *visit) page {
	resolve := func(pairs ...string) cell {
		return buttons(v.do("letters.replay", pairs...), v.do("letters.discard", pairs...))
	}
	causes := listOf(v, "/v1/dead-letters/causes", "Reason|Kind|Count|Detail|Newest|", "There are no dead letters.", func(c jobs.CauseCount) []cell {
		return []cell{
			link(c.Reason, with("/dead-letters", "reason", c.Reason)), badge(c.Kind), count(c.Count), prose(c.Detail), v.moment(&c.Newest),
			resolve("reason", c.Reason, "kind", c.Kind, "about", c.Reason),
		}
	})
	p := page{Title: "Dead letters", Lead: "What failed one try and three retries. A replay sends it once more.", Blocks: []block{{Title: "By cause", Table: causes}}}
	if causes.Rows != nil {
		letters := listOf(v, with("/v1/dead-letters", "reason", v.query("reason")), "Died|Concerns|Reason|Detail|", "There are no dead letters.", func(l deadletter.Letter) []cell {
			concerns := code(l.ID)
			if l.Message != nil {
				concerns = link(l.Message.Phone, "/batches/"+l.BatchID)
			}
			return []cell{v.moment(&l.DiedAt), concerns, badge(l.Reason), prose(l.Detail), resolve("ids", l.ID, "about", l.ID)}
		})
		p.Blocks = append(p.Blocks, block{Title: "Letters", Subject: v.query("reason"), Table: letters})
	}
	return p
}

// describe returns what a rule applies to, and its limit.
func (v *visit) describe(s *rule.Spec) (target, limit cell) {
	if s == nil {
		return badge("deleted"), cell{}
	}
	target = code(s.Route)
	if s.Category != "" {
		target = badge(strings.Replace(s.Category, rule.Any, "all_messages", 1))
	}
	notes := []string{translate(v.language, string(s.Dimension))}
	if s.MerchantID != nil {
		notes = append(notes, fetch[merchant.Merchant](v, pathTo("/v1/merchants", s.MerchantID.String())).Name)
	}
	if s.Percent != 100 {
		notes = append(notes, strconv.Itoa(s.Percent)+"%")
	}
	if limit = text(fmt.Sprintf("%s / %s · %s", grouped(float64(s.Limit)), s.Window, strings.Join(notes, " · "))); s.Shadow {
		limit.Badge, limit.Tone = "shadow", "warn"
	}
	return target, limit
}

// versionRow offers a rollback to any version that has been in force, but for the current one.
func (v *visit) versionRow(version rule.Version, current int) []cell {
	target, limit := v.describe(version.Spec)
	pairs, offered := []string{"name", version.Name, "version", strconv.Itoa(version.Number)}, buttons()
	switch {
	case version.State == rule.Pending:
		offered = buttons(v.primary("rule.approve", pairs...), v.do("rule.reject", pairs...))
	case version.State == rule.Applied && version.Number != current:
		offered = buttons(v.do("rule.rollback", pairs...))
	}
	return []cell{
		link(fmt.Sprint(version.Name, " v", version.Number), pathTo("/rules", version.Name)), badge(version.State), target, limit,
		joined(slices.DeleteFunc([]string{version.Author, version.Decider}, func(name string) bool { return name == "" })), v.moment(&version.CreatedAt), offered,
	}
}

const versionColumns = "Version|State|Applies to|Limit|Author|Created|"

func rules(v *visit) page {
	p := page{Title: "Rules", Lead: "A change holds on every node within a second.", Buttons: []button{v.primary("rule.create")}}
	if pending := listOf(v, "/v1/rules?state=pending", versionColumns, "", func(r rule.Version) []cell { return v.versionRow(r, 0) }); pending.Rows != nil {
		p.Blocks = append(p.Blocks, block{Title: "Waiting for approval", Table: pending})
	}
	p.Blocks = append(p.Blocks, block{Table: listOf(v, "/v1/rules", "Name|Applies to|Limit|", "No rule is in force.", func(r rule.Version) []cell {
		target, limit := v.describe(r.Spec)
		return []cell{link(r.Name, pathTo("/rules", r.Name)), target, limit, buttons(v.do("rule.edit", "name", r.Name), v.do("rule.delete", "name", r.Name))}
	})})
	return p
}

func oneRule(v *visit) page {
	name := v.r.PathValue("name")
	current, _ := call[rule.Version](v, v.request(http.MethodGet, pathTo("/v1/rules", name), nil)) // a deleted rule has none
	return page{Title: "Rule", Subject: name, Buttons: []button{v.primary("rule.edit", "name", name)}, Blocks: []block{
		{Title: "History", Table: listOf(v, pathTo("/v1/rules", name, "versions"), versionColumns, "", func(r rule.Version) []cell { return v.versionRow(r, current.Number) })},
		{Title: "Refusals", Table: listOf(v, with("/v1/refusals", "rule", name), "Day|Refused|Would have refused", "It has refused nothing lately.", func(r rule.Refusals) []cell {
			return []cell{code(r.Day), count(r.Refused), count(r.Shadowed)}
		})},
	}}
}

func bans(v *visit) page {
	b := block{Tabs: v.tabs("kind", "All", "", "phone", "phone", "ip", "ip", "merchant", "merchant"), Filter: v.filter("phone", "Phone number")}
	path := with("/v1/bans", "kind", v.query("kind"))
	if phone := v.query("phone"); phone != "" {
		path = with(path, "kind", string(ban.Phone), "value", phone)
	}
	b.Table = listOf(v, path, "Kind|Value|Reason|Until|Author|", "There is no such ban.", func(b ban.Ban) []cell {
		return []cell{badge(string(b.Kind)), code(b.Value), prose(b.Reason), v.moment(b.ExpiresAt), text(b.Author), buttons(v.do("ban.lift", "id", strconv.FormatInt(b.ID, 10)))}
	})
	return page{Title: "Bans", Buttons: []button{v.do("ban.import"), v.primary("ban.create")}, Blocks: []block{b}}
}

func (v *visit) merchantTable(back string) *table {
	return listOf(v, "/v1/merchants", "Name|Region|Time zone|Parts a day|Tokens a day|", "There is no merchant yet.", func(m merchant.Merchant) []cell {
		id := m.ID.String()
		return []cell{
			text(m.Name), text(m.Region), text(m.Timezone), count(m.DailyQuota), count(m.TokenBudget),
			buttons(v.chooser("Work for this merchant", "merchant", id, back), v.do("merchant.edit", "id", id)),
		}
	})
}

func merchantChooser(v *visit) page {
	return page{Title: "Choose a merchant", Lead: "This page belongs to one merchant.", Buttons: []button{v.do("merchant.create")}, Blocks: []block{{Table: v.merchantTable(v.here())}}}
}

func merchants(v *visit) page {
	keys := listOf(v, "/v1/keys", "Key|Holder|Created|State|", "", func(k access.Key) []cell {
		state, revoke := badge("valid"), buttons(v.do("key.revoke", "id", k.ID.String(), "about", k.Hint+"…"))
		if k.RevokedAt != nil {
			state, revoke = badge("revoked"), buttons()
		}
		return []cell{code(k.Hint + "…"), text(k.HolderName), v.moment(&k.CreatedAt), state, revoke}
	})
	return page{Title: "Merchants and keys", Buttons: []button{v.primary("merchant.create")}, Blocks: []block{
		{Table: v.merchantTable(root + "/")}, {Title: "Keys", Buttons: []button{v.do("key.create")}, Table: keys},
	}}
}

func auditLog(v *visit) page {
	return page{Title: "Audit log", Blocks: []block{{Table: listOf(v, "/v1/audit-log", "When|Who|For|Did|Detail", "Nothing has been changed yet.", func(e audit.Entry) []cell {
		return []cell{v.moment(&e.CreatedAt), text(cmp.Or(e.Operator, e.Merchant)), text(e.Merchant), text(e.Action), {Text: e.Target + " " + e.Detail, Look: "code prose"}}
	})}}}
}
