package console

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/volley/volley/internal/alert"
	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/internal/pulse"
	"github.com/volley/volley/internal/quota"
)

func overview(v *visit) page {
	data := fetch[pulse.Chart](v, with("/v1/activity", "range", v.query("range")))
	totals, perSecond := data.Totals(0, httpapi.ChartSteps), 1/float64(max(data.Seconds, 1))
	total := func(values []float64) string { return grouped(sum(values)) }
	latest := func(values []float64) float64 {
		return slices.Max(append([]float64{0}, values[max(len(values)-2, 0):]...))
	}
	const accepted = pulse.Answer + "accepted"

	tiles := []tile{
		{"Sent", grouped(totals[accepted]), "good"}, {"Not accepted", grouped(totals.Of(pulse.Answer) - totals[accepted]), ""},
		{"Refused by limits", grouped(totals.Of(pulse.Refusal)), ""}, {"Waiting", grouped(latest(data.Series[pulse.Backlog])), ""}, {"AI cost", decimal(totals[pulse.AICost]), ""},
	}
	if v.me.Merchant != nil {
		path := "/v1/quota"
		if v.operator() {
			path = pathTo("/v1/merchants", v.me.Merchant.ID.String(), "quota")
		}
		tiles = append(tiles, tile{"Parts left today", grouped(float64(fetch[quota.Status](v, path).BulkRemaining)), ""})
	}
	p := page{Title: "Overview", Live: v.here(), Buttons: []button{{Label: "New batch", Href: root + "/new", Tone: "primary"}}, Blocks: []block{
		{Tabs: v.tabs("range", "Last 15 minutes", "15m", "Last 3 hours", "3h", "Last day", "24h"), Tiles: tiles},
		{Title: "Messages a second", Half: true, Chart: v.chartOf(data, accepted, perSecond, total)},
		{Title: "Outcomes", Half: true, Chart: v.chartOf(data, pulse.Answer, 1, total)},
		{Title: "Backlog", Half: true, Chart: v.chartOf(data, pulse.Backlog, 1, func(values []float64) string { return grouped(latest(values)) })},
		{Title: "Refusals by rule", Half: true, Chart: v.chartOf(data, pulse.Refusal, 1, total)},
		{Title: "AI cost", Half: true, Chart: v.chartOf(data, pulse.AICost, 1, func(values []float64) string { return decimal(sum(values)) })},
		{Title: "Generations by source", Half: true, Chart: v.chartOf(data, pulse.Generation, 1, total)},
	}}
	if !v.operator() {
		return p
	}
	health := fetch[httpapi.Health](v, "/v1/health")
	if len(health.Alerts) > 0 {
		p.Blocks = slices.Insert(p.Blocks, 0, block{Title: "Alerts", Table: tableOf(health.Alerts, "Alert|Concerns|Detail|Since", "", func(n alert.Notice) []cell {
			return []cell{{Badge: n.Name, Tone: "bad"}, text(n.Subject), prose(n.Summary), v.moment(&n.Since)}
		})})
	}
	p.Blocks = append(p.Blocks, block{Title: "Channels", Table: v.channelTable()}, block{Title: "Nodes", Table: tableOf(health.Nodes, "Role|Host|Servers|Limits|AI breakers", "", nodeRow)})
	return p
}

func (v *visit) channelTable() *table {
	return listOf(v, "/v1/channels", "Name|State|Workers|Rate|Carries|", "No worker has started yet.", func(c channel.Status) []cell {
		control, state, rate := v.do("channel.pause", "name", c.Name), badge(c.State), badge("unlimited")
		if state.Text = c.Detail; c.State == "paused" {
			control = v.do("channel.resume", "name", c.Name)
		}
		if c.Rate > 0 {
			rate = text(decimal(c.Rate))
		}
		carries := cmp.Or(strings.Join(slices.Concat(c.Prefixes, c.Categories, c.Merchants), ", "), "*")
		return []cell{text(c.Name), state, count(c.Workers[channel.Ready]), rate, text(carries), buttons(v.do("channel.rate", "name", c.Name), control)}
	})
}

func nodeRow(n node.Status) []cell {
	servers, breakers, limits := cell{Look: "prose"}, cell{Look: "prose"}, cell{}
	for _, name := range slices.Sorted(maps.Keys(n.Servers)) {
		servers.Lights = append(servers.Lights, light{name, map[bool]string{true: "up", false: "down"}[n.Servers[name]]})
	}
	for _, b := range n.Breakers {
		breakers.Lights = append(breakers.Lights, light{b.Name, b.State})
	}
	if n.Fallback {
		limits = cell{Badge: "in_memory", Tone: "warn"}
	} else if n.Role != node.Scheduler {
		limits = cell{Badge: "in_redis", Tone: "good"}
	}
	return []cell{badge(string(n.Role)), code(n.Host), servers, limits, breakers}
}
