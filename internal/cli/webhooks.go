package cli

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/webhook"
)

func (a *app) webhookCommand() *cobra.Command {
	webhooks := resource[webhook.Webhook]{app: a, path: "/v1/webhooks", header: "ID URL DISABLED EVENTS", row: func(w webhook.Webhook) []string {
		return []string{w.ID.String(), w.URL, strconv.FormatBool(w.Disabled), strings.Join(w.Events, ",")}
	}}
	var changes webhook.Changes
	create := command("create URL", "Add a webhook, and print its secret", 1, 1, func(ctx context.Context, args []string) error {
		changes.URL = args[0]
		w, err := submit[webhook.Webhook](ctx, webhooks.caller(), http.MethodPost, webhooks.path, changes)
		if err != nil {
			return err
		}
		a.note("Keep the secret now: it is not shown again.")
		return a.show(w, func() {
			a.fields("Webhook", w.ID.String(), "URL", w.URL, "Events", strings.Join(w.Events, ", "), "Secret", w.Secret)
		})
	})
	update := command("update ID", "Change a webhook", 1, 1, func(ctx context.Context, args []string) error {
		return webhooks.showOne(submit[webhook.Webhook](ctx, webhooks.caller(), http.MethodPatch, webhooks.pathOf(args[0]), changes))
	})
	update.Flags().StringVar(&changes.URL, "url", "", "a new address")
	update.Flags().BoolFunc("disable", "stop calling it", func(string) error { changes.Disabled = new(true); return nil })
	update.Flags().BoolFunc("enable", "call it again", func(string) error { changes.Disabled = new(false); return nil })
	for _, cmd := range []*cobra.Command{create, update} {
		cmd.Flags().StringSliceVar(&changes.Events, "events", nil, "some of "+strings.Join(webhook.Events, ", ")+" (at first all)")
	}
	return group("webhook", "Have your own server told what happens", create, update, webhooks.listCommand("List webhooks", nil),
		webhooks.keyCommand("test ID", "Have it called with the event webhook.test", http.MethodPost, "/test"),
		webhooks.keyCommand("delete ID", "Delete a webhook", http.MethodDelete, ""))
}
