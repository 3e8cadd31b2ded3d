package cli

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/inbound"
	"github.com/volley/volley/internal/optout"
)

func (a *app) replyCommand() *cobra.Command {
	replies := resource[inbound.Reply]{
		app: a, keys: []string{merchantKey, operatorKey}, path: "/v1/replies", header: "RECEIVED PHONE INTENT MESSAGE TEXT",
		row: func(r inbound.Reply) []string {
			return []string{moment(&r.ReceivedAt), r.Phone, string(r.Intent), r.MessageID, r.Text}
		},
	}
	unassigned := command("unassigned", "As an operator, list the replies that no merchant was given", 0, 0, func(ctx context.Context, _ []string) error {
		replies.keys = []string{operatorKey}
		return replies.showList(ctx, replies.path, map[string][]string{"unassigned": {"true"}}, pageSize)
	})
	return group("reply", "Read what people have written back", unassigned,
		replies.listCommand("List replies, newest first", map[string]string{"phone": "only this number's"}))
}

func (a *app) optOutCommand() *cobra.Command {
	optOuts := resource[optout.OptOut]{app: a, path: "/v1/opt-outs", header: "PHONE SOURCE SINCE", row: func(o optout.OptOut) []string {
		return []string{o.Phone, string(o.Source), moment(&o.CreatedAt)}
	}}
	fields := formFields{}
	importCmd := command("import FILE", "Stop marketing to all that a file lists", 1, 1, func(ctx context.Context, args []string) error {
		result, err := upload[httpapi.Import](ctx, optOuts.caller(), request{path: optOuts.path + "/import"}, args[0], fields)
		return a.showImport(result, err, "added an opt-out")
	})
	fields.addFlags(importCmd, fileFlags)
	fields.addFlags(importCmd, map[string]string{"region": regionUsage})
	export := a.csvCommand("export", "Write the opt-outs as CSV", 0, optOuts.caller, func([]string) string { return optOuts.path + "/export" }, nil)

	return group("optout", "Keep the numbers that want no marketing", optOuts.listCommand("List opt-outs", nil), importCmd, export,
		optOuts.keyCommand("add PHONE", "Stop marketing to a number, also what is queued", http.MethodPut, ""),
		optOuts.keyCommand("show PHONE", "Show a number's opt-out", http.MethodGet, ""),
		optOuts.keyCommand("remove PHONE", "Undo an opt-out that you have entered", http.MethodDelete, ""))
}
