package httpapi

import (
	"cmp"
	"context"
	"unicode/utf8"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/sms"
)

// Calls that help while a batch is being put together.

// Draft is a text that has yet to be sent.
type Draft struct {
	Text     string         `json:"text" maxLength:"4000"`
	Category batch.Category `json:"category" enum:"verification,notification,marketing"`
	Region   string         `json:"region,omitempty" doc:"Where it goes. The default is the merchant's."`
}

// Measurement is a text's size, with the signature and the notice. A variable counts as its placeholder does.
type Measurement struct {
	Text       string `json:"text"`
	Characters int    `json:"characters"`
	Encoding   string `json:"encoding" enum:"gsm7,ucs2"`
	Parts      int    `json:"parts"`
}

func (s *server) measure(ctx context.Context, input *struct{ Body Draft }) (Measurement, error) {
	m, err := s.Directory.Merchant(ctx, caller(ctx).ID())
	to := sms.StandIn(cmp.Or(input.Body.Region, m.Region))
	text := batch.NewDressing(m.Name, m.Signature, m.Notice).Wrap(input.Body.Category, to, input.Body.Text)
	return Measurement{text, utf8.RuneCountInString(text), sms.EncodingOf(to, text).String(), sms.CountParts(to, text)}, err
}

var columnsShape = shape{list: "recipients", fields: []string{"region"}}

func (s *server) findColumns(ctx context.Context, _ *struct{}) (list.Columns, error) {
	return withUpload(ctx, s, columnsShape, func(u *upload) (list.Columns, error) {
		sender, err := s.sender(ctx)
		if err != nil {
			return list.Columns{}, err
		}
		numbers, err := sender.Parser(u.fields["region"])
		if err != nil {
			return list.Columns{}, err
		}
		return u.file(numbers).Columns()
	})
}
