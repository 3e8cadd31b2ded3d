package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/rule"
)

func rulePath(name string) string { return "/v1/rules/" + url.PathEscape(name) }

func ruleFlags(cmd *cobra.Command, c *rule.Changes) *cobra.Command {
	flags := cmd.Flags()
	flags.Func("route", "limit calls: a `route` such as 'POST /v1/batches', or '*', admin or login", setText(&c.Route))
	flags.Func("category", "limit messages: a `category`, or '*'", setText(&c.Category))
	flags.Func("dimension", "`what` is counted apart: phone, merchant, ip or global", setText(&c.Dimension))
	flags.Func("algorithm", "the `name`: sliding_window (at first), fixed_window, token_bucket or leaky_bucket", setText(&c.Algorithm))
	flags.Func("limit", "the `count` in a window", setNumber(&c.Limit))
	flags.Func("window", "a `length` such as 30s, 10m or 24h", setText(&c.Window))
	flags.Func("burst", "a bucket's `size`", setNumber(&c.Burst))
	flags.Func("merchant", "for this `merchant` alone, by name or id", setText(&c.Merchant))
	flags.Func("percent", "for this `share` of merchants (at first 100)", setNumber(&c.Percent))
	flags.Func("starts-at", "a `time` such as 2030-01-31T09:00:00+08:00", setText(&c.StartsAt))
	flags.Func("ends-at", "a `time` in the same form", setText(&c.EndsAt))
	flags.BoolFunc("shadow", "only count what it would refuse; --shadow=false enforces it", func(value string) error {
		shadow, err := strconv.ParseBool(value)
		c.Shadow = &shadow
		return err
	})
	return cmd
}

func (a *app) ruleCommand() *cobra.Command {
	var changes rule.Changes
	create := command("create NAME (--route R | --category C) --dimension D --limit N --window W", "Add a rule", 1, 1, func(ctx context.Context, args []string) error {
		return a.showVersion(submit[rule.Version](ctx, a.operator(), http.MethodPost, "/v1/rules", httpapi.NewRule{Name: args[0], Changes: changes}))
	})
	create.Example = "  volley rule create codes-daily --category verification --dimension phone --limit 10 --window 24h"
	update := command("update NAME", "Change a rule; its counts stay", 1, 1, func(ctx context.Context, args []string) error {
		return a.showVersion(submit[rule.Version](ctx, a.operator(), http.MethodPatch, rulePath(args[0]), changes))
	})
	show := command("show NAME", "Show a rule", 1, 1, func(ctx context.Context, args []string) error {
		return a.showVersion(get[rule.Version](ctx, a.operator(), rulePath(args[0]), nil))
	})
	remove := command("delete NAME", "Delete a rule; its history stays", 1, 1, func(ctx context.Context, args []string) error {
		return a.showVersion(call[rule.Version](ctx, a.operator(), request{method: http.MethodDelete, path: rulePath(args[0])}))
	})

	var pending bool
	listCmd := command("list", "List the rules in force", 0, 0, func(ctx context.Context, _ []string) error {
		query := url.Values{}
		if pending {
			query.Set("state", rule.Pending)
		}
		return a.listVersions(ctx, "/v1/rules", query)
	})
	listCmd.Flags().BoolVar(&pending, "pending", false, "the changes that wait for approval instead")
	history := command("history NAME", "List a rule's versions", 1, 1, func(ctx context.Context, args []string) error {
		return a.listVersions(ctx, rulePath(args[0])+"/versions", url.Values{})
	})

	var to httpapi.Rollback
	rollBack := command("rollback NAME", "Go back to an earlier version", 1, 1, func(ctx context.Context, args []string) error {
		return a.showVersion(submit[rule.Version](ctx, a.operator(), http.MethodPost, rulePath(args[0])+"/rollback", to))
	})
	rollBack.Flags().IntVar(&to.Version, "to", 0, "the version (default: the one before the last)")
	decide := func(verb, short string) *cobra.Command {
		return command(verb+" NAME VERSION", short, 2, 2, func(ctx context.Context, args []string) error {
			path := rulePath(args[0]) + "/versions/" + url.PathEscape(args[1]) + "/" + verb
			return a.showVersion(call[rule.Version](ctx, a.operator(), request{method: http.MethodPost, path: path}))
		})
	}

	return group("rule", "Manage the limit rules", ruleFlags(create, &changes), ruleFlags(update, &changes), listCmd, show, remove, history, rollBack,
		decide("approve", "Apply another operator's change"), decide("reject", "Turn a change down"), a.refusalsCommand())
}

func (a *app) listVersions(ctx context.Context, path string, query url.Values) error {
	page, err := list[rule.Version](ctx, a.operator(), path, query, 0)
	if err != nil {
		return err
	}
	return showPage(a, page, versionHeader, versionRow)
}

func (a *app) showVersion(v rule.Version, err error) error {
	if err != nil {
		return err
	}
	if v.State == rule.Pending {
		a.note("This waits for another operator: volley rule approve %s %d", v.Name, v.Number)
	}
	return a.show(v, func() { a.table(tableOf([]rule.Version{v}, versionHeader, versionRow)) })
}

const versionHeader = "NAME VERSION STATE AUTHOR ON PER LIMIT NOTES"

func versionRow(v rule.Version) []string {
	row := []string{v.Name, strconv.Itoa(v.Number), v.State, v.Author}
	if v.Spec == nil {
		return append(row, "", "", "", "deleted")
	}
	s := v.Spec
	on := s.Category + " messages"
	if s.Route != "" {
		on = s.Route + " calls"
	}
	notes := []string{s.Algorithm}
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	note(s.Burst > 0, "burst %d", s.Burst)
	note(s.Shadow, "shadow")
	note(s.MerchantID != nil, "merchant %s", s.MerchantID)
	note(s.Percent < 100, "%d%% of merchants", s.Percent)
	note(s.StartsAt != nil, "from %s", moment(s.StartsAt))
	note(s.EndsAt != nil, "until %s", moment(s.EndsAt))
	note(v.Decider != "", "decided by %s", v.Decider)
	return append(row, on, string(s.Dimension), fmt.Sprintf("%d in %s", s.Limit, s.Window), strings.Join(notes, ", "))
}

func (a *app) refusalsCommand() *cobra.Command {
	var days int
	cmd := command("refusals [NAME]", "Count refusals by rule and day", 0, 1, func(ctx context.Context, args []string) error {
		page, err := get[httpapi.Page[rule.Refusals]](ctx, a.operator(), "/v1/refusals", url.Values{"rule": {cmp.Or(args...)}, "days": {strconv.Itoa(days)}})
		if err != nil {
			return err
		}
		return showPage(a, page, "DAY RULE REFUSED SHADOWED", func(r rule.Refusals) []string {
			return []string{r.Day, r.Rule, strconv.FormatInt(r.Refused, 10), strconv.FormatInt(r.Shadowed, 10)}
		})
	})
	cmd.Flags().IntVar(&days, "days", 7, "how far back, in days of UTC")
	return cmd
}
