package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"syscall"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/sms/smpp/smpptest"
)

const fairTries = 10

// slowest returns the longest of several tries, which start at odd moments.
func slowest(try func() float64) (seconds float64) {
	for range fairTries {
		time.Sleep(rand.N(500 * time.Millisecond))
		seconds = max(seconds, try())
	}
	return seconds
}

func (s *steps) tenMessages(key string) float64 {
	return slowest(func() float64 {
		small, accepted := s.accept(key, jsonList(10))
		return accepted + s.await(small, batch.Sent, 10)
	})
}

func (s *steps) loginCode(key string) float64 {
	return slowest(func() float64 {
		var code batch.Message
		accepted := s.time(func() (err error) {
			code, err = call[batch.Message](s.ctx, key, http.MethodPost, s.url+"/v1/messages",
				jsonBody(`{"category": "verification", "text": "Code", "phone": "%d"}`, 13900000000+rand.N(10_000_000)))
			return err
		})
		return accepted + s.await(batch.Batch{ID: code.BatchID}, batch.Sent, 1)
	})
}

func (s *steps) merchant(name string) (key string) {
	s.time(func() (err error) { key, err = s.newMerchant(name); return err })
	return key
}

// stopTime returns how long after a control call's start the carrier got its last message.
func (s *steps) stopTime(smsc *smpptest.Server, b batch.Batch, verb string) float64 {
	time.Sleep(2 * time.Second)
	began := time.Now()
	s.call(http.MethodPost, "/v1/batches/"+b.ID.String()+verb, list{})
	time.Sleep(3 * time.Second)
	if log := smsc.Log(); len(log) > 0 {
		return max(log[len(log)-1].At.Sub(began).Seconds(), 0)
	}
	return 0
}

func (b *bench) fairTurns(ctx context.Context) error {
	fmt.Printf("\nFair turns: two workers on an SMSC of 200 a second; the slowest of %d tries\n", fairTries)
	for _, tell := range []func(*steps, *smpptest.Server){b.behindOneBatch, b.behindManyBatches, b.behindManyMerchants} {
		smsc, err := smpptest.Start(nil)
		if err != nil {
			return err
		}
		err = b.story(ctx, smsc.URL("rate=200"), func(s *steps) {
			second, err := s.Start("worker")
			if s.err = err; err == nil {
				defer second.Stop(syscall.SIGTERM)
				tell(s, smsc)
			}
		})
		if smsc.Close(); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) behindOneBatch(s *steps, smsc *smpptest.Server) {
	long, _ := s.accept(s.key, csvList(5*b.size))
	other := s.merchant("other")
	ten, code := s.tenMessages(other), s.loginCode(other)
	b.judge(ten < 3 && code < 1, "behind %d rows, ten messages took %.2f s and a login code %.2f s, against targets of 3 and 1", long.Total, ten, code)
	pause := s.stopTime(smsc, long, "/pause")
	s.call(http.MethodPost, "/v1/batches/"+long.ID.String()+"/resume", list{})
	sent := smsc.Stats().Parts
	resume := s.time(func() error {
		for smsc.Stats().Parts == sent && s.ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		return s.ctx.Err()
	})
	cancel := s.stopTime(smsc, long, "/cancel")
	b.judge(max(pause, resume, cancel) < 2, "a pause took hold in %.3f s, a resume in %.3f s and a cancel in %.3f s, against a target of 2", pause, resume, cancel)
}

func (b *bench) behindManyBatches(s *steps, smsc *smpptest.Server) {
	for i := range 100 {
		s.accept(s.key, csvList([]int{100, 2000, 20_000}[i%3]))
	}
	other := s.merchant("other")
	own, ten := s.tenMessages(s.key), s.tenMessages(other)
	b.judge(max(own, ten) < 3, "behind a hundred batches, their merchant's ten took %.2f s and another's %.2f s, against a target of 3", own, ten)
	const size = 3000
	before := smsc.Stats().Parts
	rival, _ := s.accept(other, csvList(size))
	s.await(rival, batch.Sent, size)
	fmt.Printf("  beside them, another merchant's %d rows had %.0f%% of the channel\n", size, 100*size/float64(smsc.Stats().Parts-before))
}

func (b *bench) behindManyMerchants(s *steps, _ *smpptest.Server) {
	const merchants = 20
	for i := range merchants {
		s.accept(s.merchant(fmt.Sprint("busy", i)), csvList(20_000))
	}
	fmt.Printf("  behind %d busy merchants, ten messages took %.2f s and a login code %.2f s\n", merchants, s.tenMessages(s.key), s.loginCode(s.key))
}
