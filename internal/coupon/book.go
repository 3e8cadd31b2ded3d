package coupon

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/couponcode"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/sms"
)

// Book decides who gets a code, on one reading of a coupon and of some phones' codes. It stores nothing.
type Book struct {
	Coupon
	held map[sms.Number][]Grant
}

// Grant is a phone's code.
type Grant struct {
	Code  couponcode.Code `db:"code"`
	Phone sms.Number      `db:"phone"`
	Nth   int             `db:"nth"`
}

// AddTo adds a new code to those that are to be issued.
func (g Grant) AddTo(grants *batch.Grants) {
	grants.Codes, grants.Phones, grants.Nths = append(grants.Codes, int64(g.Code)), append(grants.Phones, int64(g.Phone)), append(grants.Nths, int64(g.Nth))
}

// Open reads a merchant's coupon, and the codes that some phones have of it.
func Open(ctx context.Context, db sqlx.QueryerContext, merchantID, id uuid.UUID, phones []sms.Number) (*Book, error) {
	var rows []struct {
		Coupon
		Grant
	}
	err := sqlx.SelectContext(ctx, db, &rows, `
		SELECT `+columns+`, held.* FROM coupons, (
			SELECT code, phone, nth FROM coupon_codes WHERE phone = ANY($3::bigint[]) AND coupon_id = $2
			UNION ALL SELECT 0, 0, 0) held -- so that there is always a row
		WHERE merchant_id = $1 AND id = $2`, merchantID, id, postgres.Int64s(phones))
	if err != nil {
		return nil, err
	} else if len(rows) == 0 {
		return nil, fault.Missing("coupon")
	}
	b := &Book{Coupon: rows[0].Coupon, held: make(map[sms.Number][]Grant, len(phones))}
	for _, row := range rows {
		b.held[row.Phone] = append(b.held[row.Phone], row.Grant)
	}
	return b, nil
}

// Room returns how many more codes a phone may have.
func (b *Book) Room(phone sms.Number) int { return b.PerUserLimit - len(b.held[phone]) }

// Take gives a phone a new code.
func (b *Book) Take(phone sms.Number) (Grant, *fault.Error) {
	switch {
	case b.EndedBy(b.ReadAt):
		return Grant{}, ErrEnded
	case b.Room(phone) <= 0:
		return Grant{}, ErrAlreadyClaimed
	case b.Remaining <= 0:
		return Grant{}, ErrSoldOut
	}
	g := Grant{Code: couponcode.New(), Phone: phone, Nth: 1}
	for slices.ContainsFunc(b.held[phone], func(other Grant) bool { return other.Nth == g.Nth }) { // a returned code leaves a gap
		g.Nth++
	}
	b.held[phone], b.Remaining = append(b.held[phone], g), b.Remaining-1
	return g, nil
}
