package cli

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/httpapi"
)

func (a *app) controlCommand(verb, short string) *cobra.Command {
	return command(verb+" ID", short, 1, 1, func(ctx context.Context, args []string) error {
		b, err := act[batch.Batch](ctx, a.reader(), http.MethodPost, batchPath(args[0])+"/"+verb)
		if err != nil {
			return err
		}
		return a.showBatch(ctx, a.reader(), b)
	})
}

func (a *app) exportCommand() *cobra.Command {
	return a.csvCommand("export ID", "Write a batch's rows and their outcomes as CSV", 1, a.reader,
		func(args []string) string { return batchPath(args[0]) + "/export" }, map[string]string{"state": "only the messages in this state, such as skipped"})
}

func (a *app) resendCommand() *cobra.Command {
	var body httpapi.ResendRequest
	var wait, dryRun bool
	cmd := command("resend ID", "Send again to those who did not get it, each once", 1, 1, func(ctx context.Context, args []string) error {
		c, path := a.client(merchantKey), batchPath(args[0])+"/resend"
		if dryRun {
			preview, err := submit[campaign.Preview](ctx, c, http.MethodPost, path+"/preview", body)
			if err != nil {
				return err
			}
			return a.showPreview(preview)
		}
		b, err := submit[batch.Batch](ctx, c, http.MethodPost, path, body)
		if err != nil {
			return err
		} else if wait {
			return a.follow(ctx, c, b)
		}
		return a.showBatch(ctx, c, b)
	})
	flags := cmd.Flags()
	flags.StringVar(&body.Text, "text", "", "a new text (default: the old one)")
	flags.StringVar(&body.Template, "template", "", "in place of --text: a stored template")
	flags.BoolVar(&body.IncludeUnknown, "include-unknown", false, "also those who may have got it, and so may get it twice")
	flags.Func("send-at", sendAtUsage, setTime(&body.SendAt))
	flags.Func("expires-at", expiresAtUsage, setTime(&body.ExpiresAt))
	flags.BoolVar(&wait, "wait", false, waitUsage)
	flags.BoolVar(&dryRun, "dry-run", false, dryRunUsage)
	return cmd
}

func (a *app) approveCommand() *cobra.Command {
	var body httpapi.Approval
	cmd := command("approve ID", "Let the texts go that have been written for a batch", 1, 1, func(ctx context.Context, args []string) error {
		c := a.client(merchantKey)
		b, err := submit[batch.Batch](ctx, c, http.MethodPost, batchPath(args[0])+"/approve", body)
		if err != nil {
			return err
		}
		return a.showBatch(ctx, c, b)
	})
	cmd.Flags().StringVar(&body.Text, "text", "", "your own wording, in place of the one that was written")
	return cmd
}
