package cli

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/httpapi"
)

func (a *app) promptCommand() *cobra.Command {
	prompts := resource[copywriter.Prompt]{
		app: a, keys: []string{operatorKey}, path: "/v1/prompts", header: "VERSION CREATED AUTHOR TEXT",
		row: func(p copywriter.Prompt) []string {
			return []string{strconv.Itoa(p.Version), moment(&p.CreatedAt), p.Author, p.Text}
		},
		describe: func(p copywriter.Prompt) {
			a.note("Version %d, by %s, is in force.", p.Version, printable(p.Author))
			a.say("%s", p.Text)
		},
	}
	return group("prompt", "Keep the instructions to the model", prompts.listCommand("List its versions, newest first", nil),
		command("show", "Print the version in force", 0, 0, func(ctx context.Context, _ []string) error {
			return prompts.showOne(get[copywriter.Prompt](ctx, prompts.caller(), prompts.pathOf("latest"), nil))
		}),
		command("set FILE", "Put a file's text in force as a new version", 1, 1, func(ctx context.Context, args []string) error {
			text, err := os.ReadFile(args[0])
			if err != nil {
				return err
			}
			return prompts.showOne(submit[copywriter.Prompt](ctx, prompts.caller(), http.MethodPost, prompts.path, httpapi.Wording{Text: string(text)}))
		}),
		prompts.keyCommand("restore VERSION", "Put an earlier version in force again", http.MethodPost, "/restore"))
}

func (a *app) presetCommand() *cobra.Command {
	presets := resource[copywriter.Preset]{app: a, keys: []string{operatorKey}, path: "/v1/presets", header: "INDUSTRY LANGUAGE TEXT", row: func(p copywriter.Preset) []string {
		return []string{p.Industry, p.Language, p.Text}
	}}
	pathOf := func(args []string) string { return presets.pathOf(args[0]) + "/" + url.PathEscape(args[1]) }
	return group("preset", "Keep the texts that stand in when no back end answers", presets.listCommand("List presets", nil),
		command("set INDUSTRY (en | zh) TEXT", "Add or replace a preset", 3, 3, func(ctx context.Context, args []string) error {
			return presets.showOne(submit[copywriter.Preset](ctx, presets.caller(), http.MethodPut, pathOf(args), httpapi.Wording{Text: args[2]}))
		}),
		command("delete INDUSTRY (en | zh)", "Delete a preset", 2, 2, func(ctx context.Context, args []string) error {
			return presets.showOne(act[copywriter.Preset](ctx, presets.caller(), http.MethodDelete, pathOf(args)))
		}))
}

func (a *app) wordCommand() *cobra.Command {
	words := resource[httpapi.Word]{app: a, keys: []string{operatorKey}, path: "/v1/words", header: "WORD", row: func(w httpapi.Word) []string { return []string{w.Word} }}
	var merchant string
	var limit int
	fields := formFields{"merchant": &merchant}
	importCmd := command("import FILE", "Add a file's words, one on each line", 1, 1, func(ctx context.Context, args []string) error {
		result, err := upload[httpapi.Import](ctx, words.caller(), request{path: words.path}, args[0], fields)
		return a.showImport(result, err, "added a word")
	})
	fields.addFlags(importCmd, map[string]string{"encoding": fileFlags["encoding"]})
	cmd := group("word", "Keep the words that no text may hold", importCmd,
		command("add WORD...", "Add words or phrases", 1, pageSize, func(ctx context.Context, args []string) error {
			result, err := submit[httpapi.Import](ctx, words.caller(), http.MethodPost, words.path, httpapi.Words{Merchant: merchant, Words: args})
			return a.showImport(result, err, "added a word")
		}),
		command("remove WORD", "Take a word off its list", 1, 1, func(ctx context.Context, args []string) error {
			return words.showOne(call[httpapi.Word](ctx, words.caller(), request{method: http.MethodDelete, path: words.pathOf(args[0]), query: url.Values{"merchant": {merchant}}}))
		}),
		limitFlag(command("list", "List words", 0, 0, func(ctx context.Context, _ []string) error {
			return words.showList(ctx, words.path, url.Values{"merchant": {merchant}}, limit)
		}), &limit))
	cmd.PersistentFlags().StringVar(&merchant, "merchant", "", "this merchant's own list, by name or id (default: the list for all)")
	return cmd
}
