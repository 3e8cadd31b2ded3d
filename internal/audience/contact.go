// Package audience keeps merchants' contacts, and the saved filters that select among them.
package audience

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"golang.org/x/text/width"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/sms"
)

// What one contact may hold.
const (
	maxTags, maxAttributes      = 100, 100
	maxNameBytes, maxValueBytes = 200, 6400
)

// Details are what a merchant knows of a person.
type Details struct {
	Tags       []string          `json:"tags,omitempty" doc:"In lower case"`
	Attributes map[string]string `json:"attributes,omitempty" doc:"They fill a text's variables"`
	Consent    *Consent          `json:"consent,omitempty" doc:"Without it, marketing to an audience skips the contact"`
}

// Consent is where and when a person agreed to marketing.
type Consent struct {
	Source string     `json:"source" minLength:"1"`
	At     *time.Time `json:"at,omitempty" doc:"The default is when that source was first stored"`
}

// Contact is one person.
type Contact struct {
	Phone string `json:"phone"`
	Details
	UpdatedAt time.Time `json:"updated_at"`

	number sms.Number
}

// tagOf makes two spellings of a tag equal.
func tagOf(typed string) string { return strings.ToLower(strings.TrimSpace(width.Fold.String(typed))) }

// attributeOf is how a name is stored. Those that [list.Fold] makes equal are one to a text and a filter.
func attributeOf(typed string) string {
	return strings.Join(strings.FieldsFunc(tagOf(typed), func(r rune) bool { return unicode.IsSpace(r) || r == '_' || r == '-' }), "_")
}

// tidy brings details into their stored form, or says what is wrong with them.
func (d Details) tidy() (Details, error) {
	tidied := Details{Tags: tagsOf(d.Tags), Attributes: make(map[string]string, len(d.Attributes)), Consent: d.Consent}
	names := slices.Clone(tidied.Tags)
	for name, value := range d.Attributes {
		if len(value) > maxValueBytes || strings.ContainsRune(value, 0) {
			return d, fault.Invalid.New("invalid_contact", "%.50q is over %d bytes, or holds a NUL", name, maxValueBytes)
		}
		if name = attributeOf(name); strings.TrimSpace(value) != "" {
			tidied.Attributes[name], names = value, append(names, name)
		}
	}
	if d.Consent != nil {
		names = append(names, d.Consent.Source)
	}
	switch {
	case len(tidied.Tags) > maxTags || len(tidied.Attributes) > maxAttributes:
		return d, fault.Invalid.New("invalid_contact", "a contact has at most %d tags and %d attributes", maxTags, maxAttributes)
	case slices.ContainsFunc(names, func(name string) bool { return name == "" || len(name) > maxNameBytes || strings.ContainsRune(name, 0) }):
		return d, fault.Invalid.New("invalid_contact", "a tag, an attribute's name or a consent's source has 1 to %d bytes, and no NUL", maxNameBytes)
	case d.Consent != nil && d.Consent.At != nil && (time.Until(*d.Consent.At) > 24*time.Hour || d.Consent.At.Year() < 1970):
		return d, fault.Invalid.New("invalid_contact", "the consent's time is in the future, or before 1970")
	}
	return tidied, nil
}

func tagsOf(typed []string) []string {
	tags := make([]string, 0, len(typed))
	for _, tag := range typed {
		if tag = tagOf(tag); tag != "" {
			tags = append(tags, tag)
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

// attribute returns a value by any spelling of its name, and the number for a name such as phone.
func (c *Contact) attribute(name string) string {
	if value, found := c.Attributes[name]; found {
		return value
	}
	folded := list.Fold(name)
	for stored, value := range c.Attributes {
		if list.Fold(stored) == folded {
			return value
		}
	}
	if folded == "phone" {
		return c.Phone
	}
	return ""
}

const contactColumns = `phone, tags, attributes, consent_source, consent_at, updated_at`

func selectContacts(ctx context.Context, db sqlx.QueryerContext, query string, args ...any) (contacts []Contact, err error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var c Contact
		var attributes []byte
		var consent Consent
		if err := rows.Scan(&c.number, pq.Array(&c.Tags), &attributes, &consent.Source, &consent.At, &c.UpdatedAt); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(attributes, &c.Attributes); err != nil {
			return nil, err
		}
		if c.Phone = c.number.String(); consent.At != nil {
			c.Consent = &consent
		}
		contacts = append(contacts, c)
	}
	return contacts, rows.Err()
}

func oneContact(contacts []Contact, err error) (Contact, error) {
	if err != nil {
		return Contact{}, err
	} else if len(contacts) == 0 {
		return Contact{}, fault.Missing("contact")
	}
	return contacts[0], nil
}

// GetContact returns a contact.
func GetContact(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, phone sms.Number) (Contact, error) {
	return oneContact(selectContacts(ctx, db, `SELECT `+contactColumns+` FROM contacts WHERE merchant_id = $1 AND phone = $2`, merchantID, phone))
}

// DeleteContact removes a contact, and returns it.
func DeleteContact(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, phone sms.Number) (Contact, error) {
	return oneContact(selectContacts(ctx, db, `DELETE FROM contacts WHERE merchant_id = $1 AND phone = $2 RETURNING `+contactColumns, merchantID, phone))
}

// PutContact makes a contact exactly these details.
func PutContact(ctx context.Context, tx *sqlx.Tx, merchantID uuid.UUID, phone sms.Number, details Details) (Contact, error) {
	details, err := details.tidy()
	if err != nil {
		return Contact{}, err
	}
	old, err := DeleteContact(ctx, tx, merchantID, phone)
	if err != nil && !fault.IsMissing(err) {
		return Contact{}, err
	}
	if c := details.Consent; c != nil && c.At == nil && old.Consent != nil && old.Consent.Source == c.Source {
		details.Consent = old.Consent
	}
	if _, err := merge(ctx, tx, merchantID, map[sms.Number]Details{phone: details}); err != nil {
		return Contact{}, err
	}
	return GetContact(ctx, tx, merchantID, phone)
}

// Erase removes a person's contacts in a scope, and returns how many.
func Erase(ctx context.Context, db sqlx.QueryerContext, scope batch.Scope, phone sms.Number) (count int, err error) {
	err = sqlx.GetContext(ctx, db, &count, `
		WITH erased AS (
			DELETE FROM contacts WHERE phone = $3 AND merchant_id = ANY(ARRAY(SELECT id FROM merchants WHERE $1 OR id = $2)) RETURNING 1)
		SELECT count(*) FROM erased`, scope.All, scope.MerchantID, phone)
	return count, err
}

// CountUpTo counts a merchant's contacts, but no further than most.
func CountUpTo(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, most int) (count int, err error) {
	err = sqlx.GetContext(ctx, db, &count, `SELECT count(*) FROM (SELECT FROM contacts WHERE merchant_id = $1 LIMIT $2) first`, merchantID, most)
	return count, err
}
