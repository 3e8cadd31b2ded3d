package cli

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/volley/volley/db/migrations"
	"github.com/volley/volley/internal/deadletter"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/jobs"
)

const deadLettersPath = "/v1/dead-letters"

// dlq is the dead-letter commands' flags.
type dlq struct {
	*app
	databaseURL string
	selection   deadletter.Selection
	limit       int
}

func (a *app) dlqCommand() *cobra.Command {
	d := &dlq{app: a}
	listCmd := limitFlag(d.command("list", "List dead letters, under a count by cause", 0, 0, d.list), &d.limit)
	show := d.command("show ID", "Show one dead letter", 1, 1, d.showLetter)
	replay := d.command("replay [ID...]", "Send dead letters again", 0, pageSize, d.resolver("replay", "Replayed"))
	discard := d.command("discard [ID...]", "Drop dead letters; their messages become failed", 0, pageSize, d.resolver("discard", "Discarded"))
	replay.Example = "  volley dlq replay --reason carrier_error --dry-run\n  volley dlq replay --all"

	for _, cmd := range []*cobra.Command{listCmd, replay, discard} {
		cmd.Flags().StringVar(&d.selection.BatchID, "batch", "", "only this batch's")
		cmd.Flags().StringVar(&d.selection.Reason, "reason", "", "only those with this reason")
		cmd.Flags().StringVar(&d.selection.Kind, "kind", "", "only those of this kind: message, or a job's")
		cmd.Flags().BoolVar(&d.selection.All, "all", false, "every dead letter")
	}
	for _, cmd := range []*cobra.Command{replay, discard} {
		cmd.Flags().BoolVar(&d.selection.DryRun, "dry-run", false, "say what would happen, and change nothing")
	}
	cmd := group("dlq", "Work the dead-letter queue", listCmd, show, replay, discard)
	cmd.PersistentFlags().StringVar(&d.databaseURL, "database-url", "", "work on this database directly, without the API or a key")
	return cmd
}

func (d *dlq) command(use, short string, least, most int, run func(context.Context, client, []string) error) *cobra.Command {
	return command(use, short, least, most, func(ctx context.Context, args []string) error {
		if d.databaseURL == "" {
			return run(ctx, d.operator(), args)
		}
		db, err := postgres.Open(ctx, d.databaseURL)
		if err != nil {
			return err
		}
		defer db.Close()
		if err := migrations.Check(ctx, db.DB, migrations.Jobs); err != nil {
			return err
		}
		return run(ctx, client{url: "http://database", key: "none", transport: httpapi.Direct(db, slog.Default())}, args)
	})
}

func (d *dlq) query() url.Values {
	return url.Values{"batch_id": {d.selection.BatchID}, "reason": {d.selection.Reason}, "kind": {d.selection.Kind}}
}

func (d *dlq) list(ctx context.Context, c client, _ []string) error {
	if d.selection.All {
		d.limit = 0
	}
	page, err := list[deadletter.Letter](ctx, c, deadLettersPath, d.query(), d.limit)
	if err != nil {
		return err
	}
	if !d.asJSON && len(page.Items) > 0 {
		causes, err := get[httpapi.Page[jobs.CauseCount]](ctx, c, deadLettersPath+"/causes", d.query())
		if err != nil {
			return err
		}
		d.causeTable(causes.Items)
		d.say("")
	}
	return showPage(d.app, page, "ID PHONE REASON ATTEMPTS DIED", func(l deadletter.Letter) []string {
		phone := ""
		if l.Message != nil {
			phone = l.Message.Phone
		}
		return []string{l.ID, phone, l.Reason, strconv.Itoa(l.Attempts), moment(&l.DiedAt)}
	})
}

func (d *dlq) causeTable(causes []jobs.CauseCount) {
	d.table(tableOf(causes, "COUNT KIND REASON EXAMPLE", func(c jobs.CauseCount) []string {
		return []string{strconv.Itoa(c.Count), c.Kind, c.Reason, c.Detail}
	}))
}

func (d *dlq) showLetter(ctx context.Context, c client, args []string) error {
	l, err := get[deadletter.Letter](ctx, c, deadLettersPath+"/"+url.PathEscape(args[0]), nil)
	if err != nil {
		return err
	}
	return d.show(l, func() {
		if l.Message != nil {
			d.describeMessage(*l.Message)
			return
		}
		d.fields("Dead letter", l.ID, "Kind", l.Kind, "Reason", l.Reason, "Detail", l.Detail,
			"Attempts", strconv.Itoa(l.Attempts), "Died", moment(&l.DiedAt), "Payload", string(l.Payload))
	})
}

func (d *dlq) resolver(verb, done string) func(context.Context, client, []string) error {
	return func(ctx context.Context, c client, ids []string) error {
		if d.selection.IDs = ids; len(ids) == 0 && d.selection.Filter == (deadletter.Filter{}) && !d.selection.All {
			return fmt.Errorf("say what to %s: ids, --batch, --reason, --kind or --all", verb)
		}
		outcome, err := submit[deadletter.Outcome](ctx, c, http.MethodPost, deadLettersPath+"/"+verb, d.selection)
		if err != nil {
			return err
		}
		return d.show(outcome, func() {
			if outcome.Matched == 0 {
				d.say("No dead letter matches; nothing to %s.", verb)
				return
			}
			if outcome.DryRun {
				d.causeTable(outcome.Causes)
				done = "Would " + verb
			}
			d.say("%s %d of %d.", done, outcome.Count, outcome.Matched)
			for _, why := range slices.Sorted(maps.Keys(outcome.Refused)) {
				d.say("Refused %d as %s; they stay until they are discarded.", outcome.Refused[why], why)
			}
		})
	}
}
