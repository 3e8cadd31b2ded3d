package httpapi

import (
	"context"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/couponcode"
	"github.com/volley/volley/internal/idempotency"
)

func (s *server) createCoupon(ctx context.Context, input *creation[coupon.Changes]) (coupon.Coupon, error) {
	return create(ctx, s.DB, "coupons", input, func(tx *sqlx.Tx) (coupon.Coupon, error) { return coupon.Create(ctx, tx, caller(ctx).ID(), input.Body) })
}

func (s *server) updateCoupon(ctx context.Context, input *update[coupon.Changes]) (coupon.Coupon, error) {
	return changeOwn(s, "coupon", func(ctx context.Context, tx *sqlx.Tx, merchantID, id uuid.UUID) (coupon.Coupon, error) {
		return coupon.Update(ctx, tx, merchantID, id, input.Body)
	})(ctx, &input.ByID)
}

type codesInput struct {
	ByID
	Phone string `query:"phone" required:"true" minLength:"1"`
}

func (s *server) listCodes(ctx context.Context, input *codesInput) (page Page[coupon.Code], err error) {
	c, err := readOwn(s, "coupon", coupon.Get)(ctx, &input.ByID)
	if err != nil {
		return page, err
	}
	phone, err := s.parsePhone(ctx, input.Phone)
	if err == nil {
		page.Items, err = coupon.CodesOf(ctx, s.DB, caller(ctx).ID(), c.ID, phone)
	}
	return page, err
}

// ByCode is a request about one code.
type ByCode struct {
	Code string `path:"code" doc:"In any letter case, with or without spaces and dashes"`
}

func (s *server) getCode(ctx context.Context, input *ByCode) (coupon.Code, error) {
	return coupon.GetCode(ctx, s.DB, caller(ctx).ID(), input.Code)
}

type redeemInput struct {
	ByCode
	Idempotent
}

func (s *server) redeemCode(ctx context.Context, input *redeemInput) (coupon.Code, error) {
	once := input.request(ctx, "redeem", couponcode.Parse(input.Code).Append(nil))
	return idempotency.Do(ctx, s.DB, once, func(tx *sqlx.Tx) (coupon.Code, error) { return coupon.Redeem(ctx, tx, caller(ctx).ID(), input.Code) })
}
