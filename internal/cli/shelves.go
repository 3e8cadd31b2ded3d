package cli

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/volley/volley/internal/batch"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/audience"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/template"
)

// shelfCommand makes the commands for a kind of saved thing, whose content addFlags fills.
func shelfCommand[View, Content any](
	r resource[View], noun, short string, named func(httpapi.Saved, Content) View, addFlags func(*cobra.Command, *Content),
) *cobra.Command {
	var content Content
	create := command("create NAME", "Save a new "+noun, 1, 1, func(ctx context.Context, args []string) error {
		return r.showOne(submit[View](ctx, r.client(merchantKey), http.MethodPost, r.path, named(httpapi.Saved{Name: args[0]}, content)))
	})
	replace := command("replace NAME", "Replace the whole of one "+noun, 1, 1, func(ctx context.Context, args []string) error {
		return r.showOne(submit[View](ctx, r.client(merchantKey), http.MethodPut, r.pathOf(args[0]), content))
	})
	addFlags(create, &content)
	addFlags(replace, &content)
	return group(noun, short, create, replace, r.listCommand("List "+noun+"s", nil),
		r.keyCommand("show NAME", "Show one "+noun, http.MethodGet, ""), r.keyCommand("delete NAME", "Delete one "+noun, http.MethodDelete, ""))
}

func (a *app) templateCommand() *cobra.Command {
	templates := resource[httpapi.Template]{app: a, path: "/v1/templates", header: "NAME APPROVED_ON TEXT", row: func(t httpapi.Template) []string {
		return []string{t.Name, strings.Join(slices.Sorted(maps.Keys(t.Channels)), ","), t.Text}
	}}
	named := func(saved httpapi.Saved, t template.Content) httpapi.Template {
		return httpapi.Template{Saved: saved, Content: t}
	}
	return shelfCommand(templates, "template", "Keep texts to send by name", named, func(cmd *cobra.Command, t *template.Content) {
		t.Channels = batch.Approvals{}
		cmd.Flags().StringVar(&t.Text, "text", "", "the message; {{name}} stands for a column or a variable")
		_ = cmd.MarkFlagRequired("text")
		cmd.Flags().Func("approved", "a carrier's approved template, as `channel=code[,sign name]`; may be repeated", func(value string) error {
			t.Channels.Add(value)
			return nil
		})
	})
}

func (a *app) audienceCommand() *cobra.Command {
	audiences := resource[httpapi.Audience]{
		app: a, path: "/v1/audiences", header: "NAME FILTER",
		row: func(saved httpapi.Audience) []string { return []string{saved.Name, saved.Describe()} },
		describe: func(saved httpapi.Audience) {
			count := ""
			if saved.Contacts != nil {
				count = strconv.Itoa(*saved.Contacts)
			}
			a.fields("Audience", saved.Name, "Filter", saved.Describe(), "Contacts", count)
		},
	}
	named := func(saved httpapi.Saved, f audience.Filter) httpapi.Audience {
		return httpapi.Audience{Saved: saved, Filter: f}
	}
	return shelfCommand(audiences, "audience", "Keep filters over contacts, to send to by name", named, func(cmd *cobra.Command, f *audience.Filter) {
		cmd.Example = "  volley audience " + cmd.Name() + " gold --tags members --without-tags staff --where 'points>=1000' --where city=Shanghai"
		flags := cmd.Flags()
		flags.StringSliceVar(&f.Tags, "tags", nil, "has all of these tags")
		flags.StringSliceVar(&f.AnyTags, "any-tags", nil, "has at least one of these")
		flags.StringSliceVar(&f.WithoutTags, "without-tags", nil, "has none of these")
		flags.StringVar(&f.ConsentSource, "consent-source", "", "agreed to marketing there")
		flags.Func("consented-after", "agreed after this `time`", setTime(&f.ConsentedAfter))
		flags.Func("where", "a `condition` on an attribute, with =, !=, <, <=, >, >= or contains; may be repeated", func(text string) error {
			condition, err := audience.ParseCondition(text)
			f.Where = append(f.Where, condition)
			return err
		})
	})
}
