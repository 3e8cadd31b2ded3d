package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/housekeeping"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/usage"
)

// whose adds the flags with which an operator speaks for one merchant, or for all. Its result picks the key.
func (a *app) whose(cmd *cobra.Command, merchant *string) func() client {
	cmd.Flags().StringVar(merchant, "merchant", "", "as an operator: this merchant's, by name or id")
	all := cmd.Flags().Bool("all-merchants", false, "as an operator: every merchant's")
	cmd.MarkFlagsMutuallyExclusive("merchant", "all-merchants")
	return func() client {
		if *merchant != "" || *all {
			return a.operator()
		}
		return a.reader()
	}
}

var dayFlags = map[string]string{"from": "the first day, such as 2030-01-01 (default: the first of the month)", "to": "the last day (default: today)"}

func (a *app) usageCommand() *cobra.Command {
	var merchant string
	fields := formFields{"merchant": &merchant}
	var caller func() client
	cmd := command("usage", "Show billed parts, cost and outcomes by day, merchant and channel", 0, 0, func(ctx context.Context, _ []string) error {
		u, err := get[httpapi.Usage](ctx, caller(), "/v1/usage", fields.query())
		if err != nil {
			return err
		}
		return a.show(u, func() {
			a.note("From %s to %s, in %s.", u.From, u.To, u.Timezone)
			a.table(tableOf(u.Items, "DAY MERCHANT CHANNEL PARTS COST UNKNOWN_PARTS SENT DELIVERED UNDELIVERED FAILED DEAD UNKNOWN", func(r usage.Row) []string {
				return append([]string{r.Day, r.Merchant, r.Channel, strconv.FormatInt(r.Parts, 10), amount(r.Cost)},
					strings.Fields(fmt.Sprint(r.UnknownParts, r.Sent, r.Delivered, r.Undelivered, r.Failed, r.Dead, r.Unknown))...)
			}))
		})
	})
	fields.addFlags(cmd, dayFlags)
	fields.addFlags(cmd, map[string]string{"timezone": "whose days count, such as the carrier's (default: the merchant's, or UTC)"})
	caller = a.whose(cmd, &merchant)
	return cmd
}

func (a *app) retentionCommand() *cobra.Command {
	const path = "/v1/retention"
	showRetention := func(r housekeeping.Retention, err error) error {
		if err != nil {
			return err
		}
		return a.show(r, func() {
			if r.Days == nil {
				a.say("Everything is kept.")
			} else {
				a.say("Batches are deleted %d days after they have ended.", *r.Days)
			}
		})
	}
	show := command("show", "Show how long batches are kept", 0, 0, func(ctx context.Context, _ []string) error {
		return showRetention(get[housekeeping.Retention](ctx, a.operator(), path, nil))
	})
	set := command("set (DAYS | off)", "Delete batches so many days after they have ended, starting now", 1, 1, func(ctx context.Context, args []string) error {
		var r housekeeping.Retention
		if args[0] != "off" && (setNumber(&r.Days)(strings.TrimSuffix(args[0], "d")) != nil || *r.Days < 1) {
			return errors.New("give a number of days from 1, or off to keep everything")
		}
		return showRetention(submit[housekeeping.Retention](ctx, a.operator(), http.MethodPut, path, r))
	})
	return group("retention", "Choose how long batches are kept", show, set)
}

func (a *app) eraseCommand() *cobra.Command {
	var person httpapi.ErasureRequest
	var caller func() client
	cmd := command("erase PHONE", "Erase one person's contact and messages for good; their opt-out stays", 1, 1, func(ctx context.Context, args []string) error {
		person.Phone = args[0]
		erased, err := submit[housekeeping.Erasure](ctx, caller(), http.MethodPost, "/v1/erasures", person)
		if err != nil {
			return err
		}
		return a.show(erased, func() {
			a.fields("Messages erased", strconv.Itoa(erased.Messages), "Contacts erased", strconv.Itoa(erased.Contacts))
		})
	})
	caller = a.whose(cmd, &person.Merchant)
	return cmd
}
