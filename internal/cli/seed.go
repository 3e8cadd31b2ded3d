package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/db/migrations"
	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/localstack"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/postgres"
)

// devKeys are kept in the data folder, since the database has only their hashes.
type devKeys struct {
	Merchant string `json:"merchant"`
	Operator string `json:"operator"`
}

// seed migrates the stack's database, and makes sure of a demo merchant and two working keys.
func seed(ctx context.Context, stack *localstack.Stack) (keys devKeys, err error) {
	db, err := postgres.OpenUnhurried(ctx, stack.Postgres.URL)
	if err != nil {
		return keys, err
	}
	defer db.Close()
	if _, err := migrations.Apply(ctx, db.DB, migrations.All()...); err != nil {
		return keys, err
	}

	path := filepath.Join(stack.Dir, "keys.json")
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &keys)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return keys, err
	}
	err = postgres.InTx(ctx, db, func(tx *sqlx.Tx) error {
		return errors.Join(
			ensureKey(ctx, tx, &keys.Operator, func() (access.NewKey, error) { return access.IssueToOperator(ctx, tx, "dev") }),
			ensureKey(ctx, tx, &keys.Merchant, func() (access.NewKey, error) { return issueToDemoMerchant(ctx, tx) }),
		)
	})
	if err != nil {
		return keys, err
	}
	if data, err = json.Marshal(keys); err != nil {
		return keys, err
	}
	return keys, writeWhole(path, data)
}

func ensureKey(ctx context.Context, tx *sqlx.Tx, secret *string, issue func() (access.NewKey, error)) error {
	if _, err := access.Authenticate(ctx, tx, access.HashOf(*secret)); !errors.Is(err, access.ErrUnknownKey) {
		return err
	}
	key, err := issue()
	*secret = key.Secret
	return err
}

// issueToDemoMerchant takes the first merchant for the demo one, whatever it is called by now.
func issueToDemoMerchant(ctx context.Context, tx *sqlx.Tx) (access.NewKey, error) {
	first, err := merchant.List(ctx, tx, uuid.Nil, 1)
	if err == nil && len(first) == 0 {
		first = make([]merchant.Merchant, 1)
		first[0], err = merchant.Create(ctx, tx, merchant.Changes{
			Name: new("demo"), Region: new("CN"), Timezone: new("Asia/Shanghai"), DailyQuota: new(int64(100_000_000)),
		})
	}
	if err != nil {
		return access.NewKey{}, err
	}
	return access.Issue(ctx, tx, access.Holder{MerchantID: &first[0].ID})
}
