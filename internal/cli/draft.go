package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/copytask"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/pause"
)

const (
	industryUsage = "such as retail; it also chooses the preset"
	maxPartsUsage = "the most parts that a text may take (default: 3)"
	writeUsage    = "with --brief: once (the default), or each for a text for every recipient"
	reviewUsage   = "with --brief, when a text waits for your approval: always, fallback (the default) or never"
)

func (a *app) draftCommand() *cobra.Command {
	var body httpapi.GenerationRequest
	cmd := command("draft BRIEF", "Have a text written, and send nothing", 1, 1, func(ctx context.Context, args []string) error {
		body.Brief = args[0]
		g, err := submit[copywriter.Generation](ctx, a.client(merchantKey), http.MethodPost, "/v1/generations", body)
		if err != nil {
			return err
		}
		return a.show(g, func() {
			for _, v := range g.Variants {
				a.say("%s", printable(v.Text))
			}
			a.note("Source: %s. Parts: %d. Tokens: %d. %s", g.Source, g.Variants[0].Parts, g.Usage.TotalTokens, g.Detail)
		})
	})
	cmd.Example = "  volley draft 'Tell {{name}} about 20% off all shoes on Friday' --industry retail --variants 3"
	flags := cmd.Flags()
	flags.StringVar(&body.Industry, "industry", "", industryUsage)
	flags.IntVar(&body.Variants, "variants", 1, "how many texts to choose from, up to 5")
	flags.StringVar(&body.Phone, "phone", "", "whom it is for")
	flags.IntVar(&body.Campaign.MaxParts, "max-parts", 0, maxPartsUsage)
	flags.StringSliceVar(&body.Campaign.BannedWords, "banned-words", nil, "words to keep out, separated by commas")
	flags.Func("starts-at", "the `time` at which the campaign starts", setTime(&body.Campaign.StartsAt))
	flags.Func("ends-at", "the `time` at which it ends", setTime(&body.Campaign.EndsAt))
	return cmd
}

func (a *app) generationCommand() *cobra.Command {
	generations := resource[copywriter.Generation]{
		app: a, keys: []string{merchantKey, operatorKey}, path: "/v1/generations", header: "ID CREATED STATE SOURCE TOKENS TEXT",
		row: func(g copywriter.Generation) []string {
			return []string{g.ID.String(), moment(&g.CreatedAt), g.State, string(g.Source), strconv.FormatInt(g.Usage.TotalTokens, 10), g.Text + g.Reason}
		},
		describe: func(g copywriter.Generation) {
			a.fields("Generation", g.ID.String(), "State", g.State, "Phone", g.Phone, "Brief", g.Brief, "Text", g.Text, "Source", string(g.Source), "Detail", g.Detail)
			a.table(tableOf(g.Steps, "BACKEND RESULT TOKENS MS DETAIL", func(s copywriter.Step) []string {
				return []string{s.Backend, s.Result, strconv.FormatInt(s.TotalTokens, 10), strconv.FormatInt(s.Milliseconds, 10), s.Detail}
			}))
		},
	}
	var merchant string
	var caller func() client
	days := formFields{}
	usage := command("usage", "Show tokens and their cost by day, merchant and model", 0, 0, func(ctx context.Context, _ []string) error {
		days["merchant"] = &merchant
		u, err := get[httpapi.TokenUsage](ctx, caller(), "/v1/token-usage", days.query())
		if err != nil {
			return err
		} else if u.Budget != nil {
			a.note("Today %d of %d tokens are spent.", u.Budget.Spent, u.Budget.Limit)
		}
		return a.show(u, func() {
			a.table(tableOf(u.Items, "DAY MERCHANT MODEL CALLS FAILURES TOKENS COST", func(c copywriter.Cost) []string {
				return []string{c.Day, c.Merchant, c.Model, fmt.Sprint(c.Calls), fmt.Sprint(c.Failures), fmt.Sprint(c.TotalTokens), amount(c.Cost)}
			}))
		})
	})
	days.addFlags(usage, dayFlags)
	caller = a.whose(usage, &merchant)
	return group("generation", "See what was written, and what it cost", generations.listCommand("List generations, newest first", nil),
		generations.keyCommand("show ID", "Show one, with each back end's step", http.MethodGet, ""), usage)
}

func (a *app) taskCommand() *cobra.Command {
	tasks := &resource[copytask.Task]{app: a, path: "/v1/generation-tasks", header: "ID CREATED STATE TOTAL PENDING DONE FAILED DEAD", row: func(t copytask.Task) []string {
		return []string{t.ID.String(), moment(&t.CreatedAt), t.State, strconv.Itoa(t.Total), strconv.Itoa(t.Pending), strconv.Itoa(t.Done), strconv.Itoa(t.Failed), strconv.Itoa(t.Dead)}
	}}
	var wait, operator bool
	var limit int
	var key string
	follow := func(ctx context.Context, t copytask.Task, err error) error {
		for err == nil && wait && t.Pending > 0 {
			_ = pause.For(ctx, 250*time.Millisecond) // the next call reports an interruption
			t, err = get[copytask.Task](ctx, tasks.caller(), tasks.pathOf(t.ID.String()), nil)
		}
		return tasks.showOne(t, err)
	}
	fields := formFields{}
	create := command("create FILE", "Have a file's briefs written; its columns are brief, merchant, industry, phone, banned_words and max_parts", 1, 1, func(ctx context.Context, args []string) error {
		t, err := upload[copytask.Task](ctx, tasks.caller(), request{path: tasks.path, idempotencyKey: cmp.Or(key, rand.Text())}, args[0], fields)
		return follow(ctx, t, err)
	})
	fields.addFlags(create, map[string]string{"encoding": fileFlags["encoding"], "sheet": "the workbook's sheet"})
	create.Flags().StringVar(&key, "idempotency-key", "", "a name for this task; run again with the same one, it pays for nothing more")
	show := command("show ID", "Show a task", 1, 1, func(ctx context.Context, args []string) error {
		t, err := get[copytask.Task](ctx, tasks.caller(), tasks.pathOf(args[0]), nil)
		return follow(ctx, t, err)
	})
	for _, cmd := range []*cobra.Command{create, show} {
		cmd.Flags().BoolVar(&wait, "wait", false, "follow the task until it has ended")
	}
	listCmd := command("list", "List tasks, newest first", 0, 0, func(ctx context.Context, _ []string) error {
		return tasks.showList(ctx, tasks.path, url.Values{}, limit)
	})
	items := command("items ID", "List a task's briefs, with their texts", 1, 1, func(ctx context.Context, args []string) error {
		page, err := list[copytask.Item](ctx, tasks.caller(), tasks.pathOf(args[0])+"/items", url.Values{}, limit)
		if err != nil {
			return err
		}
		return showPage(a, page, "POSITION STATE SOURCE REASON BRIEF TEXT", func(item copytask.Item) []string {
			if item.Text == "" {
				item.Text = item.Detail
			}
			return []string{strconv.Itoa(item.Position), item.State, string(item.Source), item.Reason, fmt.Sprintf("%.30s", item.Brief), item.Text}
		})
	})
	cmd := group("task", "Have many briefs written through the queue", create, show, limitFlag(listCmd, &limit), limitFlag(items, &limit))
	cmd.PersistentFlags().BoolVar(&operator, "all-merchants", false, "as an operator, whose files name each brief's merchant")
	cmd.PersistentPreRun = func(*cobra.Command, []string) {
		if tasks.keys = []string{merchantKey, operatorKey}; operator {
			tasks.keys = []string{operatorKey}
		}
	}
	return cmd
}
