package cli

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/httpapi"
)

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
		page, err := list[batch.Message](ctx, a.reader(), "/v1/messages", url.Values{"phone": {args[0]}}, limit)
		if err != nil {
			return err
		}
		return showPage(a, page, "ID UPDATED STATE REASON ATTEMPTS CHANNEL TEXT", func(m batch.Message) []string {
			return []string{m.ID, moment(&m.UpdatedAt), string(m.State), m.Reason, strconv.Itoa(m.Attempts), m.Channel, m.Text}
		})
	})
	var one httpapi.MessageRequest
	send := command("send PHONE (--text T | --template NAME) --category C", "Send one message, such as a login code", 1, 1, func(ctx context.Context, args []string) error {
		one.Phone = args[0]
		m, err := submit[batch.Message](ctx, a.client(merchantKey), http.MethodPost, "/v1/messages", one)
		if err != nil {
			return err
		}
		return a.show(m, func() { a.describeMessage(m) })
	})
	send.Flags().StringVar(&one.Text, "text", "", "the message")
	send.Flags().StringVar(&one.Template, "template", "", "in place of --text: a stored template")
	pairsFlag(send, "var", "a variable, as `name=value`; may be repeated", &one.Vars)
	send.Flags().StringVar((*string)(&one.Category), "category", "", "verification, notification or marketing")
	send.Flags().StringVar(&one.Region, "region", "", regionUsage)
	send.Flags().StringVar(&one.Reference, "reference", "", "your own name for it")
	send.Flags().StringVar(&one.IP, "ip", "", "the end user's address, for the IP rules and bans")
	return group("message", "Send single messages, and look messages up", send, show, limitFlag(find, &limit))
}

func (a *app) describeMessage(m batch.Message) {
	a.fields("Message", m.ID, "Batch", m.BatchID.String(), "Reference", m.Reference, "Line", strconv.Itoa(m.Line), "Phone", m.Phone, "State", string(m.State),
		"Reason", m.Reason, "Detail", m.Detail, "Text", m.Text, "Coupon code", m.CouponCode, "Parts", strconv.Itoa(m.Parts), "Attempts", strconv.Itoa(m.Attempts),
		"Tried at", moment(m.TriedAt), "Retry at", moment(m.RetryAt), "Resent in", m.ResentIn,
		"Channel", m.Channel, "Carrier ids", strings.Join(m.CarrierIDs, " "), "Updated", moment(&m.UpdatedAt))
}
