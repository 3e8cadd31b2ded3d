package cli

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/audit"
	"github.com/volley/volley/internal/httpapi"
)

func consoleLink(ctx context.Context, c client) (string, error) {
	link, err := act[httpapi.ConsoleLink](ctx, c, http.MethodPost, "/v1/console-links")
	return strings.TrimSuffix(c.url, "/") + link.Path, err
}

func (a *app) consoleCommand() *cobra.Command {
	return command("console", "Print a link that logs in to the console, once and within an hour", 0, 0, func(ctx context.Context, _ []string) error {
		link, err := consoleLink(ctx, a.client(operatorKey, merchantKey))
		if err != nil {
			return err
		}
		return a.show(map[string]string{"url": link}, func() { a.say("%s", link) })
	})
}

func (a *app) auditCommand() *cobra.Command {
	entries := resource[audit.Entry]{app: a, keys: []string{operatorKey, merchantKey}, path: "/v1/audit-log", header: "WHEN WHO ACTION TARGET DETAIL", row: func(e audit.Entry) []string {
		return []string{moment(&e.CreatedAt), cmp.Or(e.Operator, e.Merchant), e.Action, e.Target, e.Detail}
	}}
	return group("audit", "See who changed what", entries.listCommand("List changes, newest first", nil))
}
