package copywriter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/volley/volley/internal/pulse"
	"github.com/volley/volley/internal/telemetry"

	"github.com/google/uuid"
	"github.com/sony/gobreaker/v2"

	"github.com/volley/volley/ai"
	"github.com/volley/volley/internal/wordlist"
)

// job is one commission on its way through the back ends.
type job struct {
	*Writer
	*inspector
	options     Options
	shelf       *library
	bannedWords []string
	prompt      ai.Prompt
	resetsAt    time.Time

	// mu guards the rest, which the variants share.
	mu         sync.Mutex
	generation Generation
	// unspent is what has been reserved, and not yet promised to a request.
	unspent int64
}

// ownError ends a back end's call for a cause that is not the back end's.
type ownError struct{ error }

func (e ownError) Unwrap() error { return e.error }

func (w *Writer) newJob(in *inspector, ownWords *wordlist.Matcher, options Options) *job {
	const shownWords = 100 // the list for all may be far too long for a prompt
	j := &job{Writer: w, inspector: in, options: options, shelf: w.library.Get(), bannedWords: slices.Concat(in.Campaign.BannedWords, ownWords.Words(shownWords))}
	// As JSON, the merchant's words cannot pass for the operator's.
	industry, _ := json.Marshal(cmp.Or(in.Industry, generalIndustry))
	words, _ := json.Marshal(append([]string{}, j.bannedWords...))
	j.prompt = ai.Prompt{
		Instructions: j.shelf.fill(map[string]string{"industry": string(industry), "banned_words": string(words), "length": in.room()}),
		Industry:     in.Industry, BannedWords: j.bannedWords, Brief: in.Brief, User: in.MerchantID.String(), Tools: j.tools(), Reserve: j.reserve,
	}
	if len(w.Backends) > 0 {
		j.unspent = int64(max(in.Variants, 1) * (len(j.prompt.Instructions) + len(in.Brief) + usualRequest))
	}
	j.generation = Generation{ID: uuid.Must(uuid.NewV7()), MerchantID: in.MerchantID, Brief: in.Brief, Industry: in.Industry}
	if j.generation.Outcome = (Outcome{PromptVersion: j.shelf.prompt.Version, Variants: []Variant{}, Steps: []Step{}}); in.Phone != 0 {
		j.generation.Phone = in.Phone.String()
	}
	return j
}

// run writes the variants, and records the outcome whatever it is.
func (j *job) run(ctx context.Context) (Generation, error) {
	writing, cancel := context.WithTimeout(ctx, j.Lane.whole)
	defer cancel()
	var err error
	if j.options.Pace != nil && len(j.Backends) > 0 {
		j.generation.Limited, err = j.options.Pace(writing)
	}
	if err == nil {
		err = j.writeAll(writing)
	}
	g := &j.generation
	if ctx.Err() != nil && err != nil {
		err = ctx.Err()
	} else if errors.Is(err, errAllFailed) {
		err = j.fallBack(ctx)
	}

	failure, wait := Failure{}, Wait{}
	switch {
	case err == nil:
		g.State, g.Text, g.Source = Done, g.Variants[0].Text, g.Variants[0].Source
	case errors.As(err, &failure):
		g.State, g.Reason, g.Detail = Failed, failure.Reason, failure.Detail
	case errors.As(err, &wait):
		g.State, g.Reason, g.Limited = Failed, wait.Reason, g.Limited || wait.Reason == WaitBudget
	default:
		g.State, g.Reason = Failed, interrupted
	}
	source := cmp.Or(string(g.Source), Failed)
	telemetry.Generations.WithLabelValues(j.Lane.Name, source).Inc()
	j.Policy.Pulse.Add(g.MerchantID, pulse.Generation+source, 1)
	j.Policy.Pulse.Add(g.MerchantID, pulse.AICost, g.Usage.Cost)
	return *g, cmp.Or(j.close(ctx), err)
}

var errAllFailed = errors.New("no back end answered")

// writeAll returns nil if any variant has a text.
func (j *job) writeAll(ctx context.Context) error {
	count := max(j.Variants, 1)
	variants, errs := make([]Variant, count), make([]error, count)
	var writers sync.WaitGroup
	for i := range count {
		prompt := j.prompt
		if i > 0 {
			prompt.Instructions += fmt.Sprintf("\nThis is version %d of %d: choose an angle and an opening that the others would not.", i+1, count)
		}
		writers.Go(func() { variants[i], errs[i] = j.writeOne(ctx, prompt) })
	}
	writers.Wait()
	for i, v := range variants {
		if errs[i] == nil && !slices.ContainsFunc(j.generation.Variants, func(other Variant) bool { return other.Text == v.Text }) {
			j.generation.Variants = append(j.generation.Variants, v)
		}
	}
	if len(j.generation.Variants) > 0 {
		return nil
	}
	return errs[0]
}

