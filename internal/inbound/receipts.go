// Package inbound takes in what carriers send on their own: receipts and replies.
package inbound

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"github.com/volley/volley/internal/pulse"
	"github.com/volley/volley/internal/telemetry"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/optout"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/sms"
)

const (
	// A step takes many receipts, since each slice that it touches is read whole.
	stepRows, stepReceipts = 5000, 20_000
	// A receipt that does not match is tried again after this, and then after twice as long each time.
	firstWait, longestWait = 250 * time.Millisecond, 10 * time.Minute
	// Tries before its number may stand in for its id; until one that fits nothing is dropped, which is
	// about 17 minutes; and until an early one is, about three days.
	overdueTries, unmatchedTries, earlyTries = 2, 12, 450
)

// Inbox is safe for concurrent use.
type Inbox struct {
	DB     *sqlx.DB
	Pulse  *pulse.Recorder
	Logger *slog.Logger
}

// Receive is an [sms.Env.Receive]. A reply takes hold at once; receipts are only stored, for [Inbox.Settle].
func (in Inbox) Receive(ctx context.Context, info sms.Info, inbound sms.Inbound) error {
	if err := store(ctx, in.DB, info.Name, inbound.Receipts, 0); err != nil {
		return err
	}
	var counts [sms.Undelivered + 1]float64
	for _, receipt := range inbound.Receipts {
		counts[min(receipt.Delivery, sms.Undelivered)]++
	}
	for delivery, name := range [...]string{"en_route", "delivered", "undelivered"} {
		telemetry.Receipts.WithLabelValues(info.Name, name).Add(counts[delivery])
	}
	in.Pulse.Add(pulse.Fleet, pulse.Delivered+info.Name, counts[sms.Delivered])
	in.Pulse.Add(pulse.Fleet, pulse.Undelivered+info.Name, counts[sms.Undelivered])
	for _, reply := range inbound.Replies {
		if err := postgres.InTx(ctx, in.DB, func(tx *sqlx.Tx) error { return takeReply(ctx, tx, info, reply) }); err != nil {
			return err
		}
	}
	return nil
}

func store(ctx context.Context, db sqlx.ExecerContext, channel string, receipts []sms.Receipt, tries int) error {
	if len(receipts) == 0 {
		return nil
	}
	data, err := json.Marshal(receipts)
	if err != nil {
		return err
	}
	var wait time.Duration
	if tries > 0 {
		wait = min(firstWait<<min(tries-1, 20), longestWait)
	}
	_, err = db.ExecContext(ctx, `
		INSERT INTO receipt_inbox (channel, receipts, size, tries, due_at) VALUES ($1, $2, $3, $4, now() + make_interval(secs => $5))`,
		channel, data, len(receipts), tries, wait.Seconds())
	return err
}

type stored struct {
	ID       int64
	Receipts []byte
	origin
}

type origin struct {
	Channel string
	Tries   int
}

// Settle applies the receipts that are due. Each stays stored until it has been, and to apply one twice is harmless.
func (in Inbox) Settle(ctx context.Context) error {
	for {
		var rows []stored
		err := in.DB.SelectContext(ctx, &rows, `
			UPDATE receipt_inbox SET due_at = now() + interval '20 seconds' WHERE id = ANY(ARRAY(
				SELECT id FROM (
					SELECT id, sum(size) OVER (ORDER BY due_at, id) - size AS before FROM (
						SELECT id, size, due_at FROM receipt_inbox WHERE due_at <= now() ORDER BY due_at LIMIT $1 FOR UPDATE SKIP LOCKED) due) counted
				WHERE before < $2))
			RETURNING id, channel, receipts, tries`, stepRows, stepReceipts)
		if err != nil {
			return err
		}
		if count, err := in.settleRows(ctx, rows); err != nil || count < stepReceipts && len(rows) < stepRows {
			return err
		}
	}
}

func (in Inbox) settleRows(ctx context.Context, rows []stored) (int, error) {
	if len(rows) == 0 {
		return 0, nil
	}
	slices.SortFunc(rows, func(a, b stored) int { return cmp.Compare(a.ID, b.ID) })
	var ids pq.Int64Array
	var reports []*batch.Report
	var origins []origin
	for _, row := range rows {
		var receipts []sms.Receipt
		if err := json.Unmarshal(row.Receipts, &receipts); err != nil {
			return 0, err
		}
		for _, receipt := range receipts {
			reports, origins = append(reports, &batch.Report{Receipt: receipt, Channel: row.Channel, Overdue: row.Tries >= overdueTries}), append(origins, row.origin)
		}
		ids = append(ids, row.ID)
	}
	if err := batch.Settle(ctx, in.DB, reports); err != nil {
		return 0, err
	} else if err := in.heedFailures(ctx, reports); err != nil {
		return 0, err
	}

	later, dropped := map[origin][]sms.Receipt{}, 0
	for i, r := range reports {
		if tries := origins[i].Tries; r.Fit == batch.Early && tries < earlyTries || r.Fit == batch.Unmatched && tries < unmatchedTries {
			later[origins[i]] = append(later[origins[i]], r.Receipt)
		} else if r.Fit != batch.Matched {
			dropped++
		}
	}
	if dropped > 0 {
		in.Logger.Warn("dropped receipts that fit no message; does an SMPP channel need receipt_ids=?", "receipts", dropped)
	}
	return len(reports), postgres.InTx(ctx, in.DB, func(tx *sqlx.Tx) error {
		for from, receipts := range later {
			if err := store(ctx, tx, from.Channel, receipts, from.Tries+1); err != nil {
				return err
			}
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM receipt_inbox WHERE id = ANY($1)`, ids)
		return err
	})
}

// heedFailures records the opt-outs among the receipts, and lets a batch whose messages do not arrive pause itself.
func (in Inbox) heedFailures(ctx context.Context, reports []*batch.Report) error {
	headers := map[uuid.UUID]*batch.Header{}
	for _, r := range reports {
		if r.Fit != batch.Matched || r.Delivery != sms.Undelivered {
			continue
		}
		h, known := headers[r.Message.Batch]
		var err error
		if !known {
			if h, err = batch.Load(ctx, in.DB, batch.Everything, r.Message.Batch); err == nil {
				headers[h.ID] = h
				err = h.PauseIfFailing(ctx, in.DB, in.Logger)
			}
		}
		if err == nil && r.OptedOut {
			err = in.block(ctx, h, r.Message)
		}
		if err != nil && !fault.IsMissing(err) {
			return err
		}
	}
	return nil
}

func (in Inbox) block(ctx context.Context, h *batch.Header, id batch.MessageID) error {
	messages, err := batch.GetMessages(ctx, in.DB, batch.Everything, id)
	if err != nil || messages[0].Phone == "" {
		return err
	}
	m := messages[0]
	return optout.Block(ctx, in.DB, sms.ParseFromCarrier(m.Phone, ""), sms.SenderKey(m.Channel, m.From), h.MerchantID)
}
