package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/httpapi"
)

func (a *app) channelCommand() *cobra.Command {
	channels := resource[channel.Status]{
		app: a, keys: []string{operatorKey}, path: "/v1/channels", header: "NAME STATE WORKERS RATE WINDOW PRICE FROM CARRIES DETAIL",
		row: func(c channel.Status) []string {
			rate := rateOf(c.Rate)
			if c.Rate != c.URLRate {
				rate += fmt.Sprintf(" (its URL: %s)", rateOf(c.URLRate))
			}
			return []string{c.Name, c.State, tallyOf(c.Workers), rate, strconv.Itoa(c.Window), amount(c.Price), c.From,
				strings.Join(slices.Concat(c.Prefixes, c.Categories, c.Merchants), ","), c.Detail}
		},
	}
	rate := command("rate NAME (PARTS | default)", "Set a channel's parts a second, or go back to its URL's", 2, 2, func(ctx context.Context, args []string) error {
		var pace httpapi.Pace
		if args[1] != "default" {
			parts, err := strconv.ParseFloat(args[1], 64)
			if pace.Rate = &parts; err != nil || parts <= 0 {
				return errors.New("give the parts a second, above 0, or default; to stop a channel, pause it")
			}
		}
		return channels.showOne(submit[channel.Status](ctx, channels.caller(), http.MethodPut, channels.pathOf(args[0])+"/rate", pace))
	})
	return group("channel", "See and steer the workers' channels", channels.listCommand("List channels, in their failover order", nil), rate,
		channels.keyCommand("pause NAME", "Send nothing through a channel", http.MethodPost, "/pause"),
		channels.keyCommand("resume NAME", "Lift a pause", http.MethodPost, "/resume"))
}

func rateOf(rate float64) string {
	if rate == 0 {
		return "unlimited"
	}
	return amount(rate)
}
