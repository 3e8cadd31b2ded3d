package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/ban"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/rule"
)

const bansPath = "/v1/bans"

// banFlags are those of the commands that ban.
type banFlags struct {
	region, reason, until string
}

func (f *banFlags) addTo(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&f.reason, "reason", "", "why")
	cmd.Flags().Func("for", "a `length` such as 30m, 24h or 7d (default: for good)", func(text string) error {
		length, err := rule.ParseLength(text)
		if f.until = time.Now().Add(length).Format(time.RFC3339Nano); err != nil || length <= 0 {
			return errors.New("not a length above 0, such as 30m, 24h or 7d")
		}
		return nil
	})
	cmd.Flags().StringVar(&f.until, "until", "", "when it ends, such as 2030-01-31T09:00:00+08:00")
	cmd.MarkFlagsMutuallyExclusive("for", "until")
	return cmd
}

func (a *app) banCommand() *cobra.Command {
	var flags banFlags
	add := command("add (phone | ip | merchant) VALUE", "Ban a number, an address or range, or a merchant", 2, 2, func(ctx context.Context, args []string) error {
		body := map[string]string{"kind": args[0], "value": args[1], "region": flags.region, "reason": flags.reason}
		if flags.until != "" {
			body["expires_at"] = flags.until
		}
		b, err := submit[ban.Ban](ctx, a.operator(), http.MethodPost, bansPath, body)
		if err != nil {
			return err
		}
		return a.show(b, func() { a.table(tableOf([]ban.Ban{b}, banHeader, banRow)) })
	})
	add.Example = "  volley ban add ip 198.51.100.0/24 --for 24h --reason 'pumping login codes'"

	var limit int
	listCmd := command("list [KIND [VALUE]]", "List the bans in force, newest first", 0, 2, func(ctx context.Context, args []string) error {
		page, err := a.findBans(ctx, append(args, "", ""), flags.region, limit)
		if err != nil {
			return err
		}
		return showPage(a, page, banHeader, banRow)
	})

	lift := command("lift (ID | KIND VALUE)", "End a ban", 1, 2, func(ctx context.Context, args []string) error {
		id := args[0]
		if len(args) == 2 {
			page, err := a.findBans(ctx, args, flags.region, 0)
			if err != nil {
				return err
			}
			if wanted, err := ban.ParseRange(args[1]); err == nil && args[0] == string(ban.IP) {
				page.Items = slices.DeleteFunc(page.Items, func(b ban.Ban) bool { return b.Value != wanted.String() })
			}
			if len(page.Items) == 0 {
				return fmt.Errorf("there is no ban of exactly that; see volley ban list %s %s", args[0], args[1])
			}
			id = strconv.FormatInt(page.Items[0].ID, 10)
		}
		b, err := act[ban.Ban](ctx, a.operator(), http.MethodDelete, bansPath+"/"+url.PathEscape(id))
		if err != nil {
			return err
		}
		return a.show(b, func() { a.say("Lifted the ban of %s.", b.Value) })
	})

	cmd := group("ban", "Manage bans", flags.addTo(add), flags.addTo(a.banImportCommand(&flags)), limitFlag(listCmd, &limit), lift)
	cmd.PersistentFlags().StringVar(&flags.region, "region", "", "where numbers without a country code are from (default: CN)")
	return cmd
}

func (a *app) findBans(ctx context.Context, kindAndValue []string, region string, limit int) (httpapi.Page[ban.Ban], error) {
	return list[ban.Ban](ctx, a.operator(), bansPath, url.Values{"kind": {kindAndValue[0]}, "value": {kindAndValue[1]}, "region": {region}}, limit)
}

const banHeader = "ID KIND VALUE UNTIL AUTHOR REASON"

func banRow(b ban.Ban) []string {
	return []string{strconv.FormatInt(b.ID, 10), string(b.Kind), b.Value, cmp.Or(moment(b.ExpiresAt), "for good"), b.Author, b.Reason}
}

func (a *app) banImportCommand(flags *banFlags) *cobra.Command {
	fields := formFields{}
	cmd := command("import (phone | ip | merchant) FILE", "Ban all that a file lists", 2, 2, func(ctx context.Context, args []string) error {
		fields["kind"], fields["region"], fields["reason"], fields["expires_at"] = &args[0], &flags.region, &flags.reason, &flags.until
		result, err := upload[httpapi.Import](ctx, a.operator(), request{path: bansPath + "/import"}, args[1], fields)
		return a.showImport(result, err, "made or lengthened a ban")
	})
	fields.addFlags(cmd, fileFlags)
	return cmd
}
