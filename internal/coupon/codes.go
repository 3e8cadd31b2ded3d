package coupon

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/couponcode"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/sms"
)

// Code is one code that is out. It names no phone, since answers are stored.
type Code struct {
	Code       string     `json:"code"`
	CouponID   uuid.UUID  `json:"coupon_id" db:"coupon_id"`
	BatchID    *uuid.UUID `json:"batch_id,omitempty" db:"batch_id" doc:"The batch that sent it, if it was not claimed"`
	CreatedAt  time.Time  `json:"created_at" db:"created_at"`
	RedeemedAt *time.Time `json:"redeemed_at" db:"redeemed_at"`
}

type codeRow struct {
	Number couponcode.Code `db:"number"`
	Code
}

const selectCodes = `SELECT code AS number, coupon_id, batch_id, created_at, redeemed_at FROM coupon_codes
	WHERE (SELECT merchant_id FROM coupons WHERE id = coupon_id) = $1 AND `

func (row codeRow) view() Code {
	row.Code.Code = row.Number.String()
	return row.Code
}

// GetCode returns one of a merchant's codes, as somebody has typed it.
func GetCode(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, typed string) (Code, error) {
	var row codeRow
	err := sqlx.GetContext(ctx, db, &row, selectCodes+`code = $2`, merchantID, couponcode.Parse(typed))
	if errors.Is(err, sql.ErrNoRows) {
		err = fault.Missing("code")
	}
	return row.view(), err
}

// CodesOf returns a phone's codes of one coupon.
func CodesOf(ctx context.Context, db sqlx.QueryerContext, merchantID, id uuid.UUID, phone sms.Number) ([]Code, error) {
	var rows []codeRow
	err := sqlx.SelectContext(ctx, db, &rows, selectCodes+`phone = $2 AND coupon_id = $3 ORDER BY nth`, merchantID, phone, id)
	codes := make([]Code, len(rows))
	for i, row := range rows {
		codes[i] = row.view()
	}
	return codes, err
}

// Redeem uses a code up.
func Redeem(ctx context.Context, tx *sqlx.Tx, merchantID uuid.UUID, typed string) (Code, error) {
	code, err := GetCode(ctx, tx, merchantID, typed)
	if err != nil {
		return code, err
	}
	c, err := lock(ctx, tx, merchantID, code.CouponID)
	if err != nil {
		return code, err
	}
	// Again, since it may have been redeemed or returned while we waited for the lock.
	if code, err = GetCode(ctx, tx, merchantID, typed); err != nil {
		return code, err
	} else if code.RedeemedAt != nil {
		return code, fault.Conflict.New("already_redeemed", "this code was redeemed at %s", code.RedeemedAt.Format(time.RFC3339))
	}
	if err := c.checkValid(); err != nil {
		return code, err
	}
	err = tx.GetContext(ctx, &code.RedeemedAt, `
		WITH counted AS (UPDATE coupons SET redeemed = redeemed + 1 WHERE id = $2)
		UPDATE coupon_codes SET redeemed_at = now() WHERE code = $1 RETURNING redeemed_at`, couponcode.Parse(typed), c.ID)
	return code, err
}

// Erase takes a person's number off their codes in a scope. The codes stay good.
func Erase(ctx context.Context, db sqlx.ExecerContext, scope batch.Scope, phone sms.Number) error {
	_, err := db.ExecContext(ctx, `
		UPDATE coupon_codes SET phone = NULL WHERE phone = $3 AND ($1 OR (SELECT merchant_id FROM coupons WHERE id = coupon_id) = $2)`,
		scope.All, scope.MerchantID, phone)
	return err
}
