package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/sms"
)

// order is a batch or a message that the API has accepted.
type order struct {
	*stream
	path   string
	phones []sms.Number
	// place is how many parts the carrier had had by then.
	place      int
	acceptedAt time.Time
	expiresAt  *time.Time
}

// row is what the API says of one message.
type row struct {
	phone        sms.Number
	state        batch.State
	reason, text string
}

func numberOf(written string) sms.Number {
	digits, _ := strconv.ParseInt(strings.TrimLeft(written, "'+"), 10, 64) // any other shows as lost
	return sms.Number(digits)
}

// open returns how many of its messages have yet to be settled.
func (o *order) open(ctx context.Context) (int, error) {
	if o.single {
		m, err := call[batch.Message](ctx, o.client, "GET "+o.path, "")
		if m.State == batch.Pending || m.State == batch.Sending {
			return 1, err
		}
		return 0, err
	}
	b, err := call[batch.Batch](ctx, o.client, "GET "+o.path, "")
	if open := b.Counts[batch.Pending] + b.Counts[batch.Sending]; open > 0 || b.FinishedAt != nil {
		return open, err
	}
	return 1, err // it has yet to say that it has finished
}

// awaitFewer returns when fewer than count are open.
func (o *order) awaitFewer(ctx context.Context, count int) error {
	return await(ctx, func() (bool, error) {
		open, err := o.open(ctx)
		return open < count, err
	})
}

// read returns its messages, and for a batch the counts that it gives of them.
func (o *order) read(ctx context.Context) (rows []row, counts map[batch.State]int, err error) {
	if o.single {
		m, err := call[batch.Message](ctx, o.client, "GET "+o.path, "")
		return []row{{phone: numberOf(m.Phone), state: m.State, reason: m.Reason}}, map[batch.State]int{m.State: 1}, err
	}
	b, err := call[batch.Batch](ctx, o.client, "GET "+o.path, "")
	if err != nil {
		return nil, nil, err
	}
	export, err := o.client.do(ctx, "GET "+o.path+"/export", "", "")
	if err != nil {
		return nil, nil, err
	}
	records, err := csv.NewReader(bytes.NewReader(export)).ReadAll()
	if err != nil {
		return nil, nil, err
	}
	state, reason, text := slices.Index(records[0], "state"), slices.Index(records[0], "reason"), slices.Index(records[0], "text")
	for _, record := range records[1:] {
		rows = append(rows, row{numberOf(record[0]), batch.State(record[state]), record[reason], record[text]})
	}
	return rows, b.Counts, nil
}
