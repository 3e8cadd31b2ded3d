package cli

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
)

func limitFlag(cmd *cobra.Command, limit *int) *cobra.Command {
	cmd.Flags().IntVar(limit, "limit", 50, "the most to show; 0 for all")
	return cmd
}

func (a *app) batchCommand() *cobra.Command {
	var limit int
	listCmd := command("list", "List batches, newest first", 0, 0, func(ctx context.Context, _ []string) error {
		page, err := list[batch.Batch](ctx, a.reader(), "/v1/batches", url.Values{}, limit)
		if err != nil {
			return err
		}
		return showPage(a, page, "ID CREATED CATEGORY STATE TOTAL MESSAGES", func(b batch.Batch) []string {
			state := b.State
			if b.State == batch.Running && b.Waiting != nil {
				state = "waiting: " + b.Waiting.Reason
			}
			return []string{b.ID.String(), moment(&b.CreatedAt), string(b.Category), state, strconv.Itoa(b.Total), countsOf(b)}
		})
	})

	var wait bool
	show := command("show ID", "Show a batch, and its messages by state", 1, 1, func(ctx context.Context, args []string) error {
		b, err := getBatch(ctx, a.reader(), args[0])
		if err != nil {
			return err
		} else if wait {
			return a.follow(ctx, a.reader(), b)
		}
		return a.showBatch(ctx, a.reader(), b)
	})
	show.Flags().BoolVar(&wait, "wait", false, waitUsage)

	var state string
	messages := command("messages ID", "List a batch's messages, with state, reason and text", 1, 1, func(ctx context.Context, args []string) error {
		return a.listMessages(ctx, a.reader(), batchPath(args[0])+"/messages", url.Values{"state": {state}}, limit)
	})
	messages.Flags().StringVar(&state, "state", "", "only those in this state, such as skipped")

	return group("batch", "Follow, stop, export and resend batches", limitFlag(listCmd, &limit), show, limitFlag(messages, &limit), a.exportCommand(), a.resendCommand(), a.approveCommand(),
		a.controlCommand("pause", "Stop sending until a resume"), a.controlCommand("resume", "Go on with a paused batch"),
		a.controlCommand("cancel", "Stop sending for good"))
}

func batchPath(id string) string { return "/v1/batches/" + url.PathEscape(id) }

func getBatch(ctx context.Context, c client, id string) (batch.Batch, error) {
	return get[batch.Batch](ctx, c, batchPath(id), nil)
}

func countsOf(b batch.Batch) string {
	var counts []string
	for _, state := range batch.States {
		if b.Counts[state] > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", b.Counts[state], state))
		}
	}
	return strings.Join(counts, ", ")
}

func (a *app) showBatch(ctx context.Context, c client, b batch.Batch) error {
	if b.Sandbox {
		a.note("This batch is on the sandbox: it reaches no phone.")
	}
	if a.asJSON {
		return a.show(b, nil)
	}
	waiting := ""
	if awaitsApproval(b) {
		waiting = "for your approval"
	} else if b.Waiting != nil {
		waiting = b.Waiting.Reason + ", until " + moment(&b.Waiting.Until)
	}
	original := ""
	if b.ResendOf != nil {
		original = b.ResendOf.String()
	}
	a.fields("Batch", b.ID.String(), "State", b.State, "Paused by", string(b.PausedBy), "Waiting", waiting, "Resend of", original,
		"Category", string(b.Category), "Brief", b.Brief, "Text", b.Text, "Source", b.Source,
		"Expires", moment(b.ExpiresAt), "Total", strconv.Itoa(b.Total), "Messages", countsOf(b))
	if b.Counts[batch.Skipped] == 0 {
		return nil
	}

	skipped, err := list[batch.Message](ctx, c, batchPath(b.ID.String())+"/messages", url.Values{"state": {string(batch.Skipped)}}, shownSkipped)
	if err != nil { // the batch stands all the same, and a failure here would invite a second send
		a.note("Cannot list the skipped rows: %v", err)
		return nil
	}
	var rows []campaign.SkippedRow
	for _, m := range skipped.Items {
		rows = append(rows, campaign.SkippedRow{Line: m.Line, Phone: m.Phone, Reason: m.Reason, Detail: m.Detail})
	}
	a.saySkipped(rows)
	if skipped.NextCursor != nil {
		a.say("All of them: volley batch export %s --state skipped --output skipped.csv", b.ID)
	}
	return nil
}

func (a *app) listMessages(ctx context.Context, c client, path string, query url.Values, limit int) error {
	page, err := list[batch.Message](ctx, c, path, query, limit)
	if err != nil {
		return err
	}
	return showPage(a, page, "ID LINE PHONE STATE REASON TEXT", func(m batch.Message) []string {
		return []string{m.ID, strconv.Itoa(m.Line), m.Phone, string(m.State), m.Reason, m.Text}
	})
}
