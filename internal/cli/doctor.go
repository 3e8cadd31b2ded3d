package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/doctor"
	"github.com/volley/volley/internal/httpapi"
)

func (a *app) doctorCommand() *cobra.Command {
	return command("doctor", "Check the roles' settings and the servers, and say what to mend", 0, 0, func(ctx context.Context, _ []string) error {
		findings := doctor.Examine(ctx, a.environ)
		err := a.show(httpapi.Page[doctor.Finding]{Items: findings}, func() {
			for _, f := range findings {
				if a.say("%-8s %-11s %s", f.Level, f.Subject, f.Detail); f.Cure != "" {
					a.say("%20s %s", "", f.Cure)
				}
			}
		})
		if err == nil && slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Fault }) {
			return errors.New("there are faults to mend")
		}
		return err
	})
}
