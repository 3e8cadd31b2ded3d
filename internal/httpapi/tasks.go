package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/copytask"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/internal/merchant"
)

const maxTaskBytes = 32 << 20

var taskShape = shape{list: "items"}

// TaskItem is one of a task's briefs.
type TaskItem struct {
	GenerationRequest
	Merchant string `json:"merchant,omitempty" doc:"For an operator: an id or a name"`

	// place names it in an error.
	place string
}

type jsonTask struct {
	Items []TaskItem `json:"items" maxItems:"10000"`
}

var errLongTask = fault.TooLarge.New("too_many_rows", "a task has at most %d briefs and 32 MB: split it", copytask.MaxItems)

func (u *upload) taskItems() (items []TaskItem, err error) {
	if list.Size(u.list) > maxTaskBytes {
		return nil, errLongTask
	} else if u.isFile {
		return u.taskRows()
	}
	decoder := json.NewDecoder(u.openList())
	decoder.DisallowUnknownFields()
	for _, err = decoder.Token(); err == nil && decoder.More() && len(items) <= copytask.MaxItems; {
		items = append(items, TaskItem{place: "item " + strconv.Itoa(len(items)+1)})
		if err := decoder.Decode(&items[len(items)-1]); err != nil {
			return nil, fault.Invalid.New("invalid_request", "item %d: %.200s", len(items), err.Error())
		}
	}
	return items, err
}

// taskRows reads a file as a list whose first column is the brief.
func (u *upload) taskRows() (items []TaskItem, err error) {
	numbers, _ := campaign.NumberParser("CN") // only to tell rows from headers
	file := u.file(numbers)
	file.PhoneColumn = "brief"
	for row, err := range file.Whole() {
		if err != nil {
			return nil, err
		} else if len(items) > copytask.MaxItems {
			break
		}
		cells := map[string]string{}
		for i, name := range row.Names {
			cells[list.Fold(name)] = row.Values[i]
		}
		item := TaskItem{Merchant: cells["merchant"], place: "line " + strconv.Itoa(row.Line)}
		item.Brief, item.Industry, item.Phone = row.Phone, cells["industry"], cells["phone"]
		item.Campaign.BannedWords = strings.FieldsFunc(cells["bannedwords"], func(r rune) bool { return strings.ContainsRune(",;|，；、", r) })
		if item.Campaign.MaxParts, err = strconv.Atoi(cmp.Or(cells["maxparts"], "0")); err != nil {
			row.Problem = &list.Problem{Detail: "max_parts is not a whole number"}
		}
		if row.Problem != nil {
			return nil, fault.Invalid.New("invalid_request", "%s: %s", item.place, row.Problem.Detail)
		}
		items = append(items, item)
	}
	return items, nil
}

func (s *server) createTask(ctx context.Context, input *Idempotent) (copytask.Task, error) {
	return withUpload(ctx, s, taskShape, func(u *upload) (copytask.Task, error) {
		items, err := u.taskItems()
		switch {
		case err != nil:
			return copytask.Task{}, err
		case len(items) > copytask.MaxItems:
			return copytask.Task{}, errLongTask
		case len(items) == 0:
			return copytask.Task{}, fault.Invalid.New("invalid_request", "the task has no briefs")
		}
		owners, commissions := map[string]*merchant.Merchant{}, make([]copywriter.Commission, len(items))
		for i, item := range items {
			commissions[i], err = s.commission(ctx, item, owners)
			if refusal, refused := errors.AsType[*fault.Error](err); refused {
				return copytask.Task{}, fault.Invalid.New(refusal.Code, "%s: %s", item.place, refusal.Message)
			} else if err != nil {
				return copytask.Task{}, err
			}
		}
		return storeUpload(ctx, s, input, "tasks", u, func(tx *sqlx.Tx, _ []byte) (copytask.Task, error) {
			return copytask.Create(ctx, tx, scope(ctx), commissions)
		})
	})
}

// commission checks only an item's form. What else may refuse it fails that item alone, in its turn.
func (s *server) commission(ctx context.Context, item TaskItem, owners map[string]*merchant.Merchant) (c copywriter.Commission, err error) {
	if owners[item.Merchant] == nil {
		if owners[item.Merchant], err = s.narrowed(ctx, item.Merchant); fault.IsMissing(err) {
			return c, fault.Missing(fmt.Sprintf("merchant: %.100q", item.Merchant))
		} else if err != nil {
			return c, err
		} else if owners[item.Merchant] == nil {
			return c, fault.Invalid.New("invalid_request", "an operator names each brief's merchant")
		}
	}
	owner := owners[item.Merchant]
	if c = (copywriter.Commission{Request: item.Request, MerchantID: owner.ID}); item.Phone != "" {
		numbers, _ := campaign.NumberParser(owner.Region) // it was checked when it was stored
		c.Phone, err = parseListed(numbers, item.Phone)
	}
	return c, cmp.Or(err, c.CheckForm())
}

func (s *server) listTasks(ctx context.Context, paging *Paging) (Page[copytask.Task], error) {
	return pageOf(*paging, uuid.Max, uuid.Parse, func(t copytask.Task) string { return t.ID.String() },
		func(before uuid.UUID, limit int) ([]copytask.Task, error) {
			return copytask.List(ctx, s.DB, scope(ctx), before, limit)
		})
}

type itemsInput struct {
	ByID
	Paging
}

func (s *server) listTaskItems(ctx context.Context, input *itemsInput) (Page[copytask.Item], error) {
	task, err := readInScope(s, "task", copytask.Get)(ctx, &input.ByID)
	if err != nil {
		return Page[copytask.Item]{}, err
	}
	return pageOf(input.Paging, -1, strconv.Atoi, func(item copytask.Item) string { return strconv.Itoa(item.Position) },
		func(after, limit int) ([]copytask.Item, error) {
			return copytask.Items(ctx, s.DB, task.ID, after+1, math.MaxInt32, limit)
		})
}
