package cli

import (
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/audience"
)

func (a *app) contactCommand() *cobra.Command {
	contacts := resource[audience.Contact]{app: a, path: "/v1/contacts", header: "PHONE TAGS CONSENT ATTRIBUTES", row: func(c audience.Contact) []string {
		consent := "none"
		if c.Consent != nil {
			consent = c.Consent.Source + ", " + moment(c.Consent.At)
		}
		var attributes []string
		for _, name := range slices.Sorted(maps.Keys(c.Attributes)) {
			attributes = append(attributes, name+"="+c.Attributes[name])
		}
		return []string{c.Phone, strings.Join(c.Tags, ","), consent, strings.Join(attributes, " ")}
	}}

	var details audience.Details
	var consent audience.Consent
	set := command("set PHONE", "Add a contact, or replace all that is known of one", 1, 1, func(ctx context.Context, args []string) error {
		if consent != (audience.Consent{}) {
			details.Consent = &consent
		}
		return contacts.showOne(submit[audience.Contact](ctx, a.client(merchantKey), http.MethodPut, contacts.pathOf(args[0]), details))
	})
	set.Flags().StringSliceVar(&details.Tags, "tags", nil, "tags, separated by commas")
	pairsFlag(set, "attribute", "an attribute, as `name=value`; may be repeated", &details.Attributes)
	set.Flags().StringVar(&consent.Source, "consent-source", "", "where the person agreed to marketing")
	set.Flags().Func("consent-at", "when, such as 2030-01-31T09:00:00+08:00 (default: now)", setTime(&consent.At))

	return group("contact", "Keep contacts", a.importCommand(), set,
		contacts.listCommand("List contacts", map[string]string{"tag": "only those with this tag", "audience": "only those in this audience"}),
		contacts.keyCommand("show PHONE", "Show a contact", http.MethodGet, ""),
		contacts.keyCommand("delete PHONE", "Delete a contact", http.MethodDelete, ""))
}

func (a *app) importCommand() *cobra.Command {
	fields := formFields{}
	cmd := command("import FILE", "Add a list's rows as contacts, with every column as an attribute", 1, 1, func(ctx context.Context, args []string) error {
		result, err := upload[audience.Imported](ctx, a.client(merchantKey), request{path: "/v1/contacts/import", idempotencyKey: rand.Text()}, args[0], fields)
		if err != nil {
			return err
		}
		return a.show(result, func() {
			a.say("Of %d rows, %d added a contact, %d updated one, and %d could not be read.", result.Total, result.Added, result.Updated, result.Skipped)
			a.sayProblems(result.Tally)
		})
	})
	cmd.Example = "  volley contact import members.xlsx --tags members --consent-source 'sign-up form'"
	fields.addFlags(cmd, fileFlags)
	fields.addFlags(cmd, map[string]string{
		"region":         regionUsage,
		"tags":           "tags for every row, separated by commas",
		"consent-source": "where they agreed to marketing, for rows without a column consent_source",
		"consent-at":     "when, for rows without a column consent_at (default: now)",
		"date-order":     "dmy, mdy or ymd, for dates such as 01/02/2024",
	})
	return cmd
}
