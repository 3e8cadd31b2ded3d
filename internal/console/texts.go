package console

import (
	"cmp"
	"strconv"

	"github.com/volley/volley/internal/copytask"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/httpapi"
)

func generations(v *visit) page {
	rows := listOf(v, "/v1/generations", "Created|Brief|Text|Source|Tokens|Cost", "No text has been written yet.", func(g copywriter.Generation) []cell {
		return []cell{v.moment(&g.CreatedAt), prose(g.Brief), prose(cmp.Or(g.Text, g.Detail)), badge(cmp.Or(string(g.Source), g.State)), count(g.Usage.TotalTokens), money(g.Usage.Cost)}
	})
	p := page{Title: "Generations", Blocks: []block{{Table: rows}}}
	tasks := listOf(v, "/v1/generation-tasks", "Created|State|Waiting|Written|Failed", "", func(t copytask.Task) []cell {
		return []cell{v.moment(&t.CreatedAt), badge(t.State), count(t.Pending), count(t.Done), count(t.Failed + t.Dead)}
	})
	if tasks.Rows != nil {
		p.Blocks = append(p.Blocks, block{Title: "Tasks", Table: tasks})
	}
	return p
}

func prompts(v *visit) page {
	latest := fetch[copywriter.Prompt](v, "/v1/prompts/latest")
	versions := listOf(v, "/v1/prompts", "Version|Created|Author|Text|", "", func(p copywriter.Prompt) []cell {
		restore := buttons()
		if p.Version != latest.Version {
			restore = buttons(v.do("prompt.restore", "version", strconv.Itoa(p.Version)))
		}
		return []cell{count(p.Version), v.moment(&p.CreatedAt), text(p.Author), {Text: p.Text, Look: "clipped"}, restore}
	})
	presets := listOf(v, "/v1/presets", "Industry|Language|Text|", "Without a preset there is no text when the AI services fail.", func(p copywriter.Preset) []cell {
		return []cell{text(p.Industry), text(p.Language), prose(p.Text), buttons(v.do("preset.delete", "industry", p.Industry, "language", p.Language, "about", p.Industry))}
	})
	return page{Title: "Prompt and presets", Blocks: []block{
		{Title: "Prompt", Buttons: []button{v.primary("prompt.edit")}, Code: latest.Text}, {Title: "History", Table: versions},
		{Title: "Presets", Buttons: []button{v.do("preset.set")}, Table: presets},
	}}
}

func words(v *visit) page {
	whose := v.query("merchant")
	rows := listOf(v, with("/v1/words", "merchant", whose), "Word|", "This list has no words.", func(w httpapi.Word) []cell {
		return []cell{text(w.Word), buttons(v.do("word.remove", "word", w.Word, "merchant", whose))}
	})
	return page{
		Title: "Word lists", Subject: whose, Lead: "No text may hold these words.", Buttons: []button{v.do("word.import"), v.primary("word.add")},
		Blocks: []block{{Filter: v.filter("merchant", "A merchant's own list"), Table: rows}},
	}
}
