package campaign

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/optout"
	"github.com/volley/volley/sms"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/list"
)

// Sheet says how a CSV is written.
type Sheet struct {
	Separator rune
	// Zone is that of its times, which have none in a spreadsheet.
	Zone *time.Location
}

// sheetWriter writes rows that start with a number and its values, so that they can be sent again as they are.
type sheetWriter struct {
	*list.Writer
	variables int
	cells     []string
}

// start writes the header.
func (s Sheet) start(to io.Writer, h *batch.Header, columns ...string) (*sheetWriter, error) {
	variables := h.Variables
	if h.Category == batch.Verification {
		variables = nil
	}
	header := append([]string{"phone"}, variables...)
	if slices.ContainsFunc(variables, func(variable string) bool { return list.Fold(variable) == "phone" }) {
		header[0] = "msisdn"
	}
	for _, column := range columns {
		header = append(header, list.OutcomeHeader(column, variables))
	}
	writer, err := list.NewWriter(to, s.Separator)
	if err != nil {
		return nil, err
	}
	return &sheetWriter{Writer: writer, variables: len(variables)}, writer.Write(header)
}

func (w *sheetWriter) row(phone string, values []string, rest ...string) error {
	w.cells = append(w.cells[:0], phone)
	for i := range w.variables {
		if w.cells = append(w.cells, ""); i < len(values) {
			w.cells[i+1] = values[i]
		}
	}
	w.cells = append(w.cells, rest...)
	return w.Write(w.cells)
}

// Export writes a batch's messages, or with a state only those in it.
func (s Sheet) Export(ctx context.Context, db sqlx.QueryerContext, to io.Writer, h *batch.Header, state batch.State) error {
	w, err := s.start(to, h, list.Outcomes...)
	if err != nil {
		return err
	}
	var last time.Time
	var updatedAt string
	for m, err := range h.Messages(ctx, db, 0, state) {
		if err != nil {
			return err
		}
		if !m.UpdatedAt.Equal(last) {
			last, updatedAt = m.UpdatedAt, m.UpdatedAt.In(s.Zone).Format(time.DateTime)
		}
		err := w.row(m.Phone, m.Values, strconv.Itoa(m.Line), string(m.State), m.Reason, m.Detail, m.Text,
			strconv.Itoa(m.Parts), strconv.Itoa(m.Attempts), m.Channel, strings.Join(m.CarrierIDs, " "), updatedAt, m.ID)
		if err != nil {
			return err
		}
	}
	return w.Flush()
}

// ExportSkipped writes the rows that a request would leave out.
func (s Sheet) ExportSkipped(ctx context.Context, p Previewer, to io.Writer, request batch.Request) error {
	r, err := p.rehearse(ctx, request)
	if err != nil {
		return err
	}
	w, err := s.start(to, r.header, "line", "reason", "detail")
	if err != nil {
		return err
	}
	err = r.run(ctx, func(row rehearsed) error {
		if row.Skip == nil {
			return nil
		}
		return w.row(row.Number(), row.Values, strconv.Itoa(row.Line), row.Skip.Reason, row.Skip.Detail)
	})
	if err != nil {
		return err
	}
	return w.Flush()
}

// ExportOptOuts writes a merchant's opt-outs, in a form that an import takes.
func (s Sheet) ExportOptOuts(ctx context.Context, db sqlx.QueryerContext, to io.Writer, merchantID uuid.UUID) error {
	w, err := s.start(to, &batch.Header{}, "source", "since")
	const step = 10_000
	for after := sms.Number(0); err == nil; {
		var page []optout.OptOut
		page, err = optout.List(ctx, db, merchantID, after, step)
		for i := 0; i < len(page) && err == nil; i++ {
			err = w.row(page[i].Phone, nil, string(page[i].Source), page[i].CreatedAt.In(s.Zone).Format(time.DateTime))
		}
		if len(page) < step {
			return cmp.Or(err, w.Flush())
		}
		after = sms.ParseFromCarrier(page[step-1].Phone, "")
	}
	return err
}
