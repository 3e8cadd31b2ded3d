package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/pause"
)

func (a *app) sendCommand() *cobra.Command {
	var wait bool
	var idempotencyKey string
	flags := map[string]*string{}
	cmd := command("send FILE (--text T | --brief B) --category C", "Send one SMS to each row of a list", 1, 1, func(ctx context.Context, args []string) error {
		fields := map[string]string{}
		for flag, value := range flags {
			fields[strings.ReplaceAll(flag, "-", "_")] = *value
		}

		c := a.client(merchantKey)
		b, err := upload[batch.Batch](ctx, c, "/v1/batches", args[0], cmp.Or(idempotencyKey, rand.Text()), fields)
		if err == nil && wait {
			a.note("Accepted batch %s.", b.ID)
			b, err = a.await(ctx, c, b)
		}
		if err != nil {
			return err
		}
		return a.showBatch(ctx, c, b)
	})
	cmd.Example = `  volley send customers.csv --category notification --text 'Hi {{name}}, order {{order}} has shipped.' --wait`
	for flag, usage := range map[string]string{
		"text":         "the message; {{name}} stands for a column",
		"brief":        "in place of --text: what the AI back end should write",
		"category":     "verification, notification or marketing",
		"region":       "where numbers without a country code are from (default: the merchant's)",
		"encoding":     "the file's encoding, such as gb18030 (default: UTF-8)",
		"phone-column": "the header of the numbers, where that is not clear",
		"send-at":      "when to start, such as 2030-01-31T09:00:00+08:00",
		"expires-at":   "when to stop sending, in the same form",
	} {
		flags[flag] = cmd.Flags().String(flag, "", usage)
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "follow the batch until it has finished")
	cmd.Flags().StringVar(&idempotencyKey, "idempotency-key", "", "a name for this send; run again with the same one, it sends nothing more")
	cmd.MarkFlagsOneRequired("text", "brief")
	_ = cmd.MarkFlagRequired("category")
	return cmd
}

// await follows a batch until it has finished.
func (a *app) await(ctx context.Context, c client, b batch.Batch) (batch.Batch, error) {
	// In a log, each drawing of the bar stays.
	redraw := time.Second
	if file, ok := a.progress.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		redraw = 50 * time.Millisecond
	}
	bar := progressbar.NewOptions(b.Total, progressbar.OptionSetWriter(a.progress), progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(30), progressbar.OptionThrottle(redraw), progressbar.OptionSetPredictTime(false))
	defer a.note("")

	for interval := 20 * time.Millisecond; ; interval = min(interval*5/4, 250*time.Millisecond) {
		if b.Waiting != nil {
			bar.Describe(fmt.Sprintf("waiting %s for %s", max(time.Until(b.Waiting.Until), 0).Round(time.Second), b.Waiting.Reason))
		} else {
			bar.Describe("sending")
		}
		_ = bar.Set(b.Total - b.Counts[batch.Pending] - b.Counts[batch.Sending])
		if b.State == batch.Finished {
			return b, nil
		}
		_ = pause.For(ctx, interval) // the next call reports an interruption
		latest, err := getBatch(ctx, c, b.ID.String())
		if err != nil {
			if ctx.Err() != nil {
				err = errors.New("interrupted")
			}
			return b, fmt.Errorf("%w\nThe batch goes on: do not send it again. To follow it: volley batch show %s --wait", err, b.ID)
		}
		b = latest
	}
}
