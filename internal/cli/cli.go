// Package cli is the command line. But for the commands that work on the
// servers themselves, it does nothing that the API cannot.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/caarlos0/env/v11"
	"github.com/spf13/cobra"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/httpapi"
)

// app is one run of the command line.
type app struct {
	environ []string
	// out gets results, and progress everything else.
	out, progress io.Writer
	asJSON        bool
}

// Run runs one command, and returns its exit status.
func Run(ctx context.Context, args, environ []string, stdout, stderr io.Writer) int {
	a := &app{environ: environ, out: stdout, progress: stderr}
	root := &cobra.Command{
		Use:   "volley",
		Short: "Batch SMS that accounts for every recipient",
		Long: `Batch SMS that accounts for every recipient.

Commands reach the API at VOLLEY_URL, with a merchant's VOLLEY_API_KEY or an
operator's VOLLEY_OPERATOR_KEY. "volley dev" starts all of it on this machine.`,
		SilenceErrors: true, SilenceUsage: true,
	}
	root.PersistentFlags().BoolVar(&a.asJSON, "json", false, "print the API's own object")
	root.AddCommand(
		a.sendCommand(), a.batchCommand(), a.messageCommand(), a.dlqCommand(), a.merchantCommand(), a.keyCommand(),
		a.contactCommand(), a.audienceCommand(), a.templateCommand(), a.optOutCommand(), a.usageCommand(), a.retentionCommand(), a.eraseCommand(),
		a.consoleCommand(), a.auditCommand(), a.channelCommand(), a.replyCommand(), a.webhookCommand(),
		a.draftCommand(), a.generationCommand(), a.taskCommand(), a.promptCommand(), a.presetCommand(), a.wordCommand(),
		a.scheduleCommand(), a.couponCommand(), a.ruleCommand(), a.banCommand(), a.quotaCommand(), a.devCommand(), a.demoCommand(), a.migrateCommand(), a.doctorCommand(), a.operatorCommand(),
	)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetFlagErrorFunc(usageError)

	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if problem, ok := errors.AsType[*httpapi.Problem](err); ok {
		if a.asJSON {
			_ = a.show(problem, nil)
		}
		err = fmt.Errorf("%w (%s)", err, strings.TrimSuffix(problem.Code+": "+problem.Cause, ": "))
	}
	a.note("volley: %v", err)
	return 1
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nUsage: %s\nSee %s --help", err, cmd.UseLine(), cmd.CommandPath())
}

// command makes a command that takes from least to most arguments.
func command(use, short string, least, most int, run func(ctx context.Context, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < least || len(args) > most {
				return usageError(cmd, errors.New("wrong number of arguments"))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), args) },
	}
}

// group makes a command that only holds others, and fails on a word that is not one of them.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// setText and setNumber fill a field that stays nil unless its flag is given.
func setText(into **string) func(string) error {
	return func(value string) error { *into = &value; return nil }
}

func setNumber[T int | int64](into **T) func(string) error {
	return func(value string) error {
		number, err := strconv.ParseInt(value, 10, 64)
		if *into = new(T(number)); err != nil {
			return errors.New("not a whole number")
		}
		return nil
	}
}

func setTime(into **time.Time) func(string) error {
	return func(value string) error {
		moment, err := time.Parse(time.RFC3339, value)
		if *into = &moment; err != nil {
			return errors.New("not a time with its zone, such as 2030-01-31T09:00:00+08:00")
		}
		return nil
	}
}

// pairsFlag adds a flag that may be repeated. Unlike pflag's own, it leaves commas and quotes in a value alone.
func pairsFlag(cmd *cobra.Command, flag, usage string, into *map[string]string) {
	cmd.Flags().Func(flag, usage, func(pair string) error {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return errors.New("not name=value")
		} else if *into == nil {
			*into = map[string]string{}
		}
		(*into)[name] = value
		return nil
	})
}

func (a *app) setting(name string) string { return env.ToMap(a.environ)[name] }

const (
	merchantKey = "VOLLEY_API_KEY"
	operatorKey = "VOLLEY_OPERATOR_KEY"
)

// client calls the API with the first of the named keys that is set.
func (a *app) client(keys ...string) client {
	c := client{url: cmp.Or(a.setting("VOLLEY_URL"), "http://"+volley.DefaultListen), keyName: keys[0], transport: http.DefaultTransport}
	for _, name := range keys {
		c.key = cmp.Or(c.key, a.setting(name))
	}
	return c
}

// reader sees the merchant's own batches or, with only an operator's key, everybody's.
func (a *app) reader() client   { return a.client(merchantKey, operatorKey) }
func (a *app) operator() client { return a.client(operatorKey) }
