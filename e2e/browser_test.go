package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/volley/volley/internal/testenv"
)

// browser is a Chromium. Whatever its pages complain of, such as a breach of the content policy, fails the test.
type browser struct {
	*deployment
	ctx context.Context //nolint:containedctx // it is how chromedp names a tab
}

type css = chromedp.CSS

func (d *deployment) browse() *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.WSURLReadTimeout(testenv.Patience), chromedp.WindowSize(1360, 900),
		chromedp.Flag("lang", "en"), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Getuid() == 0 { // Chromium's sandbox does not start for root
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(d.Context()), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	testenv.Check(d, chromedp.Do(ctx))
	messages, heard := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(heard)
		for m, err := range messages {
			if err == nil && (m.IsException() || m.Type == chromedp.ConsoleError && m.Source != "network") {
				d.Errorf("the browser says %s", m)
			}
		}
	}()
	d.Cleanup(func() { closeTab(); stop(); <-heard })
	return &browser{d, ctx}
}

func ask[T any](b *browser, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, testenv.Patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	for _, step := range steps {
		_, err := ask(b, step)
		testenv.Check(b, err)
	}
}

func (b *browser) open(path string) { b.do(chromedp.Navigate(b.url + "/console" + path)) }

// until waits for a script to be true, across any loads of the page.
func (b *browser) until(script string) {
	b.Helper()
	for deadline := time.Now().Add(testenv.Patience); ; time.Sleep(50 * time.Millisecond) {
		if done, _ := ask(b, chromedp.Evaluate[bool](`document.readyState == 'complete' && !window.left && Boolean(`+script+`)`)); done {
			return
		} else if time.Now().After(deadline) {
			shown, _ := ask(b, chromedp.Evaluate[string](`document.body.innerText`))
			b.Fatalf("gave up waiting for %s on a page that says:\n%.3000s", script, shown)
		}
	}
}

func (b *browser) see(texts ...string) {
	b.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf(`document.querySelector('main').innerText.replace(/\s+/g, ' ').includes(%q)`, text))
	}
}

// press clicks the first button or link with a label. It does so in one script, since a live page replaces its elements.
func (b *browser) press(label string) { b.Helper(); b.click(label, false) }

// follow presses one that loads another page.
func (b *browser) follow(label string) { b.Helper(); b.click(label, true); b.until("true") }

func (b *browser) click(label string, leaves bool) {
	b.Helper()
	b.until(fmt.Sprintf(`[...document.querySelectorAll('main :is(a, button), header button')].find((e) => e.innerText == %q && !e.disabled && (window.left = %t, e.click(), true))`, label, leaves))
}

// fill types pairs of name and value into a form.
func (b *browser) fill(pairs ...string) {
	b.Helper()
	for i := 0; i < len(pairs); i += 2 {
		b.until(fmt.Sprintf(`((e) => e && (e.value = %q, e.dispatchEvent(new Event('input', {bubbles: true})), e.dispatchEvent(new Event('change', {bubbles: true}))))(document.querySelector('main [name=%q]'))`,
			pairs[i+1], pairs[i]))
	}
}

// submit opens a form, fills it in and presses its button.
func (b *browser) submit(label string, pairs ...string) {
	b.Helper()
	b.follow(label)
	b.fill(pairs...)
	b.until(`(window.left = true, document.querySelector('main form.fields button').click(), true)`)
	b.until(`!document.querySelector('[role=alert]')`)
}

// shoot keeps a picture of the page, if SCREENSHOTS names a folder.
func (b *browser) shoot(name string) {
	if folder := os.Getenv("SCREENSHOTS"); folder != "" {
		picture, err := ask(b, chromedp.FullScreenshot(100))
		testenv.Check(b, err)
		testenv.Check(b, os.WriteFile(filepath.Join(folder, strings.ReplaceAll(name, "/", "-")+".png"), picture, 0o600))
	}
}

// tour opens each page of the menu. None may fail, be wider than the screen, or hold a field without a label.
func (b *browser) tour(name string) (paths []string) {
	b.Helper()
	paths, err := ask(b, chromedp.Evaluate[[]string](`[...document.querySelectorAll('aside nav a')].map((a) => a.pathname.replace('/console', ''))`))
	testenv.Check(b, err)
	for _, path := range paths {
		b.open(path)
		b.shoot(name + path)
		b.until(`!document.querySelector('[role=alert]') && document.documentElement.scrollWidth <= document.documentElement.clientWidth`)
		b.until(`[...document.querySelectorAll('input:not([type=hidden]), select, textarea')].every((e) => e.labels.length || e.ariaLabel)`)
	}
	return paths
}
