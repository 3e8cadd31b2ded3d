package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volley/volley/examples"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/sms/sandbox"
)

// demoSettings slow the sandbox down enough to watch, and hurry the retries.
var demoSettings = []string{"VOLLEY_CHANNELS=sandbox://?rate=200", "VOLLEY_RETRY_DELAYS=200ms,200ms,200ms", "VOLLEY_LOG_LEVEL=error"}

var demoFiles = map[string][]byte{
	"examples/customers.csv": examples.Customers,
	"flaky.csv":              []byte(sandbox.FailsUntilReplayed.String()),
}

func (a *app) demoCommand() *cobra.Command {
	return command("demo", "Send a sample list through private servers and the sandbox", 0, 0, func(ctx context.Context, _ []string) error {
		dir, err := os.MkdirTemp("", "volley-demo-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		for name, data := range demoFiles {
			if err := os.WriteFile(filepath.Join(dir, filepath.Base(name)), data, 0o600); err != nil {
				return err
			}
		}
		err = a.runDev(ctx, dev{dir: dir, listen: "127.0.0.1:0", environ: demoSettings}, func(ctx context.Context, settings []string) error {
			return (&demo{app: &app{environ: settings, out: a.out, progress: a.progress}, dir: dir}).play(ctx)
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
	dir string
}

// newest stands for the id of the batch that was sent last.
const newest = "NEWEST"

func (d *demo) play(ctx context.Context) error {
	var last batch.Batch
	for _, step := range [][]string{
		{
			"A list goes in, and every row is accounted for. The sandbox stands in for the carrier.",
			"send", "examples/customers.csv", "--category", "notification", "--text", "Hi {{name}}, order {{order}} has shipped.", "--wait",
		},
		{"Each message keeps its exact text.", "batch", "messages", newest, "--state", "sent", "--limit", "4"},
		{"This number fails its first try, and all three retries.", "send", "flaky.csv", "--category", "notification", "--text", "Hello", "--wait"},
		{"So it lies in the dead-letter queue.", "dlq", "list"},
		{"The carrier has recovered, and an operator replays it.", "dlq", "replay", "--all"},
		{"Now it is sent.", "batch", "show", newest, "--wait"},
		{"Replaying again sends nothing.", "dlq", "replay", "--all"},
	} {
		if err := d.step(ctx, step[0], step[1:], last.ID.String()); err != nil {
			return err
		}
		batches, err := list[batch.Batch](ctx, d.reader(), "/v1/batches", url.Values{}, 1)
		if err != nil {
			return err
		}
		last = batches.Items[0]
	}
	if last.Counts[batch.Sent] != last.Total {
		return fmt.Errorf("the dead letter was not sent: %s", countsOf(last))
	}
	return nil
}

func (d *demo) step(ctx context.Context, comment string, args []string, batchID string) error {
	typed := slices.Clone(args)
	for i, arg := range args {
		switch {
		case arg == newest:
			args[i], typed[i] = batchID, batchID
		case demoFiles[arg] != nil:
			args[i] = filepath.Join(d.dir, filepath.Base(arg))
		case strings.Contains(arg, " "):
			typed[i] = "'" + arg + "'"
		}
	}
	d.say("\n# %s\n$ volley %s", comment, strings.Join(typed, " "))
	if Run(ctx, args, d.environ, d.out, d.progress) != 0 {
		return errors.New("the demo stopped there")
	}
	return nil
}
