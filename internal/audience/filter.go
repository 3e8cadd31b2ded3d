package audience

import (
	"cmp"
	"context"
	"iter"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/internal/shelf"
	"github.com/volley/volley/sms"
)

// ReasonNoConsent is why marketing skips a contact.
const ReasonNoConsent = "no_consent"

// Filter selects contacts. All that it gives must hold, so the empty one selects everybody.
type Filter struct {
	Tags           []string    `json:"tags,omitempty" maxItems:"100" doc:"A contact has all of these"`
	AnyTags        []string    `json:"any_tags,omitempty" maxItems:"100" doc:"At least one of these"`
	WithoutTags    []string    `json:"without_tags,omitempty" maxItems:"100" doc:"None of these"`
	Where          []Condition `json:"where,omitempty" maxItems:"100"`
	ConsentSource  string      `json:"consent_source,omitempty"`
	ConsentedAfter *time.Time  `json:"consented_after,omitempty"`
}

// Condition compares an attribute: as a number if the value is one, and else as text in any letter case.
type Condition struct {
	Attribute string `json:"attribute" minLength:"1"`
	Op        string `json:"op" enum:"=,!=,<,<=,>,>=,contains"`
	Value     string `json:"value" doc:"A contact without the attribute equals the empty value, and is neither above nor below any"`
}

// Shelf holds the saved filters.
var Shelf = shelf.Shelf[Filter]{Table: "audiences", Noun: "audience"}

// Check implements [shelf.Document].
func (f Filter) Check() error {
	// Dropped, it would widen the audience.
	if slices.ContainsFunc(slices.Concat(f.Tags, f.AnyTags, f.WithoutTags), func(tag string) bool { return tagOf(tag) == "" }) {
		return fault.Invalid.New("invalid_filter", "a tag is empty")
	}
	return nil
}

var (
	thousands = regexp.MustCompile(`^-?[1-9]\d{0,2}([, \x{A0}\x{202F}]\d{3})+(\.\d+)?$`)
	ungroup   = strings.NewReplacer(",", "", " ", "", "\u00a0", "", "\u202f", "")
)

// numberOf also reads a number as a spreadsheet shows it, such as ¥12,000.50.
func numberOf(text string) (float64, bool) {
	text = strings.TrimFunc(text, func(r rune) bool { return unicode.Is(unicode.Sc, r) || unicode.IsSpace(r) || r == '元' })
	if thousands.MatchString(text) {
		text = ungroup.Replace(text)
	}
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil && math.Abs(number) < 1e15 // longer ones, such as ids, would be rounded
}

func (c Condition) holds(contact *Contact) bool {
	have, want := tagOf(contact.attribute(c.Attribute)), tagOf(c.Value)
	order, ordered := strings.Compare(have, want), have != ""
	if wanted, isNumber := numberOf(want); isNumber {
		var had float64
		if had, ordered = numberOf(have); ordered {
			order = cmp.Compare(had, wanted)
		}
	}
	switch c.Op {
	case "=":
		return order == 0
	case "!=":
		return order != 0
	case "contains":
		return strings.Contains(have, want)
	}
	return ordered && (order < 0 && c.Op[0] == '<' || order > 0 && c.Op[0] == '>' || order == 0 && strings.HasSuffix(c.Op, "="))
}

// selected is all of a filter but its conditions, for [Filter.args].
const selected = `contacts WHERE merchant_id = $1
	AND tags @> $2::text[] AND (cardinality($3::text[]) = 0 OR tags && $3) AND NOT tags && $4::text[]
	AND ($5 = '' OR lower(consent_source) = lower($5)) AND ($6::timestamptz IS NULL OR consent_at > $6)`

func (f Filter) args(merchantID uuid.UUID) []any {
	return []any{
		merchantID, pq.StringArray(tagsOf(f.Tags)), pq.StringArray(tagsOf(f.AnyTags)), pq.StringArray(tagsOf(f.WithoutTags)), f.ConsentSource, f.ConsentedAfter,
	}
}

// Count returns how many of a merchant's contacts the filter selects.
func (f Filter) Count(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID) (count int, err error) {
	if len(f.Where) == 0 {
		err = sqlx.GetContext(ctx, db, &count, `SELECT count(*) FROM `+selected, f.args(merchantID)...)
		return count, err
	}
	for _, err = range f.Contacts(ctx, db, merchantID, 0) {
		count++
	}
	return count, err
}

// Contacts yields a merchant's contacts that the filter selects, by number, after one. It reads
// a page at a time, and so leaves db free while it yields.
func (f Filter) Contacts(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, after sms.Number) iter.Seq2[Contact, error] {
	return func(yield func(Contact, error) bool) {
		for size := 200; ; size = min(2*size, 5000) {
			page, err := selectContacts(ctx, db, `SELECT `+contactColumns+` FROM `+selected+` AND phone > $7 ORDER BY phone LIMIT $8`,
				append(f.args(merchantID), after, size)...)
			if err != nil {
				yield(Contact{}, err)
				return
			}
			for _, c := range page {
				if after = c.number; !slices.ContainsFunc(f.Where, func(w Condition) bool { return !w.holds(&c) }) && !yield(c, nil) {
					return
				}
			}
			if len(page) < size {
				return
			}
		}
	}
}

// List reads the selected contacts as a batch's list.
func (f Filter) List(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, category batch.Category) list.Reader {
	return func(variables []string) list.Rows {
		return list.Yielding(func(yield func(list.Row) bool) error {
			row := list.Row{Values: make([]string, len(variables))}
			for c, err := range f.Contacts(ctx, db, merchantID, 0) {
				if err != nil {
					return err
				}
				row.Line, row.Phone, row.Problem = row.Line+1, c.Phone, nil
				for i, variable := range variables {
					row.Values[i] = c.attribute(variable)
				}
				if category == batch.Marketing && c.Consent == nil {
					row.Problem = &list.Problem{Reason: ReasonNoConsent, Detail: "no consent is stored: import the contact with --consent-source"}
				}
				if !yield(row) {
					return nil
				}
			}
			if row.Line == 0 {
				return fault.Invalid.New("no_recipients", "the audience has no contacts")
			}
			return nil
		})
	}
}
