package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volley/volley/examples"
	"github.com/volley/volley/internal/batch"
)

// demoSettings slow the sandbox down enough to watch, and hurry the retries.
var demoSettings = []string{"VOLLEY_CHANNELS=sandbox://?rate=200", "VOLLEY_RETRY_DELAYS=200ms,200ms,200ms", "VOLLEY_LOG_LEVEL=error"}

func (a *app) demoCommand() *cobra.Command {
	return command("demo", "Send a sample list through private servers and the sandbox", 0, 0, func(ctx context.Context, _ []string) error {
		dir, err := os.MkdirTemp("", "volley-demo-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		list := filepath.Join(dir, "customers.csv")
		if err := os.WriteFile(list, examples.Customers, 0o600); err != nil {
			return err
		}
		err = a.runDev(ctx, dev{dir: dir, listen: "127.0.0.1:0", environ: demoSettings}, func(ctx context.Context, settings []string) error {
			return (&demo{app: &app{environ: settings, out: a.out, progress: a.progress}, list: list}).play(ctx)
		})
		if err == nil {
			a.say("\nEverything has been stopped and removed. To try it yourself: volley dev")
		}
		return err
	})
}

// demo types the commands that a user would.
type demo struct {
	*app
	list string
}

func (d *demo) play(ctx context.Context) error {
	err := d.step(ctx, "A list goes in. The sandbox stands in for the carrier, and fails a few numbers on purpose.",
		"send", d.list, "--category", "notification", "--text", "Hi {{name}}, order {{order}} has shipped.", "--wait")
	if err != nil {
		return err
	}
	batches, err := list[batch.Batch](ctx, d.reader(), "/v1/batches", map[string][]string{}, 1)
	if err != nil {
		return err
	}
	id := batches.Items[0].ID.String()
	for _, step := range [][]string{
		{"Each message keeps its exact text.", "batch", "messages", id, "--state", "sent", "--limit", "4"},
		{"One failed its first try and all three retries.", "dlq", "list"},
		{"The carrier has recovered, so an operator replays it.", "dlq", "replay", "--all"},
		{"Now it is sent, and every row is accounted for.", "batch", "show", id, "--wait"},
		{"Replaying again sends nothing.", "dlq", "replay", "--all"},
	} {
		if err := d.step(ctx, step[0], step[1:]...); err != nil {
			return err
		}
	}

	before := batches.Items[0].Counts
	after, err := getBatch(ctx, d.reader(), id)
	if err == nil && (before[batch.Dead] != 1 || after.Counts[batch.Sent] != before[batch.Sent]+1) {
		return fmt.Errorf("the dead letter was not replayed: %s", countsOf(after))
	}
	return err
}

func (d *demo) step(ctx context.Context, comment string, args ...string) error {
	typed := slices.Clone(args)
	for i, arg := range typed {
		if arg == d.list {
			typed[i] = "examples/customers.csv"
		} else if strings.Contains(arg, " ") {
			typed[i] = "'" + arg + "'"
		}
	}
	d.say("\n# %s\n$ volley %s", comment, strings.Join(typed, " "))
	if Run(ctx, args, d.environ, d.out, d.progress) != 0 {
		return errors.New("the demo stopped there")
	}
	return nil
}
