package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/volley/volley/internal/audience"
	"github.com/volley/volley/internal/batch"
)

// kind is how a field is typed in, and what it becomes in JSON.
type kind string

const (
	oneLine    kind = "text"
	manyLines  kind = "area"
	choice     kind = "select"
	number     kind = "number"
	moment     kind = "datetime-local"
	tick       kind = "checkbox"
	file       kind = "file"
	commaList  kind = "list"
	conditions kind = "conditions"
	approvals  kind = "approvals"
	// identifier is a line that is left out when it is empty, where others clear their value.
	identifier kind = "identifier"
)

// field is one of a form's. Dots in its name nest it in the body.
type field struct {
	Name, Label string
	Kind        kind
	Hint, Value string
	Options     []string
	Required    bool
	// Own says that its options are the merchant's names, and not to be translated.
	Own bool
}

func (f field) required() field          { f.Required = true; return f }
func (f field) hinted(hint string) field { f.Hint = hint; return f }

// Input returns the HTML type of a field that takes one line.
func (f field) Input() kind {
	if f.Kind == commaList || f.Kind == identifier {
		return oneLine
	}
	return f.Kind
}

// Tall reports whether it takes several.
func (f field) Tall() bool { return f.Kind == manyLines || f.Kind == conditions || f.Kind == approvals }

func input(name, label string, k kind) field { return field{Name: name, Label: label, Kind: k} }

func oneOf(name, label string, options ...string) field {
	return field{Name: name, Label: label, Kind: choice, Options: options}
}

type form struct {
	Href, Label, Tone, Back, Once string
	Fields                        []field
	Upload                        bool
}

const localTime = "2006-01-02T15:04"

// encode returns what was typed as JSON, or nil to leave it out. With clearing, an empty text is sent as one.
func (v *visit) encode(f field, typed string, clearing bool) (json.RawMessage, error) {
	typed = strings.TrimSpace(strings.ReplaceAll(typed, "\r\n", "\n"))
	lines := strings.FieldsFunc(typed, func(r rune) bool { return r == '\n' })
	switch {
	case f.Kind == tick:
		return json.Marshal(typed != "")
	case typed == "" && (!clearing || f.Kind != oneLine && f.Kind != manyLines && f.Kind != commaList):
		return nil, nil
	case f.Kind == number:
		n, err := strconv.ParseFloat(typed, 64)
		return json.RawMessage(strconv.FormatFloat(n, 'f', -1, 64)), err
	case f.Kind == moment:
		t, err := time.ParseInLocation(localTime, typed, v.zone)
		return json.RawMessage(strconv.Quote(t.Format(time.RFC3339))), err
	case f.Kind == commaList:
		items := []string{}
		for item := range strings.FieldsFuncSeq(typed, func(r rune) bool { return r == ',' || r == '，' || r == '\n' }) {
			items = append(items, strings.TrimSpace(item))
		}
		return json.Marshal(items)
	case f.Kind == conditions:
		all := make([]audience.Condition, len(lines))
		for i, line := range lines {
			var err error
			if all[i], err = audience.ParseCondition(line); err != nil {
				return nil, err
			}
		}
		return json.Marshal(all)
	case f.Kind == approvals:
		all := batch.Approvals{}
		for _, line := range lines {
			all.Add(line)
		}
		return json.Marshal(all)
	}
	return json.Marshal(typed)
}

// object is a JSON object, some of whose values are read further.
type object map[string]json.RawMessage

func (o object) set(name string, value json.RawMessage) {
	if outer, inner, nested := strings.Cut(name, "."); nested {
		within := object{}
		_ = json.Unmarshal(o[outer], &within) // it is not there at first
		within.set(inner, value)
		name = outer
		value, _ = json.Marshal(within)
	}
	o[name] = value
}

func (o object) get(name string) json.RawMessage {
	outer, inner, nested := strings.Cut(name, ".")
	if within := (object{}); nested && json.Unmarshal(o[outer], &within) == nil {
		return within.get(inner)
	}
	return o[name]
}

func (o object) text(name string) (value string) {
	_ = json.Unmarshal(o.get(name), &value) // anything else is no text
	return value
}

func (v *visit) bodyOf(a action, typed url.Values, clearing bool) (*bytes.Reader, error) {
	body, call := object{}, a.call
	var stored object
	if a.load != "" {
		stored = fetch[object](v, v.target(a.load))
	}
	for _, f := range slices.Concat(a.fields, a.passes) {
		// A field that was not touched keeps what the form cannot show, such as a time's seconds.
		was := stored.get(a.within + f.Name)
		if shown := v.decode(f, was); shown != "" && shown == strings.ReplaceAll(typed.Get(f.Name), "\r\n", "\n") && !strings.Contains(call, "{"+f.Name+"}") {
			body.set(f.Name, was)
			continue
		}
		if value, err := v.encode(f, typed.Get(f.Name), clearing); err != nil {
			return nil, fmt.Errorf("%s: %w", translate(v.language, f.Label), err)
		} else if value != nil && !strings.Contains(call, "{"+f.Name+"}") {
			body.set(f.Name, value)
		}
	}
	data, err := json.Marshal(body)
	return bytes.NewReader(data), err
}

// decode is the reverse of encode. What is not there stays empty.
func (v *visit) decode(f field, stored json.RawMessage) string {
	var lines []string
	switch f.Kind {
	case number, tick:
		return strings.TrimPrefix(strings.TrimPrefix(string(stored), "null"), "false")
	case moment:
		if t := new(time.Time); json.Unmarshal(stored, t) == nil && !t.IsZero() {
			return t.In(v.zone).Format(localTime)
		}
	case commaList:
		_ = json.Unmarshal(stored, &lines)
		return strings.Join(lines, ", ")
	case conditions:
		var all []audience.Condition
		_ = json.Unmarshal(stored, &all)
		for _, c := range all {
			lines = append(lines, c.Attribute+" "+c.Op+" "+c.Value)
		}
	case approvals:
		var all batch.Approvals
		_ = json.Unmarshal(stored, &all)
		for _, channel := range slices.Sorted(maps.Keys(all)) {
			lines = append(lines, strings.TrimSuffix(channel+"="+all[channel].Code+","+all[channel].SignName, ","))
		}
	default:
		return object{"": stored}.text("")
	}
	return strings.Join(lines, "\n")
}
