package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/httpapi"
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
		if err == nil && wait {
			b, err = a.await(ctx, a.reader(), b)
		}
		if err != nil {
			return err
		}
		return a.showBatch(ctx, a.reader(), b)
	})
	show.Flags().BoolVar(&wait, "wait", false, "follow the batch until it has finished")

	var state string
	messages := command("messages ID", "List a batch's messages, with state, reason and text", 1, 1, func(ctx context.Context, args []string) error {
		return a.listMessages(ctx, a.reader(), batchPath(args[0])+"/messages", url.Values{"state": {state}}, limit)
	})
	messages.Flags().StringVar(&state, "state", "", "only those in this state, such as skipped")

	return group("batch", "Follow batches", limitFlag(listCmd, &limit), show, limitFlag(messages, &limit))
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
	if b.Waiting != nil {
		waiting = b.Waiting.Reason + ", until " + moment(&b.Waiting.Until)
	}
	a.fields("Batch", b.ID.String(), "State", b.State, "Waiting", waiting, "Category", string(b.Category), "Brief", b.Brief, "Text", b.Text,
		"Expires", moment(b.ExpiresAt), "Total", strconv.Itoa(b.Total), "Messages", countsOf(b))
	if b.Counts[batch.Skipped] == 0 {
		return nil
	}

	const shown = 5
	skipped, err := list[batch.Message](ctx, c, batchPath(b.ID.String())+"/messages", url.Values{"state": {string(batch.Skipped)}}, shown)
	if err != nil { // the batch stands all the same, and a failure here would invite a second send
		a.note("Cannot list the skipped rows: %v", err)
		return nil
	}
	a.say("")
	a.table(tableOf(skipped.Items, "SKIPPED PHONE REASON DETAIL", func(m batch.Message) []string {
		return []string{"line " + strconv.Itoa(m.Line), m.Phone, m.Reason, m.Detail}
	}))
	if skipped.NextCursor != nil {
		a.say("All of them: volley batch messages %s --state skipped --limit 0", b.ID)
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

func (a *app) messageCommand() *cobra.Command {
	show := command("show ID", "Show one message", 1, 1, func(ctx context.Context, args []string) error {
		m, err := get[batch.Message](ctx, a.reader(), "/v1/messages/"+url.PathEscape(args[0]), nil)
		if err != nil {
			return err
		}
		return a.show(m, func() { a.describeMessage(m) })
	})
	var limit int
	find := command("find PHONE", "List the messages to a number, newest first", 1, 1, func(ctx context.Context, args []string) error {
		return a.listMessages(ctx, a.reader(), "/v1/messages", url.Values{"phone": {args[0]}}, limit)
	})
	var one httpapi.MessageRequest
	send := command("send PHONE --text T --category C", "Send one message, such as a login code", 1, 1, func(ctx context.Context, args []string) error {
		one.Phone = args[0]
		m, err := submit[batch.Message](ctx, a.client(merchantKey), http.MethodPost, "/v1/messages", one)
		if err != nil {
			return err
		}
		return a.show(m, func() { a.describeMessage(m) })
	})
	send.Flags().StringVar(&one.Text, "text", "", "the message")
	send.Flags().StringVar((*string)(&one.Category), "category", "", "verification, notification or marketing")
	send.Flags().StringVar(&one.Region, "region", "", "where a number without a country code is from (default: the merchant's)")
	send.Flags().StringVar(&one.Reference, "reference", "", "your own name for it")
	send.Flags().StringVar(&one.IP, "ip", "", "the end user's address, for the IP rules and bans")
	return group("message", "Send single messages, and look messages up", send, show, limitFlag(find, &limit))
}

func (a *app) describeMessage(m batch.Message) {
	a.fields("Message", m.ID, "Batch", m.BatchID.String(), "Reference", m.Reference, "Line", strconv.Itoa(m.Line), "Phone", m.Phone, "State", string(m.State),
		"Reason", m.Reason, "Detail", m.Detail, "Text", m.Text, "Parts", strconv.Itoa(m.Parts), "Attempts", strconv.Itoa(m.Attempts),
		"Retry at", moment(m.RetryAt), "Channel", m.Channel, "Carrier ids", strings.Join(m.CarrierIDs, " "), "Updated", moment(&m.UpdatedAt))
}
