package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/volley/volley/sms/smpp/smpptest"
)

// pace holds the SMSC's own log against the promise that any T seconds carry at
// most rate × (T + 0.1) parts and one message more.
func (b *bench) pace(ctx context.Context) error {
	fmt.Println("\nPace: two workers on one SMSC, for about 15 seconds")
	kept := true
	for _, test := range []struct {
		rate    int
		latency time.Duration
	}{{150, 200 * time.Millisecond}, {2000, 20 * time.Millisecond}} {
		smsc, err := smpptest.Start(func(smpptest.Part) smpptest.Answer { return smpptest.Answer{Delay: test.latency} })
		if err != nil {
			return err
		}
		_, err = b.send(ctx, smsc.URL(fmt.Sprintf("window=100&rate=%d", test.rate)), jsonList(15*test.rate), "worker")
		smsc.Close()
		if err != nil {
			return err
		}
		log := smsc.Log()
		reached, lead := float64(len(log))/log[len(log)-1].At.Sub(log[0].At).Seconds(), greatestLead(log, float64(test.rate))
		fmt.Printf("  rate %d, latency %s, window 100: %.0f/s; never more than %.0f ms ahead of the rate\n", test.rate, test.latency, reached, 1000*lead)
		kept = kept && lead <= 0.1
	}
	b.judge(kept, "at most 100 ms ahead in any stretch")
	return nil
}

// greatestLead returns the most seconds by which any stretch of the log, less one
// message, was shorter than its parts should take.
func greatestLead(log []smpptest.Part, rate float64) (greatest float64) {
	leastSoFar := math.Inf(1)
	for i, part := range log {
		lead := float64(i)/rate - part.At.Sub(log[0].At).Seconds()
		leastSoFar = min(leastSoFar, lead)
		greatest = max(greatest, lead-leastSoFar)
	}
	return greatest
}
