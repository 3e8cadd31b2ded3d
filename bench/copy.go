package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/volley/volley/internal/copytask"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/fakemodel"
	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/internal/wordlist"
)

const (
	brief   = "Tell {{name}} that all shoes are 20% off on Friday with the code SHOE20, at shop.example/sale"
	written = "Hi {{name}}, all shoes are 20% off this Friday with SHOE20: shop.example/sale"
)

func (b *bench) withModel(ctx context.Context, delay time.Duration, measure func(context.Context, *deployment, *fakemodel.Server) error) error {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	model := fakemodel.Start(fakemodel.Answer{Text: written, Delay: delay})
	defer model.Close()
	d, err := b.deploy(ctx, "sandbox://", "VOLLEY_AI_BACKENDS="+model.BackendURL("m"), "VOLLEY_AI_RATE=100000")
	if err != nil {
		return err
	}
	defer d.stop()
	if _, err := d.Volley("merchant", "update", "bench", "--token-budget", "1000000000"); err != nil {
		return err
	}
	return measure(ctx, d, model)
}

func (b *bench) chain(ctx context.Context) error {
	fmt.Println("\nThe AI chain around a back end of 200 ms: POST /v1/generations beside a direct call, 50 of each")
	return b.withModel(ctx, 200*time.Millisecond, func(ctx context.Context, d *deployment, model *fakemodel.Server) error {
		var direct, through []float64
		for range 50 {
			began := time.Now()
			if _, err := call[struct{}](ctx, fakemodel.Key, http.MethodPost, model.URL+"/v1/chat/completions", jsonBody(`{"model": "m"}`)); err != nil {
				return err
			}
			direct, began = append(direct, time.Since(began).Seconds()), time.Now()
			g, err := call[copywriter.Generation](ctx, d.key, http.MethodPost, d.url+"/v1/generations", jsonBody(`{"brief": %q, "campaign": {"banned_words": ["cheap"]}}`, brief))
			if through = append(through, time.Since(began).Seconds()); err != nil || g.Text != written {
				return fmt.Errorf("got %q: %w", g.Text, err)
			}
		}
		added := median(through)/median(direct) - 1
		b.judge(added < 0.05, "%.1f ms against %.1f: %.1f%% more, against a target of under 5%%", 1000*median(through), 1000*median(direct), 100*added)
		return nil
	})
}

func (b *bench) inFlight(ctx context.Context) error {
	fmt.Printf("\nA task of %d briefs, on one worker and a back end of 1 s\n", copytask.MaxItems)
	return b.withModel(ctx, time.Second, func(ctx context.Context, d *deployment, model *fakemodel.Server) error {
		items := strings.Repeat(fmt.Sprintf(`,{"brief": %q}`, brief), copytask.MaxItems)[1:]
		began := time.Now()
		task, err := call[copytask.Task](ctx, d.key, http.MethodPost, d.url+"/v1/generation-tasks", jsonBody(`{"items": [%s]}`, items))
		var samples []float64
		for err == nil && model.Calls.Load() < copytask.MaxItems {
			samples = append(samples, float64(model.InFlight.Load()))
			err = pause.For(ctx, 20*time.Millisecond)
		}
		for err == nil && task.Pending > 0 {
			time.Sleep(100 * time.Millisecond)
			task, err = call[copytask.Task](ctx, d.key, http.MethodGet, d.url+"/v1/generation-tasks/"+task.ID.String(), list{})
		}
		if err != nil || task.Done != task.Total || model.Calls.Load() != int64(task.Total) {
			return fmt.Errorf("%d calls gave %+v: %w", model.Calls.Load(), task, err)
		}
		fmt.Printf("  %.0f a second; the worker peaked at %d MB\n", float64(task.Total)/time.Since(began).Seconds(), peakMemory(d.roles["worker"].PID()))
		b.judge(median(samples) >= 500, "a median of %.0f in flight at the back end, against a target of 500", median(samples))
		return nil
	})
}

func (b *bench) words(context.Context) error {
	fmt.Println("\nChecking a text against 50,000 words, beside 500")
	random := func(first rune, letters, least, most int) string {
		word := make([]rune, least+rand.N(most-least+1))
		for i := range word {
			word[i] = first + rune(rand.N(letters))
		}
		return string(word)
	}
	var words []string
	for range 25_000 {
		words = append(words, random('a', 26, 5, 10), random(0x4E00, 3000, 2, 4))
	}
	screens := []wordlist.Screen{{wordlist.Compile(words[:500])}, {wordlist.Compile(words)}}
	for _, language := range []struct {
		name string
		word func() string
	}{{"Latin", func() string { return random('a', 26, 2, 8) + " " }}, {"Chinese", func() string { return random(0x4E00, 3000, 2, 3) }}} {
		var texts []string
		for len(texts) < 2000 {
			var text strings.Builder
			for range 25 {
				text.WriteString(language.word())
			}
			if screens[1].Find(text.String()) == "" { // or it would stop early
				texts = append(texts, text.String())
			}
		}
		c, _ := b.compare(func(side int) (float64, error) {
			began := time.Now()
			for i := range 50_000 {
				screens[side].Find(texts[i%len(texts)])
			}
			return time.Since(began).Seconds() * 1e9 / 50_000, nil
		})
		b.judge(c.ratio <= 2, "%s, ns a text: %s, against a target of at most 2x", language.name, c)
	}
	return nil
}
