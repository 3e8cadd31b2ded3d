package httpapi

import (
	"github.com/google/uuid"

	"github.com/volley/volley/internal/fault"
)

// Paging is the part of a request that every list takes.
type Paging struct {
	Limit  int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
	Cursor string `query:"cursor" doc:"The next_cursor of the page before"`
}

// Page is a part of a list.
type Page[T any] struct {
	Items      []T     `json:"items"`
	NextCursor *string `json:"next_cursor" doc:"Null on the last page"`
}

// pageOf fetches one item more than a page, to know whether another follows. The
// cursor is the key of the page's last item, and fetch starts just beyond a key.
func pageOf[T, Key any](
	paging Paging, start Key, parse func(string) (Key, error), format func(T) string, fetch func(beyond Key, limit int) ([]T, error),
) (Page[T], error) {
	if paging.Cursor != "" {
		var err error
		if start, err = parse(paging.Cursor); err != nil {
			return Page[T]{}, fault.Invalid.New("invalid_cursor", "cursor is not a next_cursor of this list")
		}
	}
	items, err := fetch(start, paging.Limit+1)
	page := Page[T]{Items: append([]T{}, items[:min(len(items), paging.Limit)]...)}
	if len(items) > paging.Limit {
		page.NextCursor = new(format(items[paging.Limit-1]))
	}
	return page, err
}

// ByID is a request for one thing.
type ByID struct {
	ID string `path:"id"`
}

func (b ByID) uuid(thing string) (uuid.UUID, error) {
	id, err := uuid.Parse(b.ID)
	if err != nil {
		return uuid.Nil, fault.Missing(thing)
	}
	return id, nil
}

// sameText reads the cursor of a list that is in the order of its names.
func sameText(cursor string) (string, error) { return cursor, nil }
