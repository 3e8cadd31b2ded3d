package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/httpapi"
)

// steps times the calls of one story, and stops at the first that fails.
type steps struct {
	ctx context.Context
	*deployment
	err error
}

func (b *bench) story(ctx context.Context, channels string, tell func(*steps)) error {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	d, err := b.deploy(ctx, channels)
	if err != nil {
		return err
	}
	defer d.stop()
	s := &steps{ctx: ctx, deployment: d}
	tell(s)
	return s.err
}

func (s *steps) time(step func() error) float64 {
	began := time.Now()
	if s.err == nil {
		s.err = step()
	}
	return time.Since(began).Seconds()
}

// call returns the seconds that a call of the first merchant takes.
func (s *steps) call(method, path string, body list) float64 {
	return s.time(func() error {
		status, answer, err := request(s.ctx, s.key, method, s.url+path, body)
		if err == nil && status >= http.StatusMultipleChoices {
			err = fmt.Errorf("%s %s: %d %s", method, path, status, answer)
		}
		return err
	})
}

func (s *steps) accept(key string, body list) (b batch.Batch, seconds float64) {
	seconds = s.time(func() (err error) { b, err = s.submit(s.ctx, key, body); return err })
	return b, seconds
}

// await returns the seconds until a batch has ended, with at least so many in a state.
func (s *steps) await(b batch.Batch, state batch.State, count int) float64 {
	return s.time(func() (err error) {
		if b, err = s.finish(s.ctx, b); err == nil && b.Counts[state] < count {
			err = fmt.Errorf("the batch ended with %v", b.Counts)
		}
		return err
	})
}

func (b *bench) millionRowFile(ctx context.Context) error {
	size := 5 * b.size
	fmt.Printf("\nA file of %d rows, on a channel of 200 a second, beside as many no-op jobs in River\n", size)
	rate, err := b.river(ctx, size)
	if err != nil {
		return err
	}
	peer := float64(size) / rate
	fmt.Printf("  River: %.1f s\n", peer)
	err = b.story(ctx, "sandbox://?rate=200", func(s *steps) {
		body := csvList(size)
		sent, accepted := s.accept(s.key, body)
		peak, path := peakMemory(s.roles["api"].PID()), "/v1/batches/"+sent.ID.String()
		b.judge(s.err == nil && accepted < peer/5 && peak < memoryTarget,
			"CSV accepted in %.1f s, %.2f of River's time, in %d MB, against targets of under 0.2 and %d", accepted, accepted/peer, peak, memoryTarget)
		preview := s.call(http.MethodPost, "/v1/batches/preview", body)
		cancel := s.call(http.MethodPost, path+"/cancel", list{}) + s.await(sent, batch.Skipped, size/2)
		export, resend := s.call(http.MethodGet, path+"/export", list{}), s.call(http.MethodPost, path+"/resend", jsonBody("{}"))
		fmt.Printf("  preview %.1f s, cancel to the last row %.1f s, export %.1f s, resend %.1f s; the API peaked at %d MB\n",
			preview, cancel, export, resend, peakMemory(s.roles["api"].PID()))
	})
	if err != nil {
		return err
	}
	return b.story(ctx, "sandbox://?rate=200", func(s *steps) {
		_, accepted := s.accept(s.key, xlsxList(size))
		fmt.Printf("  xlsx accepted in %.1f s, %.2f of River's time, in %d MB\n", accepted, accepted/peer, peakMemory(s.roles["api"].PID()))
	})
}

// sample sends a list, and returns its batch and some of its numbers.
func (s *steps) sample(size int) (batch.Batch, []string) {
	sent, _ := s.accept(s.key, csvList(size))
	s.await(sent, batch.Sent, size*99/100) // a number that is drawn often enough is capped
	var phones []string
	s.time(func() error {
		for range 100 {
			m, err := call[batch.Message](s.ctx, s.key, http.MethodGet, fmt.Sprintf("%s/v1/messages/%s.%d", s.url, sent.ID, 1+rand.N(size)), list{})
			if err != nil {
				return err
			}
			phones = append(phones, m.Phone[1:])
		}
		return nil
	})
	return sent, phones
}

// lookups returns the median milliseconds of a batch's status, and of a search for one of some numbers.
func (s *steps) lookups(sent batch.Batch, phones []string) (status, search float64) {
	s.time(func() error { _, err := s.database.settle(s.ctx); return err })
	statuses, searches := []float64{0}, []float64{0}
	for _, phone := range phones {
		statuses = append(statuses, 1000*s.call(http.MethodGet, "/v1/batches/"+sent.ID.String(), list{}))
		searches = append(searches, 1000*s.time(func() error {
			found, err := call[httpapi.Page[batch.Message]](s.ctx, s.key, http.MethodGet, s.url+"/v1/messages?phone=%2B"+phone, list{})
			if err == nil && len(found.Items) == 0 {
				err = errors.New("a message was not found")
			}
			return err
		}))
	}
	return median(statuses), median(searches)
}

func (b *bench) storedMessages(ctx context.Context) error {
	small := b.size / 2
	fmt.Printf("\nStatus, search by number and the console, with %d messages stored and with %d\n", small, 100*small)
	return b.story(ctx, "sandbox://", func(s *steps) {
		sent, phones := s.sample(small)
		status, search := s.lookups(sent, phones)
		s.time(func() error { _, err := s.Volley("rule", "delete", "admin"); return err }) // no person turns pages so fast
		pages := s.pages(sent.ID.String(), sent.MerchantID.String(), phones[0])
		for range 11 {
			s.time(func() error { return b.flushRedis(s.ctx) }) // as if each were of another day
			_, more := s.sample(9 * small)
			phones = append(phones, more...)
		}
		laterStatus, laterSearch := s.lookups(sent, phones)
		b.judge(s.err == nil && laterStatus <= 2*status && laterSearch <= 2*search,
			"status %.2f and %.2f ms, search %.2f and %.2f ms, against a target of at most twice as long", status, laterStatus, search, laterSearch)
		worst := 0.0
		for i, later := range s.pages(sent.ID.String(), sent.MerchantID.String(), phones[0]) {
			worst = max(worst, later/pages[i])
			fmt.Printf("  %-26s %5.1f and %5.1f ms: %.2fx\n", consolePages[i], pages[i], later, later/pages[i])
		}
		b.judge(s.err == nil && worst <= 2, "the console's worst page takes %.2fx as long, against a target of at most 2x", worst)
	})
}
