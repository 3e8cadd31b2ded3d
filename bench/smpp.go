package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/sms/smpp/smpptest"
)

func withSMSC(latency time.Duration, measure func(*smpptest.Server) (float64, error)) (float64, error) {
	smsc, err := smpptest.Start(func(smpptest.Part) smpptest.Answer { return smpptest.Answer{Delay: latency} })
	if err != nil {
		return 0, err
	}
	defer smsc.Close()
	return measure(smsc)
}

func (b *bench) smppJob(ctx context.Context) error {
	fmt.Printf("\nOver SMPP: %d recipients, window 100, to an SMSC that answers at once, beside Kannel\n", b.size)
	c, err := b.compare(func(side int) (float64, error) {
		return withSMSC(0, func(smsc *smpptest.Server) (rate float64, err error) {
			if side == 0 {
				rate, err = kannel(ctx, smsc, b.size)
			} else {
				var ours result
				ours, err = b.send(ctx, smsc.URL("rate=unlimited&window=100"), jsonList(b.size))
				rate = ours.rate
			}
			if got := smsc.Stats().Parts; err == nil && got != b.size {
				err = fmt.Errorf("the SMSC got %d messages of %d", got, b.size)
			}
			return rate, err
		})
	})
	if err == nil {
		b.judge(c.ratio >= 2, "%s, against a target of 2x", c)
	}
	return err
}

func (b *bench) latency(ctx context.Context) error {
	const latency, window = 200 * time.Millisecond, 100
	fmt.Printf("\nOne worker, window %d, and a carrier that takes %s to answer\n", window, latency)
	for _, rate := range []float64{150, 450, 5000} {
		allowed := min(rate, window/latency.Seconds())
		reached, err := withSMSC(latency, func(smsc *smpptest.Server) (float64, error) {
			_, err := b.send(ctx, smsc.URL(fmt.Sprintf("window=%d&rate=%.0f", window, rate)), jsonList(15*int(allowed)))
			if err != nil {
				return 0, err
			}
			log := smsc.Log()
			return float64(len(log)) / (log[len(log)-1].At.Sub(log[0].At) + latency).Seconds(), nil
		})
		if err != nil {
			return err
		}
		b.judge(reached >= 0.95*allowed, "rate %.0f: %.0f/s, %.1f%% of the %.0f allowed, against a target of 95%%", rate, reached, 100*reached/allowed, allowed)
	}
	return nil
}

func (b *bench) receipts(ctx context.Context) error {
	fmt.Printf("\nReceipts for %d messages, over SMPP in random order, until all are delivered\n", b.size)
	ratio, err := withSMSC(0, func(smsc *smpptest.Server) (float64, error) {
		ctx, cancel := context.WithTimeout(ctx, runTimeout)
		defer cancel()
		d, err := b.deploy(ctx, smsc.URL("rate=unlimited&window=100"))
		if err != nil {
			return 0, err
		}
		defer d.stop()
		body, began := jsonList(b.size), time.Now()
		status, err := d.submit(ctx, d.key, body)
		if err == nil {
			status, err = d.finish(ctx, status)
		}
		sending := time.Since(began)
		if began = time.Now(); err == nil {
			err = reportAll(ctx, smsc)
		}
		for err == nil && status.Counts[batch.Delivered] < b.size {
			time.Sleep(20 * time.Millisecond)
			status, err = call[batch.Batch](ctx, d.operatorKey, http.MethodGet, d.url+"/v1/batches/"+status.ID.String(), list{})
		}
		fmt.Printf("  sent %.0f/s; absorbed %.0f/s\n", float64(b.size)/sending.Seconds(), float64(b.size)/time.Since(began).Seconds())
		return sending.Seconds() / time.Since(began).Seconds(), err
	})
	if err == nil {
		b.judge(ratio >= 0.5, "%.2f of the sending rate, against a target of half", ratio)
	}
	return err
}

// reportAll sends a receipt for each part, in random order.
func reportAll(ctx context.Context, smsc *smpptest.Server) (err error) {
	log := smsc.TakeLog()
	rand.Shuffle(len(log), func(i, j int) { log[i], log[j] = log[j], log[i] })
	for i := 0; i < len(log) && err == nil; i++ {
		smsc.Report(log[i], log[i].ID, "DELIVRD")
		for err == nil && smsc.Stats().Unacknowledged >= 100 { // the SMSC keeps a window too
			err = pause.For(ctx, 50*time.Microsecond)
		}
	}
	return err
}
