package audience

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Filters as people write and read them.

var conditionForm = regexp.MustCompile(`^\s*(.+?)\s*(!=|<=|>=|=|<|>|\scontains\s)\s*(.*)$`)

// ParseCondition reads one such as points>=1000.
func ParseCondition(text string) (Condition, error) {
	parts := conditionForm.FindStringSubmatch(text)
	if parts == nil || strings.IndexAny(parts[3], "=<>") == 0 {
		return Condition{}, errors.New("not a condition such as city=Shanghai, 'points>=1000' or 'name contains Li'")
	}
	return Condition{Attribute: parts[1], Op: strings.TrimSpace(parts[2]), Value: parts[3]}, nil
}

// Describe says in words whom a filter selects.
func (f Filter) Describe() string {
	var terms []string
	add := func(label, value string) {
		if value != "" {
			terms = append(terms, label+" "+value)
		}
	}
	add("tagged", strings.Join(f.Tags, " and "))
	add("tagged", strings.Join(f.AnyTags, " or "))
	add("not tagged", strings.Join(f.WithoutTags, " or "))
	if add("consent from", f.ConsentSource); f.ConsentedAfter != nil {
		add("consent after", f.ConsentedAfter.Format(time.RFC3339))
	}
	for _, c := range f.Where {
		terms = append(terms, fmt.Sprintf("%s %s %q", c.Attribute, c.Op, c.Value))
	}
	if len(terms) == 0 {
		return "every contact"
	}
	return strings.Join(terms, "; ")
}
