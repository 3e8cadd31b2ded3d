package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/pause"
)

// sending is one run of the command send.
type sending struct {
	*app
	fields                      formFields
	wait, dryRun, test          bool
	idempotencyKey, skippedFile string
}

func (a *app) sendCommand() *cobra.Command {
	s := &sending{app: a, fields: formFields{}}
	cmd := command("send (FILE | --audience A) (--text T | --template NAME | --brief B) --category C", "Send one SMS to each row of a list", 0, 1, s.run)
	cmd.Example = `  volley send members.xlsx --category marketing --text 'Hi {{name}}, 20% off on Friday.' --dry-run
  volley send customers.csv --category notification --text 'Hi {{name}}, order {{order}} has shipped.' --wait`
	s.fields.addFlags(cmd, fileFlags)
	s.fields.addFlags(cmd, map[string]string{
		"text":       "the message; {{name}} stands for a column",
		"template":   "in place of --text: a stored template",
		"brief":      "in place of --text: what the AI back end should write",
		"industry":   industryUsage,
		"write":      writeUsage,
		"review":     reviewUsage,
		"max-parts":  maxPartsUsage,
		"audience":   "in place of FILE: a saved audience",
		"coupon":     couponUsage,
		"category":   "verification, notification or marketing",
		"region":     regionUsage,
		"send-at":    sendAtUsage,
		"expires-at": expiresAtUsage,
	})
	flags := cmd.Flags()
	flags.BoolVar(&s.wait, "wait", false, waitUsage)
	flags.BoolVar(&s.dryRun, "dry-run", false, dryRunUsage)
	flags.BoolVar(&s.test, "test", false, "send the first text to your test numbers, and to nobody else")
	flags.StringVar(&s.skippedFile, "skipped", "", "with --dry-run: save all the rows that are left out in this CSV `file`")
	flags.StringVar(&s.idempotencyKey, "idempotency-key", "", "a name for this send; run again with the same one, it sends nothing more")
	cmd.MarkFlagsOneRequired("text", "template", "brief")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "test")
	_ = cmd.MarkFlagRequired("category")
	return cmd
}

const (
	regionUsage    = "where numbers without a country code are from (default: the merchant's)"
	sendAtUsage    = "when to start, such as 2030-01-31T09:00:00+08:00"
	expiresAtUsage = "when to stop sending, such as 2030-01-31T18:00:00+08:00"
	couponUsage    = "a coupon's id: each recipient gets a code of their own, for {{coupon}}"
	waitUsage      = "follow the batch until it has ended"
	dryRunUsage    = "show who would get what, and the cost; send nothing"
)

func (s *sending) run(ctx context.Context, args []string) error {
	c, file := s.client(merchantKey), append(args, "")[0]
	switch {
	case (file == "") == (*s.fields["audience"] == ""):
		return errors.New("give either a FILE or --audience")
	case sameFile(file, s.skippedFile):
		return errors.New("--skipped would overwrite the list: name another file")
	case s.dryRun:
		return s.preview(ctx, c, file)
	case s.skippedFile != "":
		return errors.New("--skipped goes with --dry-run; after a send, use: volley batch export ID --state skipped")
	}
	r := request{path: "/v1/batches", idempotencyKey: cmp.Or(s.idempotencyKey, rand.Text())}
	if s.test {
		r.path += "/test"
	}
	b, err := upload[batch.Batch](ctx, c, r, file, s.fields)
	if inDoubt(c, err) {
		return fmt.Errorf("%w\nTo try again with no risk of sending twice, add --idempotency-key %s", err, r.idempotencyKey)
	}
	if err != nil {
		return err
	} else if s.wait {
		s.note("Accepted batch %s.", b.ID)
		return s.follow(ctx, c, b)
	}
	return s.showBatch(ctx, c, b)
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

func (s *sending) preview(ctx context.Context, c client, file string) error {
	preview, err := upload[campaign.Preview](ctx, c, request{path: "/v1/batches/preview"}, file, s.fields)
	if err != nil {
		return err
	} else if err := s.showPreview(preview); err != nil || s.skippedFile == "" {
		return err
	}
	return s.download(s.skippedFile, func(to io.Writer) error {
		_, err := upload[struct{}](ctx, c, request{path: "/v1/batches/preview/skipped", saveTo: to}, file, s.fields)
		return err
	})
}

// follow shows a batch when it has ended. One that needs its merchant is a failure, or a script would wait for ever.
func (a *app) follow(ctx context.Context, c client, b batch.Batch) error {
	b, err := a.await(ctx, c, b)
	if err == nil {
		err = a.showBatch(ctx, c, b)
	}
	if err == nil && awaitsApproval(b) {
		return fmt.Errorf("the batch waits until you have read its texts and say: volley batch approve %s", b.ID)
	} else if err == nil && b.PausedBy == batch.ByFailures {
		return fmt.Errorf("the batch has paused itself, since nearly all of its messages fail; see why: volley batch messages %s --state failed", b.ID)
	}
	return err
}

func awaitsApproval(b batch.Batch) bool {
	return b.Waiting != nil && b.Waiting.Reason == batch.WaitApproval
}

// await follows a batch until it has ended, or needs its merchant.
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
			bar.Describe(b.State)
		}
		_ = bar.Set(b.Total - b.Counts[batch.Pending] - b.Counts[batch.Sending])
		if b.FinishedAt != nil || b.PausedBy == batch.ByFailures || awaitsApproval(b) {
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
