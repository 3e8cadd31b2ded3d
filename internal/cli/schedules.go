package cli

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/volley/volley/internal/batch"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/schedule"
)

// planFlags are what the commands create and update are told.
type planFlags struct {
	plan   schedule.Plan
	batch  schedule.Batch
	phones []string
}

func (f *planFlags) addTo(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVar(&f.plan.Name, "name", "", "your own name for it")
	flags.StringVar(&f.plan.Cron, "cron", "", "5 fields, or 6 with seconds first, such as '0 9 * * FRI'")
	flags.StringVar(&f.plan.At, "at", "", "in place of --cron: one time, such as '2030-01-31 09:00'")
	flags.StringVar(&f.plan.Timezone, "timezone", "", "an IANA name (at first the merchant's)")
	flags.StringVar(&f.plan.Grace, "grace", "", "how late a run may start (at first 1h)")
	flags.StringVar(&f.plan.ExpiresAfter, "expires-after", "", "how long after its due time a batch expires, such as 6h, or never")
	flags.StringVar(&f.batch.Audience, "audience", "", "the saved audience that each run selects")
	flags.StringSliceVar(&f.phones, "phones", nil, "in place of --audience: numbers, separated by commas")
	flags.StringVar((*string)(&f.batch.Category), "category", "", "verification, notification or marketing")
	flags.StringVar(&f.batch.Text, "text", "", "the message; {{name}} stands for an attribute")
	flags.StringVar(&f.batch.Template, "template", "", "in place of --text: a stored template, as it is at each run")
	flags.StringVar(&f.batch.Brief, "brief", "", "in place of --text: what the AI back end should write for each run")
	flags.StringVar(&f.batch.Industry, "industry", "", industryUsage)
	flags.StringVar(&f.batch.Write, "write", "", writeUsage)
	flags.StringVar(&f.batch.Review, "review", "", reviewUsage)
	flags.IntVar(&f.batch.MaxParts, "max-parts", 0, maxPartsUsage)
	flags.Func("coupon", couponUsage, func(text string) error {
		id, err := uuid.Parse(text)
		f.batch.CouponID = &id
		return err
	})
	return cmd
}

// over returns the plan, with a batch that is an earlier one as the flags change it.
func (f *planFlags) over(b schedule.Batch) schedule.Plan {
	if f.batch.Text+f.batch.Template+f.batch.Brief != "" {
		b.Text, b.Template, b.Brief = f.batch.Text, f.batch.Template, f.batch.Brief
	}
	if b.Brief == "" || f.batch.Writing != (batch.Writing{}) {
		b.Writing = f.batch.Writing
	}
	if f.batch.Audience != "" || f.phones != nil {
		b.Audience = f.batch.Audience
	}
	for _, phone := range f.phones {
		b.Recipients = append(b.Recipients, schedule.Recipient{Phone: phone})
	}
	b.Category, b.CouponID = cmp.Or(f.batch.Category, b.Category), cmp.Or(f.batch.CouponID, b.CouponID)
	if f.batch.Spec != (schedule.Batch{}).Spec || f.phones != nil {
		f.plan.Batch = &b
	}
	return f.plan
}

// dueTime keeps the schedule's own zone.
func dueTime(t time.Time) string { return t.Format("Mon 2006-01-02 15:04:05 -07:00") }

func (a *app) describeSchedule(s schedule.Schedule) {
	if s.Sandbox {
		a.note("This schedule was saved on the sandbox: its batches reach no phone.")
	}
	own := ""
	if s.Batch.Audience == "" {
		own = strconv.Itoa(s.Recipients)
	}
	pairs := []string{
		"Schedule", s.ID.String(), "Name", s.Name, "State", s.State, "Cron", s.Cron, "At", s.At, "Time zone", s.Timezone, "Grace", s.Grace,
		"Expires after", s.ExpiresAfter, "Category", string(s.Batch.Category), "Audience", s.Batch.Audience, "Recipients", own,
		"Text", s.Batch.Text, "Template", s.Batch.Template, "Brief", s.Batch.Brief,
	}
	label := "Next runs"
	for _, due := range s.NextRuns {
		pairs, label = append(pairs, label, dueTime(due)), ""
	}
	a.fields(pairs...)
}

func (a *app) scheduleCommand() *cobra.Command {
	schedules := resource[schedule.Schedule]{app: a, path: "/v1/schedules", header: "ID NAME STATE WHEN TIMEZONE NEXT", describe: a.describeSchedule}
	schedules.row = func(s schedule.Schedule) []string {
		next := ""
		if len(s.NextRuns) > 0 {
			next = dueTime(s.NextRuns[0])
		}
		return []string{s.ID.String(), s.Name, s.State, s.Cron + s.At, s.Timezone, next}
	}
	runs := resource[schedule.Run]{app: a, path: schedules.path, header: "DUE STATE BATCH DETAIL", row: func(r schedule.Run) []string {
		batchID := ""
		if r.BatchID != nil {
			batchID = r.BatchID.String()
		}
		if r.Manual {
			r.Detail = "run by hand"
		}
		return []string{moment(&r.ScheduledFor), r.State, batchID, r.Detail}
	}}

	var flags planFlags
	create := command("create (--cron C | --at T) --audience A --text T --category C", "Add a schedule, and show its next runs", 0, 0, func(ctx context.Context, _ []string) error {
		return schedules.showOne(submit[schedule.Schedule](ctx, a.client(merchantKey), http.MethodPost, schedules.path, flags.over(schedule.Batch{})))
	})
	create.Example = "  volley schedule create --cron '0 9 * * FRI' --timezone Asia/Shanghai --audience gold --template offer --category marketing"
	update := command("update ID", "Change a schedule", 1, 1, func(ctx context.Context, args []string) error {
		c, path := a.client(merchantKey), schedules.pathOf(args[0])
		old, err := get[schedule.Schedule](ctx, c, path, nil)
		if err != nil {
			return err
		}
		return schedules.showOne(submit[schedule.Schedule](ctx, c, http.MethodPatch, path, flags.over(*old.Batch)))
	})
	var limit int
	history := command("runs ID", "List a schedule's runs, newest first", 1, 1, func(ctx context.Context, args []string) error {
		return runs.showList(ctx, runs.pathOf(args[0])+"/runs", url.Values{}, limit)
	})
	flags.addTo(create)
	_ = create.MarkFlagRequired("category")
	return group("schedule", "Send batches at set times", create, flags.addTo(update), limitFlag(history, &limit),
		schedules.listCommand("List schedules, newest first", nil),
		schedules.keyCommand("show ID", "Show a schedule, and its next five runs", http.MethodGet, ""),
		schedules.keyCommand("pause ID", "Stop its runs until a resume", http.MethodPost, "/pause"),
		schedules.keyCommand("resume ID", "Go on from the next due time", http.MethodPost, "/resume"),
		schedules.keyCommand("delete ID", "Delete a schedule and its history", http.MethodDelete, ""),
		runs.keyCommand("run ID", "Run a schedule now, beside its due times", http.MethodPost, "/runs"))
}
