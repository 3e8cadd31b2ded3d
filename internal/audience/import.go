package audience

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/sms"
)

// importStep is how many contacts one statement takes, unless they pass importStepBytes first.
const importStep, importStepBytes = 5000, 4 << 20

// Import is a list of contacts, and what is said of all of them.
type Import struct {
	MerchantID uuid.UUID
	Rows       list.Rows
	Numbers    *sms.Parser
	Dates      list.Dates
	// Tags are added to each row's, and the consent is for rows that state none.
	Tags                     string
	ConsentSource, ConsentAt string
}

// Imported is what an import did.
type Imported struct {
	list.Tally
	Added   int `json:"added"`
	Updated int `json:"updated" doc:"Rows for a number that was a contact already, or stood in an earlier row"`
}

// Store adds the contacts. For a known number it adds the tags, and replaces the attributes that the row states.
func (im Import) Store(ctx context.Context, tx *sqlx.Tx) (result Imported, err error) {
	// Two at once could each wait for the other's rows.
	var alone bool
	if err := tx.GetContext(ctx, &alone, `SELECT pg_try_advisory_xact_lock(hashtextextended('contacts ' || $1::text, 0))`, im.MerchantID); err != nil {
		return result, err
	} else if !alone {
		return result, fault.Conflict.New("import_running", "another import of your contacts is under way: try again when it has ended")
	}
	if _, err := im.Dates.Parse(im.ConsentAt); im.ConsentAt != "" && err != nil {
		return result, fault.Invalid.New("invalid_time", "consent_at: %v", err)
	}

	step, bytes := map[sms.Number]Details{}, 0
	flush := func() error {
		added, err := merge(ctx, tx, im.MerchantID, step)
		result.Added, bytes = result.Added+added, 0
		clear(step)
		return err
	}
	columns := map[string]column{}
	err = result.Read(im.Rows, func(row list.Row) error {
		phone, err := im.Numbers.Parse(row.Phone)
		if err != nil {
			return fault.Invalid.New("invalid_number", "%v", err)
		}
		details, err := im.detailsOf(row, columns)
		if err != nil {
			return err
		}
		if earlier, repeated := step[phone]; repeated {
			maps.Copy(earlier.Attributes, details.Attributes)
			details = Details{Tags: tagsOf(append(earlier.Tags, details.Tags...)), Attributes: earlier.Attributes, Consent: cmp.Or(details.Consent, earlier.Consent)}
		}
		for _, value := range row.Values {
			bytes += len(value)
		}
		if step[phone] = details; len(step) == importStep || bytes > importStepBytes {
			return flush()
		}
		return nil
	})
	if err == nil {
		err = flush()
	}
	result.Updated = result.Total - result.Skipped - result.Added
	return result, err
}

// column is what a header stands for.
type column int

const (
	attributeColumn column = iota
	tagsColumn
	sourceColumn
	timeColumn
)

// The headers with a meaning of their own, in the form that [list.Fold] gives.
var knownColumns = map[string]column{
	"tags": tagsColumn, "tag": tagsColumn, "标签": tagsColumn,
	"consentsource": sourceColumn, "optinsource": sourceColumn, "同意来源": sourceColumn, "授权来源": sourceColumn,
	"consentat": timeColumn, "consentdate": timeColumn, "consenttime": timeColumn, "optindate": timeColumn, "同意时间": timeColumn, "授权时间": timeColumn,
}

var denials = []string{"no", "n", "false", "0", "none", "n/a", "-", "否", "无", "不同意"}

func splitTags(cell string) []string {
	return strings.FieldsFunc(cell, func(r rune) bool { return strings.ContainsRune(",;|，；、", r) })
}

// detailsOf remembers in columns what each header has turned out to be.
func (im Import) detailsOf(row list.Row, columns map[string]column) (Details, error) {
	details := Details{Tags: splitTags(im.Tags), Attributes: make(map[string]string, len(row.Names))}
	source, at := im.ConsentSource, im.ConsentAt
	for i, name := range row.Names {
		meaning, known := columns[name]
		if !known {
			if meaning = knownColumns[list.Fold(name)]; len(columns) < 1000 {
				columns[name] = meaning
			}
		}
		switch value := row.Values[i]; meaning {
		case tagsColumn:
			details.Tags = append(details.Tags, splitTags(value)...)
		case sourceColumn:
			source = cmp.Or(value, source)
		case timeColumn:
			at = cmp.Or(value, at)
		default:
			details.Attributes[name] = value
		}
	}
	if slices.Contains(denials, tagOf(source)) {
		return details, fault.Invalid.New(ReasonNoConsent, "consent_source says %q: leave it empty for a contact without consent, or add an opt-out", source)
	} else if source != "" {
		details.Consent = &Consent{Source: source}
	}
	if at != "" {
		moment, err := im.Dates.Parse(at)
		switch {
		case errors.Is(err, list.ErrDateOrder):
			return details, list.Fatal(fault.Invalid.New("ambiguous_date", "line %d: %v", row.Line, err))
		case err != nil:
			return details, fault.Invalid.New("invalid_time", "%v", err)
		case source == "":
			return details, fault.Invalid.New("invalid_contact", "the consent has a time and no source: add the column consent_source, or --consent-source")
		}
		details.Consent.At = &moment
	}
	return details.tidy()
}

// merge returns how many of the contacts are new.
func merge(ctx context.Context, tx *sqlx.Tx, merchantID uuid.UUID, contacts map[sms.Number]Details) (added int, err error) {
	type row struct {
		Phone      sms.Number        `json:"phone"`
		Tags       []string          `json:"tags"`
		Attributes map[string]string `json:"attributes"`
		*Consent
	}
	rows := make([]row, 0, len(contacts))
	for _, phone := range slices.Sorted(maps.Keys(contacts)) {
		rows = append(rows, row{phone, contacts[phone].Tags, contacts[phone].Attributes, contacts[phone].Consent})
	}
	data, err := json.Marshal(rows)
	if err != nil {
		return 0, err
	}
	// A stored consent is evidence, and gives way only to one that states its time. The others get this transaction's.
	const replacesConsent = `c.consent_at IS NULL OR excluded.consent_at <> now()`
	err = tx.GetContext(ctx, &added, `
		WITH merged AS (
			INSERT INTO contacts AS c (merchant_id, phone, tags, attributes, consent_source, consent_at)
			SELECT $1, phone, tags, attributes, coalesce(source, ''), CASE WHEN source IS NOT NULL THEN coalesce(at, now()) END
			FROM jsonb_to_recordset($2::jsonb) AS r (phone bigint, tags text[], attributes jsonb, source text, at timestamptz)
			ON CONFLICT (merchant_id, phone) DO UPDATE SET
				tags = ARRAY(SELECT DISTINCT unnest(c.tags || excluded.tags) ORDER BY 1), attributes = c.attributes || excluded.attributes,
				consent_source = CASE WHEN `+replacesConsent+` THEN excluded.consent_source ELSE c.consent_source END,
				consent_at = CASE WHEN `+replacesConsent+` THEN excluded.consent_at ELSE c.consent_at END,
				updated_at = now()
			RETURNING xmax = 0 AS inserted)
		SELECT count(*) FILTER (WHERE inserted) FROM merged`, merchantID, string(data))
	return added, err
}
