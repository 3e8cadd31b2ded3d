// Package wordlist keeps the words that no text may hold, for every merchant and for each one.
package wordlist

import (
	"context"
	"maps"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/live"
)

// Everybody owns the list that holds for all merchants.
var Everybody = uuid.Nil

const longestWord = 100

// MostWords is the most on one list.
const MostWords = 200_000

// ErrTooMany refuses more.
var ErrTooMany = fault.TooLarge.New("too_many_rows", "a list has at most %d words", MostWords)

// ErrSeveral refuses words that would be stored as one, or be lost.
var ErrSeveral = fault.Invalid.New("invalid_word", "give each word by itself: in a file, one on each line")

// Tidy returns a word as it is stored.
func Tidy(typed string) (string, error) {
	word := strings.ToLower(strings.Join(strings.Fields(typed), " "))
	if Letters(word) == "" || utf8.RuneCountInString(word) > longestWord || strings.ContainsFunc(word, unicode.IsControl) {
		return "", fault.Invalid.New("invalid_word", "a word needs a letter or a digit, and has at most %d characters", longestWord)
	}
	if strings.ContainsAny(word, ",，、;；") {
		return "", ErrSeveral
	}
	return word, nil
}

func touch(ctx context.Context, tx *sqlx.Tx, owner uuid.UUID) error {
	version, err := live.Bump(ctx, tx, live.Words)
	if err == nil {
		_, err = tx.ExecContext(ctx, `INSERT INTO word_lists VALUES ($1, $2) ON CONFLICT (merchant_id) DO UPDATE SET version = $2`, owner, version)
	}
	return err
}

// Add puts tidy words on a list, and returns how many are new.
func Add(ctx context.Context, tx *sqlx.Tx, owner uuid.UUID, words []string) (added int, err error) {
	if err := touch(ctx, tx, owner); err != nil {
		return 0, err
	}
	var before int
	err = tx.QueryRowContext(ctx, `
		WITH added AS (INSERT INTO words SELECT $1, unnest($2::text[]) ON CONFLICT DO NOTHING RETURNING 1)
		SELECT (SELECT count(*) FROM added), (SELECT count(*) FROM words WHERE merchant_id = $1)`, owner, pq.StringArray(words)).Scan(&added, &before)
	if before+added > MostWords {
		return 0, ErrTooMany
	}
	return added, err
}

// Remove takes a tidy word off a list.
func Remove(ctx context.Context, tx *sqlx.Tx, owner uuid.UUID, word string) error {
	var removed []int
	if err := touch(ctx, tx, owner); err != nil {
		return err
	} else if err := tx.SelectContext(ctx, &removed, `DELETE FROM words WHERE merchant_id = $1 AND word = $2 RETURNING 1`, owner, word); err != nil || removed != nil {
		return err
	}
	return fault.Missing("word on this list")
}

// List returns up to limit of a list's words that come after one.
func List(ctx context.Context, db sqlx.QueryerContext, owner uuid.UUID, after string, limit int) (words []string, err error) {
	err = sqlx.SelectContext(ctx, db, &words, `SELECT word FROM words WHERE merchant_id = $1 AND word > $2 ORDER BY word LIMIT $3`, owner, after, limit)
	return words, err
}

// Lists are all of them, by their owners.
type Lists map[uuid.UUID]*Matcher

// For returns the lists that hold for a merchant.
func (l Lists) For(merchantID uuid.UUID) Screen {
	return Screen{}.With(l[Everybody]).With(l[merchantID])
}

// Load is a live.Loader. It compiles only the lists that have changed.
func Load(ctx context.Context, db *sqlx.DB, base *Lists, after int64) (*Lists, error) {
	lists := Lists{}
	if base != nil {
		maps.Copy(lists, *base)
	}
	var changed []uuid.UUID
	err := db.SelectContext(ctx, &changed, `SELECT merchant_id FROM word_lists WHERE version > $1`, after)
	for i := 0; i < len(changed) && err == nil; i++ {
		var words []string
		words, err = List(ctx, db, changed[i], "", MostWords)
		lists[changed[i]] = Compile(words)
	}
	return &lists, err
}
