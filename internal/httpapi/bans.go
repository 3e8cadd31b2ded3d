package httpapi

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/ban"
	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/sms"
)

// BanFields are what an operator says about one ban, or about many.
type BanFields struct {
	Kind      ban.Kind   `json:"kind" enum:"phone,ip,merchant"`
	Region    string     `json:"region,omitempty" doc:"Where numbers without a country code are from. The default is CN."`
	Reason    string     `json:"reason,omitempty"`
	ExpiresAt *time.Time `json:"expires_at,omitempty" doc:"Without it the ban is for good"`
}

// BanRequest is one ban.
type BanRequest struct {
	BanFields
	Value string `json:"value" doc:"A phone number; an address or a range; or a merchant's id or name"`
}

// banReader turns values as they are typed into their stored form.
type banReader struct {
	*server
	terms   ban.Terms
	numbers *sms.Parser
}

func (s *server) newBanReader(ctx context.Context, fields BanFields) (banReader, error) {
	r := banReader{server: s, terms: ban.Terms{Kind: fields.Kind, Reason: fields.Reason, Author: caller(ctx).Operator, ExpiresAt: fields.ExpiresAt}}
	var err error
	r.numbers, err = campaign.NumberParser(cmp.Or(fields.Region, "CN"))
	return r, cmp.Or(r.terms.Check(), err)
}

func (r banReader) read(ctx context.Context, typed string) (string, error) {
	switch r.terms.Kind {
	case ban.Phone:
		number, err := parseListed(r.numbers, typed)
		return number.String(), err
	case ban.IP:
		prefix, err := ban.ParseRange(typed)
		if err != nil {
			return "", fault.Invalid.New("invalid_ip", "%v", err)
		}
		return prefix.String(), nil
	default:
		m, err := merchant.Find(ctx, r.DB, typed)
		return m.ID.String(), err
	}
}

func (s *server) createBan(ctx context.Context, input *creation[BanRequest]) (ban.Ban, error) {
	reader, err := s.newBanReader(ctx, input.Body.BanFields)
	if err != nil {
		return ban.Ban{}, err
	}
	value, err := reader.read(ctx, input.Body.Value)
	if err != nil {
		return ban.Ban{}, err
	}
	return create(ctx, s.DB, "bans", input, func(tx *sqlx.Tx) (ban.Ban, error) { return ban.AddOne(ctx, tx, reader.terms, value) })
}

func (s *server) liftBan(ctx context.Context, input *ByID) (ban.Ban, error) {
	id, err := strconv.ParseInt(input.ID, 10, 64)
	if err != nil {
		return ban.Ban{}, fault.Missing("ban")
	}
	return inTx(ctx, s.DB, func(tx *sqlx.Tx) (ban.Ban, error) { return ban.Lift(ctx, tx, id) })
}

type bansInput struct {
	Paging
	Kind   ban.Kind `query:"kind" enum:"phone,ip,merchant"`
	Value  string   `query:"value" doc:"Only the ban of this; it needs kind"`
	Region string   `query:"region"`
}

func (s *server) listBans(ctx context.Context, input *bansInput) (Page[ban.Ban], error) {
	return pageOf(input.Paging, math.MaxInt, strconv.Atoi, func(b ban.Ban) string { return strconv.FormatInt(b.ID, 10) },
		func(before, limit int) ([]ban.Ban, error) {
			value := input.Value
			if value != "" {
				reader, err := s.newBanReader(ctx, BanFields{Kind: input.Kind, Region: input.Region})
				if err != nil {
					return nil, err
				}
				if value, err = reader.read(ctx, value); err != nil {
					return nil, err
				}
			}
			return ban.List(ctx, s.DB, input.Kind, value, int64(before), limit)
		})
}

var bansShape = shape{list: "values", fields: []string{"kind", "region", "reason", "expires_at"}}

// The two forms of an import's body, for the API's description only.
type (
	jsonBans struct {
		BanFields
		Values []string `json:"values" maxItems:"5000000"`
	}
	formBans struct {
		BanFields
		FileFields
	}
)

func (s *server) importBans(ctx context.Context, _ *struct{}) (Import, error) {
	return withUpload(ctx, s, bansShape, func(u *upload) (Import, error) { return s.storeBans(ctx, u) })
}

func (s *server) storeBans(ctx context.Context, u *upload) (Import, error) {
	expiresAt, timeErr := u.time("expires_at")
	reader, err := s.newBanReader(ctx, BanFields{Kind: ban.Kind(u.fields["kind"]), Region: u.fields["region"], Reason: u.fields["reason"], ExpiresAt: expiresAt})
	if err := cmp.Or(timeErr, err); err != nil {
		return Import{}, err
	}
	rows := func() list.Rows {
		if u.isFile && reader.terms.Kind != ban.Phone {
			return list.Lines(u.openList(), u.fields["encoding"])
		}
		return u.reader(reader.numbers)(nil)
	}

	return importInSteps(rows, func(typed string) (string, error) { return reader.read(ctx, typed) }, func(values []string) (int, error) {
		return inTx(ctx, s.DB, func(tx *sqlx.Tx) (int, error) { return ban.Add(ctx, tx, reader.terms, values) })
	})
}
