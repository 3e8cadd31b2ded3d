package cli

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/httpapi"
)

func couponFlags(cmd *cobra.Command, changes *coupon.Changes) *cobra.Command {
	flags := cmd.Flags()
	flags.Func("stock", "how many `codes` there are in all", setNumber(&changes.Stock))
	flags.Func("per-user-limit", "the most `codes` for one number (at first 1)", setNumber(&changes.PerUserLimit))
	flags.Func("starts-at", "the `time` from which it is valid, such as 2030-01-31T09:00:00+08:00", setTime(&changes.StartsAt))
	flags.Func("ends-at", "the `time` at which it ends", setTime(&changes.EndsAt))
	return cmd
}

func (a *app) couponCommand() *cobra.Command {
	coupons := resource[coupon.Coupon]{app: a, path: "/v1/coupons", header: "ID NAME STOCK REMAINING REDEEMED PER_USER STARTS ENDS", row: func(c coupon.Coupon) []string {
		return []string{
			c.ID.String(), c.Name, strconv.Itoa(c.Stock), strconv.Itoa(c.Remaining), strconv.Itoa(c.Redeemed), strconv.Itoa(c.PerUserLimit),
			moment(c.StartsAt), moment(c.EndsAt),
		}
	}}
	codes := resource[coupon.Code]{app: a, path: "/v1/coupon-codes", header: "CODE COUPON ISSUED REDEEMED", row: func(c coupon.Code) []string {
		return []string{c.Code, c.CouponID.String(), moment(&c.CreatedAt), moment(c.RedeemedAt)}
	}}

	var changes coupon.Changes
	create := command("create NAME --stock N", "Add a coupon", 1, 1, func(ctx context.Context, args []string) error {
		changes.Name = &args[0]
		return coupons.showOne(submit[coupon.Coupon](ctx, a.client(merchantKey), http.MethodPost, coupons.path, changes))
	})
	update := command("update ID", "Change a coupon", 1, 1, func(ctx context.Context, args []string) error {
		return coupons.showOne(submit[coupon.Coupon](ctx, a.client(merchantKey), http.MethodPatch, coupons.pathOf(args[0]), changes))
	})
	update.Flags().Func("name", "a new `name`", setText(&changes.Name))

	return group("coupon", "Keep coupons, and claim and redeem their codes", couponFlags(create, &changes), couponFlags(update, &changes),
		coupons.listCommand("List coupons, newest first", nil), coupons.keyCommand("show ID", "Show a coupon", http.MethodGet, ""),
		command("claim ID PHONE", "Claim a code for a number", 2, 2, func(ctx context.Context, args []string) error {
			return codes.showOne(submit[coupon.Code](ctx, a.client(merchantKey), http.MethodPost, coupons.pathOf(args[0])+"/claims", httpapi.ClaimRequest{Phone: args[1]}))
		}),
		command("codes ID PHONE", "List a number's codes", 2, 2, func(ctx context.Context, args []string) error {
			page, err := get[httpapi.Page[coupon.Code]](ctx, a.client(merchantKey), coupons.pathOf(args[0])+"/claims", url.Values{"phone": {args[1]}})
			if err != nil {
				return err
			}
			return showPage(a, page, codes.header, codes.row)
		}),
		codes.keyCommand("check CODE", "Look a code up, and leave it as it is", http.MethodGet, ""),
		codes.keyCommand("redeem CODE", "Use a code up", http.MethodPost, "/redeem"))
}