// writeOne steps down while back ends fail. One that answers gets one chance to mend its text.
func (j *job) writeOne(ctx context.Context, prompt ai.Prompt) (Variant, error) {
	for place := 0; place < len(j.Backends); {
		v, step, err := j.ask(ctx, place, prompt)
		switch {
		case step.Result == Written, step.Result == interrupted:
			return v, err
		case step.Result != Rejected && step.Result != NoText:
			j.Logger.WarnContext(ctx, "an AI back end gave no answer; stepping down", "backend", step.Backend, "lane", j.Lane.Name, "result", step.Result, "error", step.Detail)
			place++
		case prompt.Complaint != "":
			return v, Failure{step.Result, "the model's text could not be used, even after a repair: " + step.Detail}
		default:
			prompt.Rejected, prompt.Complaint = v.Text, "That cannot be used: "+step.Detail+". Write it again, and answer with the text of the SMS alone."
		}
	}
	return Variant{}, errAllFailed
}

// ask makes one call, and notes it as a step.
func (j *job) ask(ctx context.Context, place int, prompt ai.Prompt) (v Variant, step Step, err error) {
	info, began := j.Backends[place].Info(), time.Now()
	ctx, span := telemetry.Span(ctx, "write "+info.Model, trace.SpanKindClient, attribute.String("volley.backend", info.Name))
	call, cancel := context.WithTimeout(ctx, cmp.Or(info.Timeout, j.Lane.call))
	defer cancel()
	answer, err := j.breakers[place].Execute(func() (ai.Answer, error) {
		answer, err := j.Backends[place].Write(call, prompt)
		if err != nil && errors.Is(ctx.Err(), context.Canceled) {
			err = ownError{err}
		}
		return answer, err
	})
	step = Step{Backend: info.Name, Model: info.Model, Result: Errored, Usage: answer.Usage, Milliseconds: time.Since(began).Milliseconds()}
	if err == nil {
		v, err = j.inspect(answer.Text, false)
		if v.Source, step.Result = FromBackup, Rejected; place == 0 {
			v.Source = FromPrimary
		}
	}
	switch {
	case err == nil:
		step.Result = Written
	case errors.As(err, new(ownError)):
		step.Result = interrupted
	case errors.Is(err, ai.ErrNoText):
		step.Result = NoText
	case errors.Is(err, gobreaker.ErrOpenState), errors.Is(err, gobreaker.ErrTooManyRequests):
		step.Result = BreakerOpen
	case step.Result == Errored && call.Err() != nil:
		step.Result = TimedOut
	}
	if err != nil {
		step.Detail = strings.ToValidUTF8(strings.ReplaceAll(fmt.Sprintf("%.300s", err), "\x00", ""), "?")
	}
	j.observe(span, step, time.Since(began))
	j.note(step)
	return v, step, err
}

func (j *job) observe(span trace.Span, step Step, took time.Duration) {
	span.SetAttributes(attribute.String("volley.result", step.Result), attribute.Int64("gen_ai.usage.total_tokens", step.TotalTokens))
	telemetry.End(span, strings.TrimPrefix(step.Result, Written))
	telemetry.AICalls.WithLabelValues(step.Backend, j.Lane.Name, step.Result).Inc()
	telemetry.AITokens.WithLabelValues(step.Backend).Add(float64(max(step.TotalTokens, 0)))
	if telemetry.AICost.WithLabelValues(step.Backend).Add(max(step.Cost, 0)); step.Result != BreakerOpen {
		telemetry.AISeconds.WithLabelValues(step.Backend, j.Lane.Name).Observe(took.Seconds())
	}
}

func (j *job) note(step Step) {
	j.mu.Lock()
	defer j.mu.Unlock()
	g := &j.generation
	g.Steps, g.BreakerOpen = append(g.Steps, step), g.BreakerOpen || step.Result == BreakerOpen
	g.Usage.Add(step.Usage)
}

// fallBack gives the preset, or the error that says why there is no text.
func (j *job) fallBack(ctx context.Context) error {
	g, why := &j.generation, "no AI back end is configured"
	if len(g.Steps) > 0 {
		last := g.Steps[len(g.Steps)-1]
		why = "no AI back end answered (" + last.Result + ": " + last.Detail + ")"
	}
	if v, found := j.shelf.presetFor(j.inspector); found {
		j.Logger.WarnContext(ctx, "a preset stands in for an AI's text", "lane", j.Lane.Name, "why", why)
		g.Variants, g.Detail = []Variant{v}, why+", so this is the operator's preset"
		j.note(Step{Backend: string(FromTemplate), Model: string(FromTemplate), Result: Written})
		return nil
	}
	if len(g.Steps) > 0 && !slices.ContainsFunc(g.Steps, func(step Step) bool { return step.Result != BreakerOpen }) {
		return Wait{WaitBreakers, time.Now().Add(2 * time.Second)}
	}
	return Failure{NoText, why + ", and no preset fits"}
}
