package batch

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/postgres"
)

// WaitApproval is why a batch waits whose text its merchant has yet to see.
const WaitApproval = "approval"

// maxWrittenRows is the most rows that each get a text of their own.
const maxWrittenRows = 100_000

// Writing says how a brief becomes text.
type Writing struct {
	Industry string `json:"industry,omitempty" db:"industry" maxLength:"50" doc:"With a brief: such as retail. It also chooses the preset."`
	Write    string `json:"write,omitempty" db:"write" enum:"once,each" doc:"each writes a text for every recipient, and shows the back end their values. The default is once."`
	Review   string `json:"review,omitempty" db:"review" enum:"always,fallback,never" doc:"When a text waits for your approval. The default, fallback, is when it is a preset."`
	MaxParts int    `json:"max_parts,omitempty" db:"max_parts" minimum:"1" maximum:"10" doc:"With a brief: the most parts that a text may take. The default is 3."`
}

func (w Writing) checkWriting(brief string) error {
	switch {
	case brief == "" && w != Writing{}:
		return fault.Invalid.New("invalid_request", "industry, write, review and max_parts go with a brief")
	case !slices.Contains([]string{"", "once", "each"}, w.Write):
		return fault.Invalid.New("invalid_request", "write must be once or each")
	case !slices.Contains([]string{"", "always", "fallback", "never"}, w.Review):
		return fault.Invalid.New("invalid_request", "review must be always, fallback or never")
	}
	return nil
}

// ForEach reports whether every recipient gets a text of their own.
func (w Writing) ForEach() bool { return w.Write == "each" }

// Copy is a text that was written from a brief.
type Copy struct{ Text, Source string }

func (w Writing) wantsApproval(c Copy) bool {
	return w.Review == "always" || w.Review != "never" && c.Source == "template"
}

// Unwritten reports whether the batch has yet to get its one text.
func (h *Header) Unwritten() bool { return h.Text == "" && !h.ForEach() }

// StoreText stores the batch's one text, unless it has one by now, and calls the turns that will send it.
func (h *Header) StoreText(ctx context.Context, db *sqlx.DB, c Copy) error {
	return h.whileLocked(ctx, db, func(tx *sqlx.Tx, current *Header) error {
		if current.Text != "" {
			return nil
		}
		current.Text, current.Unapproved = c.Text, h.wantsApproval(c)
		_, err := tx.ExecContext(ctx, `UPDATE batches SET text = $2, source = $3, unapproved = $4, waiting_reason = '', waiting_until = NULL WHERE id = $1`,
			h.ID, c.Text, c.Source, current.Unapproved)
		if err != nil {
			return err
		}
		return current.start(ctx, tx, current.slices())
	})
}

// Approve lets go the texts of a locked batch that have been written so far. With a text, the batch sends that in place of its own.
func (h *Header) Approve(ctx context.Context, tx *sqlx.Tx, text string) error {
	switch {
	case h.State == Finished || h.State == Cancelled:
		return h.errEnded()
	case text != "" && !h.Unapproved:
		return fault.Conflict.New("not_pending", "a text can only be replaced while the batch waits for its approval, and has one for all")
	case h.Unwritten() || h.Brief == "":
		return fault.Conflict.New("not_pending", "the batch has no text that waits for approval")
	}
	if text != "" {
		t, err := Fields{Text: text, CouponID: h.CouponID}.template()
		if err != nil {
			return err
		} else if _, err := h.slotsOf(t.variables); err != nil {
			return err
		}
	}
	_, err := tx.ExecContext(ctx, `
		WITH woken AS (UPDATE slices SET stale = true, due_at = least(due_at, now()) WHERE batch_id = $1 AND due_at IS NOT NULL)
		UPDATE batches SET unapproved = false, approved_rounds = approved_rounds + 1, waiting_reason = '', waiting_until = NULL,
			text = coalesce(nullif($2, ''), text), source = CASE WHEN $2 = '' THEN source ELSE 'merchant' END WHERE id = $1`, h.ID, text)
	if err != nil || !h.Unapproved {
		return err
	}
	return h.start(ctx, tx, h.slices())
}

// A recipient's own text follows their values, with its source and the round of approval that it needs.
const ownText, ownSource, ownRound = 0, 1, 2

func (h *Header) ownCopy(r Recipient) []string {
	return r.Values[min(len(h.Variables), len(r.Values)):]
}

// HasText reports whether a recipient's text is known.
func (h *Header) HasText(r Recipient) bool { return h.Text != "" || len(h.ownCopy(r)) > 0 }

// Approved reports whether a recipient's text may go.
func (h *Header) Approved(r Recipient) bool {
	if own := h.ownCopy(r); len(own) > 0 {
		round, _ := strconv.Atoi(own[ownRound])
		return round <= h.ApprovedRounds
	}
	return !h.Unapproved
}

// BriefFor returns the brief with a recipient's values in it.
func (h *Header) BriefFor(r Recipient) (string, error) {
	t, err := parseTemplate(h.Brief, h.Variables, h.CouponID)
	if err != nil {
		return "", err
	}
	var brief strings.Builder
	for i, slot := range t.slots {
		if brief.WriteString(t.literals[i]); slot == couponSlot {
			brief.WriteString(couponPlaceholder)
		} else { // a value is never a variable
			brief.WriteString(strings.NewReplacer("{", "(", "}", ")").Replace(r.Values[slot]))
		}
	}
	return brief.String() + t.literals[len(t.slots)], nil
}

// StoreTexts gives recipients their own texts, by their indexes.
func (h *Held) StoreTexts(ctx context.Context, texts map[int]Copy) error {
	return postgres.InTx(ctx, h.db, func(tx *sqlx.Tx) error {
		current, err := Lock(ctx, tx, Everything, h.batchID)
		if err != nil {
			return err
		}
		stored, err := loadSlice(ctx, tx, h.batchID, h.number, " FOR UPDATE") // an erasure may have changed it
		if err != nil {
			return err
		}
		for index, c := range texts {
			if r, round := &stored.Recipients[index], ""; r.Phone != 0 && !current.HasText(*r) {
				if current.wantsApproval(c) {
					round = strconv.Itoa(current.ApprovedRounds + 1)
				}
				r.Values = slices.Concat(r.Values, []string{c.Text, c.Source, cmp.Or(round, "0")})
			}
		}
		h.Recipients = stored.Recipients
		_, err = tx.ExecContext(ctx, `UPDATE slices SET recipients = $3 WHERE batch_id = $1 AND number = $2`, h.batchID, h.number, packRecipients(stored.Recipients))
		return err
	})
}
