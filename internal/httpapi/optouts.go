package httpapi

import (
	"context"
	"io"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/internal/optout"
	"github.com/volley/volley/sms"
)

func (s *server) listOptOuts(ctx context.Context, paging *Paging) (Page[optout.OptOut], error) {
	return phonePage(*paging, func(o optout.OptOut) string { return o.Phone }, func(after sms.Number, limit int) ([]optout.OptOut, error) {
		return optout.List(ctx, s.DB, caller(ctx).ID(), after, limit)
	})
}

func (s *server) enterOptOuts(ctx context.Context, phones []sms.Number) (added int, err error) {
	return inTx(ctx, s.DB, func(tx *sqlx.Tx) (int, error) { return optout.Enter(ctx, tx, caller(ctx).ID(), phones...) })
}

func (s *server) putOptOut(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, phone sms.Number) (optout.OptOut, error) {
	if _, err := s.enterOptOuts(ctx, []sms.Number{phone}); err != nil {
		return optout.OptOut{}, err
	}
	return optout.Get(ctx, db, merchantID, phone)
}

var optOutsShape = shape{list: "phones", fields: []string{"region"}}

// The two forms of an import's body, for the API's description only.
type (
	jsonOptOuts struct {
		Region string   `json:"region,omitempty"`
		Phones []string `json:"phones" maxItems:"5000000"`
	}
	formOptOuts struct {
		Region string `json:"region,omitempty"`
		FileFields
	}
)

func (s *server) importOptOuts(ctx context.Context, _ *struct{}) (Import, error) {
	return withUpload(ctx, s, optOutsShape, func(u *upload) (Import, error) {
		sender, err := s.sender(ctx)
		if err != nil {
			return Import{}, err
		}
		numbers, err := sender.Parser(u.fields["region"])
		if err != nil {
			return Import{}, err
		}
		return importInSteps(func() list.Rows { return u.reader(numbers)(nil) },
			func(typed string) (sms.Number, error) { return parseListed(numbers, typed) },
			func(phones []sms.Number) (int, error) { return s.enterOptOuts(ctx, phones) })
	})
}

func parseListed(numbers *sms.Parser, typed string) (sms.Number, error) {
	number, err := numbers.Parse(typed)
	if err != nil {
		return 0, fault.Invalid.New(batch.ReasonInvalidNumber, "%v", err)
	}
	return number, nil
}

func (s *server) exportOptOuts(ctx context.Context, format *CSVFormat) (download, error) {
	sender, err := s.sender(ctx)
	return s.csvDownload("opt-outs", func(to io.Writer) error {
		return format.sheet(sender.Zone()).ExportOptOuts(ctx, s.DB, to, sender.ID)
	}), err
}
