// Package access keeps operators and API keys. Only a key's hash is stored.
package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/live"
)

// Holder is whom a key belongs to. Exactly one of the two is set.
type Holder struct {
	MerchantID *uuid.UUID `json:"merchant_id,omitempty" db:"merchant_id"`
	OperatorID *uuid.UUID `json:"operator_id,omitempty" db:"operator_id"`
}

// ID returns the merchant's or the operator's id.
func (h Holder) ID() uuid.UUID {
	if h.MerchantID != nil {
		return *h.MerchantID
	}
	return *h.OperatorID
}

// Key describes an API key, without its secret.
type Key struct {
	ID uuid.UUID `json:"id" db:"id"`
	Holder
	HolderName string     `json:"holder" db:"holder"`
	Hint       string     `json:"hint" db:"hint" doc:"The start of the secret"`
	CreatedAt  time.Time  `json:"created_at" db:"created_at"`
	RevokedAt  *time.Time `json:"revoked_at" db:"revoked_at"`
}

// NewKey is a key at the one moment when its secret is known.
type NewKey struct {
	Key
	Secret string `json:"key,omitempty" doc:"Shown once: a repeat under the same Idempotency-Key leaves it out"`
}

const selectKeys = `
	SELECT k.id, merchant_id, operator_id, coalesce(m.name, o.name) AS holder, hint, k.created_at, revoked_at
	FROM api_keys k LEFT JOIN merchants m ON m.id = merchant_id LEFT JOIN operators o ON o.id = operator_id `

// Hash is all that is stored of a secret.
type Hash [sha256.Size]byte

// HashOf returns a secret's hash.
func HashOf(secret string) Hash { return sha256.Sum256([]byte(secret)) }

// Issue makes a key for holder.
func Issue(ctx context.Context, tx *sqlx.Tx, holder Holder) (NewKey, error) {
	prefix := "vmk_"
	if holder.OperatorID != nil {
		prefix = "vok_"
	}
	id, secret := uuid.Must(uuid.NewV7()), prefix+strings.ToLower(rand.Text() + rand.Text())[:40]
	version, err := live.Bump(ctx, tx, live.Accounts)
	if err != nil {
		return NewKey{}, err
	}
	hash := HashOf(secret)
	_, err = tx.ExecContext(ctx, `INSERT INTO api_keys (id, hash, hint, merchant_id, operator_id, version) VALUES ($1, $2, $3, $4, $5, $6)`,
		id, hash[:], secret[:len(prefix)+4], holder.MerchantID, holder.OperatorID, version)
	if err != nil {
		return NewKey{}, err
	}
	key, err := get(ctx, tx, id)
	return NewKey{Key: key, Secret: secret}, err
}

// IssueToOperator makes a key for the named operator, whom it adds if need be.
// So whoever can reach the database can always get back in.
func IssueToOperator(ctx context.Context, tx *sqlx.Tx, name string) (NewKey, error) {
	if name = strings.TrimSpace(name); name == "" || len(name) > 100 || strings.ContainsFunc(name, unicode.IsControl) {
		return NewKey{}, fault.Invalid.New("invalid_name", "an operator needs a name of at most 100 bytes, on one line")
	}
	var id uuid.UUID
	err := tx.GetContext(ctx, &id, `
		INSERT INTO operators (id, name) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET name = $2 RETURNING id`,
		uuid.Must(uuid.NewV7()), name)
	if err != nil {
		return NewKey{}, err
	}
	return Issue(ctx, tx, Holder{OperatorID: &id})
}

// ErrUnknownKey means that a secret is wrong, or revoked.
var ErrUnknownKey = errors.New("the key is unknown or revoked")

// Caller is the holder of a key that works.
type Caller struct {
	Holder
	// Operator is an operator's name.
	Operator string `db:"operator"`
}

// Authenticate returns who has the key with a hash.
func Authenticate(ctx context.Context, db sqlx.QueryerContext, hash Hash) (caller Caller, err error) {
	err = sqlx.GetContext(ctx, db, &caller, `
		SELECT merchant_id, operator_id, coalesce((SELECT name FROM operators WHERE id = operator_id), '') AS operator
		FROM api_keys WHERE hash = $1 AND revoked_at IS NULL`, hash[:])
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrUnknownKey
	}
	return caller, err
}

// Revoke ends a key for good.
func Revoke(ctx context.Context, tx *sqlx.Tx, id uuid.UUID) (Key, error) {
	version, err := live.Bump(ctx, tx, live.Accounts)
	if err != nil {
		return Key{}, err
	}
	if _, err := tx.ExecContext(ctx, `UPDATE api_keys SET revoked_at = now(), version = $2 WHERE id = $1 AND revoked_at IS NULL`, id, version); err != nil {
		return Key{}, err
	}
	return get(ctx, tx, id)
}

// ChangedSince returns the keys that were issued or revoked after a version of [live.Accounts].
func ChangedSince(ctx context.Context, db sqlx.QueryerContext, version int64) ([]Hash, error) {
	var stored [][]byte
	err := sqlx.SelectContext(ctx, db, &stored, `SELECT hash FROM api_keys WHERE version > $1`, version)
	hashes := make([]Hash, len(stored))
	for i := range stored {
		hashes[i] = Hash(stored[i])
	}
	return hashes, err
}

func get(ctx context.Context, db sqlx.QueryerContext, id uuid.UUID) (key Key, err error) {
	err = sqlx.GetContext(ctx, db, &key, selectKeys+`WHERE k.id = $1`, id)
	if errors.Is(err, sql.ErrNoRows) {
		err = fault.Missing("key")
	}
	return key, err
}

// List returns up to limit keys that came after the given one: a merchant's, or with nil everybody's.
func List(ctx context.Context, db sqlx.QueryerContext, merchantID *uuid.UUID, after uuid.UUID, limit int) (keys []Key, err error) {
	err = sqlx.SelectContext(ctx, db, &keys,
		selectKeys+`WHERE ($1::uuid IS NULL OR merchant_id = $1) AND k.id > $2 ORDER BY k.id LIMIT $3`, merchantID, after, limit)
	return keys, err
}
