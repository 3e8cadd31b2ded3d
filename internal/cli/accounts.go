package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/quota"
)

// merchantFlags adds the settings' flags to cmd, and fills changes from those that are given.
func merchantFlags(cmd *cobra.Command, changes *merchant.Changes) *pflag.FlagSet {
	flags := cmd.Flags()
	flags.Func("region", "the `country` of numbers without a country code (at first CN)", setText(&changes.Region))
	flags.Func("timezone", "an IANA time `zone`, such as Asia/Shanghai (at first UTC)", setText(&changes.Timezone))
	flags.Func("signature", "the `name` put before texts to mainland China, as 【name】", setText(&changes.Signature))
	flags.Func("sender", "its own `sender`, a number or a name, in place of each channel's from", setText(&changes.Sender))
	flags.Func("sending-hours", "when marketing goes, where the recipient is: a `range` such as 09:00-21:00, or any, or default", setText(&changes.Hours))
	flags.Func("opt-out-notice", "the `words` that end each marketing text, or none, or default", setText(&changes.Notice))
	flags.Func("daily-quota", "the most `parts` a day (at first 1000000)", setNumber(&changes.DailyQuota))
	flags.Func("token-budget", "the most AI `tokens` a day (at first 10000000)", setNumber(&changes.TokenBudget))
	flags.Func("test-phones", "its own `numbers`, separated by commas, for test sends", func(value string) error {
		changes.TestPhones = new(strings.FieldsFunc(value, func(r rune) bool { return r == ',' }))
		return nil
	})
	return flags
}

func merchantPath(idOrName string) string { return "/v1/merchants/" + url.PathEscape(idOrName) }

func (a *app) merchantCommand() *cobra.Command {
	var changes merchant.Changes
	create := command("create NAME", "Add a merchant, and print its first key", 1, 1, func(ctx context.Context, args []string) error {
		changes.Name = &args[0]
		created, err := submit[httpapi.NewMerchant](ctx, a.operator(), http.MethodPost, "/v1/merchants", changes)
		if err != nil {
			return err
		}
		a.noteSecret(created.Secret)
		return a.show(created, func() { a.describeMerchant(created.Merchant, "Key", created.Secret) })
	})
	merchantFlags(create, &changes)

	showMerchant := func(m merchant.Merchant, err error) error {
		if err != nil {
			return err
		}
		return a.show(m, func() { a.describeMerchant(m) })
	}
	update := command("update MERCHANT", "Change a merchant, by name or id", 1, 1, func(ctx context.Context, args []string) error {
		return showMerchant(submit[merchant.Merchant](ctx, a.operator(), http.MethodPatch, merchantPath(args[0]), changes))
	})
	merchantFlags(update, &changes).Func("name", "a new `name`", setText(&changes.Name))
	show := command("show MERCHANT", "Show a merchant, by name or id", 1, 1, func(ctx context.Context, args []string) error {
		return showMerchant(get[merchant.Merchant](ctx, a.operator(), merchantPath(args[0]), nil))
	})

	var limit int
	listCmd := command("list", "List merchants", 0, 0, func(ctx context.Context, _ []string) error {
		page, err := list[merchant.Merchant](ctx, a.operator(), "/v1/merchants", url.Values{}, limit)
		if err != nil {
			return err
		}
		return showPage(a, page, "ID NAME REGION TIMEZONE DAILY_QUOTA SIGNATURE", func(m merchant.Merchant) []string {
			return []string{m.ID.String(), m.Name, m.Region, m.Timezone, strconv.FormatInt(m.DailyQuota, 10), m.Signature}
		})
	})
	return group("merchant", "Manage merchants", create, limitFlag(listCmd, &limit), show, update)
}

func (a *app) describeMerchant(m merchant.Merchant, more ...string) {
	a.fields(append([]string{
		"Merchant", m.ID.String(), "Name", m.Name, "Region", m.Region, "Time zone", m.Timezone,
		"Daily quota", strconv.FormatInt(m.DailyQuota, 10), "Token budget", strconv.FormatInt(m.TokenBudget, 10), "Signature", m.Signature, "Sender", m.Sender,
		"Sending hours", m.Hours, "Opt-out notice", m.Notice, "Test phones", strings.Join(m.TestPhones, ", "),
	}, more...)...)
}

func (a *app) quotaCommand() *cobra.Command {
	return command("quota [MERCHANT]", "Show today's quota: your own, or as an operator a merchant's", 0, 1, func(ctx context.Context, args []string) error {
		c, path := a.client(merchantKey), "/v1/quota"
		if len(args) > 0 {
			c, path = a.operator(), merchantPath(args[0])+"/quota"
		}
		q, err := get[quota.Status](ctx, c, path, nil)
		if err != nil {
			return err
		} else if q.Sandbox {
			a.note("These are the sandbox's counts, which are kept apart.")
		}
		return a.show(q, func() {
			a.fields("Day", q.Day, "Used", fmt.Sprintf("%d of %d parts", q.Used, q.Limit),
				"Left", fmt.Sprintf("%d, and %d more for login codes", q.BulkRemaining, q.Remaining-q.BulkRemaining), "Starts again", moment(&q.ResetsAt))
		})
	})
}

func (a *app) keyCommand() *cobra.Command {
	var holder httpapi.KeyRequest
	create := command("create (--merchant M | --operator NAME)", "Make a key, and print it", 0, 0, func(ctx context.Context, _ []string) error {
		key, err := submit[access.NewKey](ctx, a.operator(), http.MethodPost, "/v1/keys", holder)
		if err != nil {
			return err
		}
		return a.showNewKey(key)
	})
	create.Flags().StringVar(&holder.Merchant, "merchant", "", "the merchant's name or id")
	create.Flags().StringVar(&holder.Operator, "operator", "", "the operator's name")
	create.MarkFlagsOneRequired("merchant", "operator")

	var limit int
	listCmd := command("list", "List keys, without their secrets", 0, 0, func(ctx context.Context, _ []string) error {
		page, err := list[access.Key](ctx, a.operator(), "/v1/keys", url.Values{"merchant": {holder.Merchant}}, limit)
		if err != nil {
			return err
		}
		return showPage(a, page, "ID KEY HOLDER CREATED REVOKED", func(k access.Key) []string {
			return []string{k.ID.String(), k.Hint + "…", k.HolderName, moment(&k.CreatedAt), moment(k.RevokedAt)}
		})
	})
	listCmd.Flags().StringVar(&holder.Merchant, "merchant", "", "only this merchant's, by name or id")

	revoke := command("revoke ID", "End a key, at once and for good", 1, 1, func(ctx context.Context, args []string) error {
		key, err := act[access.Key](ctx, a.operator(), http.MethodPost, "/v1/keys/"+url.PathEscape(args[0])+"/revoke")
		if err != nil {
			return err
		}
		return a.show(key, func() { a.say("Revoked %s…, a key of %s.", key.Hint, key.HolderName) })
	})
	return group("key", "Manage API keys", create, limitFlag(listCmd, &limit), revoke)
}

// showNewKey puts the secret alone on standard output, for a script to take.
func (a *app) showNewKey(key access.NewKey) error {
	a.noteSecret(key.Secret)
	return a.show(key, func() { a.say("%s", key.Secret) })
}

func (a *app) noteSecret(secret string) {
	if secret == "" {
		a.note("The key was made, but the answer that held it was lost. Revoke it, and make another with volley key create.")
	} else {
		a.note("Keep this key now: it is not shown again.")
	}
}
