package console

import (
	"maps"
	"slices"
	"strings"
)

// apiCall is one call in the reference.
type apiCall struct {
	Method, Path, Summary, Needs string
	Inputs                       *table
}

// The parts of OpenAPI that the reference shows.
type (
	schema struct {
		Ref         string `json:"$ref"`
		Description string
		Enum        []string
		Required    []string
		Properties  map[string]schema
	}
	operation struct {
		Summary, Description string
		Parameters           []struct {
			Name, In string
			Required bool
			Schema   schema
		}
		RequestBody struct {
			Content map[string]struct{ Schema schema }
		}
	}
	description struct {
		Paths      map[string]map[string]operation
		Components struct{ Schemas map[string]schema }
	}
)

func (d description) inputsOf(op operation) *table {
	var rows [][]cell
	add := func(name, place string, required bool, s schema) {
		row := []cell{code(name), badge(place), prose(strings.TrimSpace(s.Description + " " + strings.Join(s.Enum, " | ")))}
		if required {
			row[0].Text += " *"
		}
		rows = append(rows, row)
	}
	for _, p := range op.Parameters {
		add(p.Name, p.In, p.Required, p.Schema)
	}
	body := d.Components.Schemas[strings.TrimPrefix(op.RequestBody.Content["application/json"].Schema.Ref, "#/components/schemas/")]
	for _, name := range slices.Sorted(maps.Keys(body.Properties)) {
		add(name, "body", slices.Contains(body.Required, name), body.Properties[name])
	}
	return tableOf(rows, "Name|In|Meaning", "It takes nothing.", func(row []cell) []cell { return row })
}

func reference(v *visit) page {
	d := fetch[description](v, "/openapi.json")
	p := page{Title: "API reference", Lead: "Send your key in the header Authorization, after the word Bearer.", Buttons: []button{{Label: "openapi.json", Href: "/openapi.json"}}}
	for _, path := range slices.Sorted(maps.Keys(d.Paths)) {
		if subject := strings.Split(path, "/")[2]; len(p.Blocks) == 0 || p.Blocks[len(p.Blocks)-1].Subject != subject {
			p.Blocks = append(p.Blocks, block{Subject: subject})
		}
		calls := &p.Blocks[len(p.Blocks)-1].Calls
		for _, method := range slices.Sorted(maps.Keys(d.Paths[path])) {
			op := d.Paths[path][method]
			*calls = append(*calls, apiCall{strings.ToUpper(method), path, op.Summary, op.Description, d.inputsOf(op)})
		}
	}
	return p
}
