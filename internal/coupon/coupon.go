// Package coupon keeps coupons and their codes. Constraints hold the stock and each
// phone's limit, so no lock that is lost and no stale reading can break either.
package coupon

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
)

// Coupon is an offer with a stock of codes.
type Coupon struct {
	ID           uuid.UUID  `json:"id" db:"id"`
	Name         string     `json:"name" db:"name"`
	Stock        int        `json:"stock" db:"stock"`
	Remaining    int        `json:"remaining" db:"remaining"`
	Redeemed     int        `json:"redeemed" db:"redeemed"`
	PerUserLimit int        `json:"per_user_limit" db:"per_user_limit"`
	StartsAt     *time.Time `json:"starts_at" db:"starts_at"`
	EndsAt       *time.Time `json:"ends_at" db:"ends_at"`
	CreatedAt    time.Time  `json:"created_at" db:"created_at"`
	// ReadAt is by the database's clock, so that all nodes agree on the validity.
	ReadAt time.Time `json:"-" db:"read_at"`
}

const columns = `id, name, stock, stock - issued AS remaining, redeemed, per_user_limit, starts_at, ends_at, created_at, clock_timestamp() AS read_at`

// The refusals, as an end user may read them. Their codes are also the reasons for which a batch skips a row.
var (
	ErrSoldOut        = &fault.Error{Kind: fault.Conflict, Code: "sold_out", Message: "Sorry, all of these coupons have been taken."}
	ErrAlreadyClaimed = &fault.Error{Kind: fault.Conflict, Code: "already_claimed", Message: "This number already has as many of these coupons as one may have."}
	ErrNotStarted     = &fault.Error{Kind: fault.Conflict, Code: "coupon_not_started", Message: "This coupon is not valid yet."}
	ErrEnded          = &fault.Error{Kind: fault.Conflict, Code: "coupon_ended", Message: "This coupon is no longer valid."}
)

// EndedBy reports whether the coupon is over at a time.
func (c Coupon) EndedBy(moment time.Time) bool { return c.EndsAt != nil && !moment.Before(*c.EndsAt) }

func (c Coupon) checkValid() error {
	if c.StartsAt != nil && c.ReadAt.Before(*c.StartsAt) {
		return ErrNotStarted
	} else if c.EndedBy(c.ReadAt) {
		return ErrEnded
	}
	return nil
}

// Changes holds what to set. A new coupon needs a name and a stock.
type Changes struct {
	Name         *string    `json:"name,omitempty" maxLength:"200"`
	Stock        *int       `json:"stock,omitempty" minimum:"0" maximum:"1000000000" doc:"All its codes, those that are out included"`
	PerUserLimit *int       `json:"per_user_limit,omitempty" minimum:"1" maximum:"1000" doc:"The most codes for one number. The default is 1."`
	StartsAt     *time.Time `json:"starts_at,omitempty" doc:"Before it, no code is claimed or redeemed"`
	EndsAt       *time.Time `json:"ends_at,omitempty" doc:"From then on, none is claimed, sent or redeemed"`
}

// Create adds a coupon.
func Create(ctx context.Context, tx *sqlx.Tx, merchantID uuid.UUID, changes Changes) (Coupon, error) {
	if changes.Stock == nil {
		return Coupon{}, fault.Invalid.New("invalid_coupon", "a coupon needs a stock")
	} else if changes.EndsAt != nil && time.Until(*changes.EndsAt) <= 0 {
		return Coupon{}, fault.Invalid.New("invalid_time", "ends_at must be in the future")
	}
	return Coupon{ID: uuid.Must(uuid.NewV7()), PerUserLimit: 1}.save(ctx, tx, merchantID, changes)
}

// Update changes a coupon. Codes that are out stay good.
func Update(ctx context.Context, tx *sqlx.Tx, merchantID, id uuid.UUID, changes Changes) (Coupon, error) {
	c, err := lock(ctx, tx, merchantID, id)
	if err != nil {
		return c, err
	}
	return c.save(ctx, tx, merchantID, changes)
}

func (c Coupon) save(ctx context.Context, tx *sqlx.Tx, merchantID uuid.UUID, changes Changes) (saved Coupon, err error) {
	name, stock, issued := strings.TrimSpace(*cmp.Or(changes.Name, &c.Name)), *cmp.Or(changes.Stock, &c.Stock), c.Stock-c.Remaining
	starts, ends := cmp.Or(changes.StartsAt, c.StartsAt), cmp.Or(changes.EndsAt, c.EndsAt)
	switch {
	case name == "":
		return c, fault.Invalid.New("invalid_coupon", "a coupon needs a name")
	case stock < issued:
		return c, fault.Invalid.New("invalid_coupon", "the stock cannot be below the %d codes that are out", issued)
	case starts != nil && ends != nil && !starts.Before(*ends):
		return c, fault.Invalid.New("invalid_time", "starts_at must be before ends_at")
	}
	err = tx.GetContext(ctx, &saved, `
		INSERT INTO coupons (id, merchant_id, name, stock, per_user_limit, starts_at, ends_at) VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (id) DO UPDATE SET name = $3, stock = $4, per_user_limit = $5, starts_at = $6, ends_at = $7
		RETURNING `+columns, c.ID, merchantID, name, stock, cmp.Or(changes.PerUserLimit, &c.PerUserLimit), starts, ends)
	return saved, err
}

// Get returns one of a merchant's coupons.
func Get(ctx context.Context, db sqlx.QueryerContext, merchantID, id uuid.UUID) (Coupon, error) {
	return get(ctx, db, merchantID, id, "")
}

func lock(ctx context.Context, tx *sqlx.Tx, merchantID, id uuid.UUID) (Coupon, error) {
	return get(ctx, tx, merchantID, id, " FOR NO KEY UPDATE")
}

func get(ctx context.Context, db sqlx.QueryerContext, merchantID, id uuid.UUID, locking string) (c Coupon, err error) {
	err = sqlx.GetContext(ctx, db, &c, `SELECT `+columns+` FROM coupons WHERE merchant_id = $1 AND id = $2`+locking, merchantID, id)
	if errors.Is(err, sql.ErrNoRows) {
		err = fault.Missing("coupon")
	}
	return c, err
}

// List returns up to limit coupons that came before one, newest first.
func List(ctx context.Context, db sqlx.QueryerContext, merchantID, before uuid.UUID, limit int) (coupons []Coupon, err error) {
	err = sqlx.SelectContext(ctx, db, &coupons,
		`SELECT `+columns+` FROM coupons WHERE merchant_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3`, merchantID, before, limit)
	return coupons, err
}
