// Package shelf keeps the small documents that a merchant saves under a name.
package shelf

import (
	"context"
	"encoding/json"
	"regexp"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"

	"github.com/volley/volley/internal/fault"
)

// Document is what can be saved.
type Document interface {
	// Check says what is wrong with it, if anything.
	Check() error
}

// Shelf is a table of one kind of document, with the columns of the table audiences.
type Shelf[T Document] struct{ Table, Noun string }

// Item is a saved document.
type Item[T Document] struct {
	Name      string
	Content   T
	UpdatedAt time.Time
}

var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN _.-]{0,99}$`)

// CheckName refuses a name that could not stand in a path.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fault.Invalid.New("invalid_name", "a name is up to 100 letters, digits, spaces, dots, dashes and underscores, and starts with a letter or a digit")
	}
	return nil
}

const returning = ` RETURNING name, content, updated_at`

// Create saves a new document.
func (s Shelf[T]) Create(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, name string, content T) (Item[T], error) {
	if err := CheckName(name); err != nil {
		return Item[T]{}, err
	}
	item, err := s.save(ctx, db, `INSERT INTO `+s.Table+` (merchant_id, name, content) VALUES ($1, $2, $3)`, merchantID, name, content)
	if pq.As(err, pqerror.UniqueViolation) != nil {
		err = fault.Conflict.New("name_taken", "the name %q is taken by another %s", name, s.Noun)
	}
	return item, err
}

// Replace changes a document.
func (s Shelf[T]) Replace(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, name string, content T) (Item[T], error) {
	return s.save(ctx, db, `UPDATE `+s.Table+` SET content = $3, updated_at = now() WHERE merchant_id = $1 AND name = $2`, merchantID, name, content)
}

func (s Shelf[T]) save(ctx context.Context, db sqlx.QueryerContext, statement string, merchantID uuid.UUID, name string, content T) (Item[T], error) {
	if err := content.Check(); err != nil {
		return Item[T]{}, err
	}
	data, err := json.Marshal(content)
	if err != nil {
		return Item[T]{}, err
	}
	return s.one(s.query(ctx, db, statement+returning, merchantID, name, string(data)))
}

// Get returns a document.
func (s Shelf[T]) Get(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, name string) (Item[T], error) {
	return s.one(s.query(ctx, db, `SELECT name, content, updated_at FROM `+s.Table+` WHERE merchant_id = $1 AND name = $2`, merchantID, name))
}

// Delete removes a document, and returns it.
func (s Shelf[T]) Delete(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, name string) (Item[T], error) {
	return s.one(s.query(ctx, db, `DELETE FROM `+s.Table+` WHERE merchant_id = $1 AND name = $2`+returning, merchantID, name))
}

// List returns up to limit documents whose names come after one.
func (s Shelf[T]) List(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, after string, limit int) ([]Item[T], error) {
	return s.query(ctx, db, `SELECT name, content, updated_at FROM `+s.Table+` WHERE merchant_id = $1 AND name > $2 ORDER BY name LIMIT $3`, merchantID, after, limit)
}

func (s Shelf[T]) one(items []Item[T], err error) (Item[T], error) {
	if err != nil {
		return Item[T]{}, err
	} else if len(items) == 0 {
		return Item[T]{}, fault.Missing(s.Noun)
	}
	return items[0], nil
}

func (s Shelf[T]) query(ctx context.Context, db sqlx.QueryerContext, query string, args ...any) ([]Item[T], error) {
	var rows []struct {
		Name      string    `db:"name"`
		Content   []byte    `db:"content"`
		UpdatedAt time.Time `db:"updated_at"`
	}
	if err := sqlx.SelectContext(ctx, db, &rows, query, args...); err != nil {
		return nil, err
	}
	items := make([]Item[T], len(rows))
	for i, row := range rows {
		items[i] = Item[T]{Name: row.Name, UpdatedAt: row.UpdatedAt}
		if err := json.Unmarshal(row.Content, &items[i].Content); err != nil {
			return nil, err
		}
	}
	return items, nil
}
