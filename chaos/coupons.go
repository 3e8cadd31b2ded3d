package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/sms"
)

const claimedStock = 100

// claims takes one coupon after another until it is sold out, and keeps what it was given.
type claims struct {
	client client

	mu      sync.Mutex
	current string
	// codes has those of each coupon, by the number that got it. A repeat adds none unless its code differs.
	codes map[string]map[sms.Number][]string
}

func newCoupon(ctx context.Context, c client, stock int) (string, error) {
	made, err := call[coupon.Coupon](ctx, c, "POST /v1/coupons", fmt.Sprintf(`{"name": %q, "stock": %d}`, rand.Text(), stock))
	return made.ID.String(), err
}

// couponStock is less than a batch of coupons asks for.
const couponStock = 250

func addCoupon(ctx context.Context, _ *load, s *stream, _ []sms.Number) (string, error) {
	id, err := newCoupon(ctx, s.client, couponStock)
	return fmt.Sprintf(`"coupon": %q`, id), err
}

// rush claims for a few people at once. Each asks twice under one key, and once under another.
func (c *claims) rush(ctx context.Context, l *load) (err error) {
	c.mu.Lock()
	id := c.current
	c.mu.Unlock()
	if id == "" {
		if id, err = newCoupon(ctx, c.client, claimedStock); err != nil {
			return err
		}
	}
	var callers errgroup.Group
	for _, phone := range l.newPhones(3) {
		key := rand.Text()
		for _, key := range []string{key, key, rand.Text()} {
			callers.Go(func() error {
				got, err := callUnder[coupon.Code](ctx, c.client, "POST /v1/coupons/"+id+"/claims", fmt.Sprintf(`{"phone": "%s"}`, phone), key)
				return c.note(id, phone, got.Code, err)
			})
		}
	}
	return callers.Wait()
}

func (c *claims) note(id string, phone sms.Number, code string, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch codeOf(err) {
	case "sold_out":
		c.current = ""
		return nil
	case "already_claimed":
		return nil
	}
	if c.codes == nil {
		c.codes = map[string]map[sms.Number][]string{}
	}
	if c.codes[id] == nil {
		c.codes[id], c.current = map[sms.Number][]string{}, id
	}
	if had := c.codes[id][phone]; err == nil && (len(had) == 0 || had[0] != code) {
		c.codes[id][phone] = append(had, code)
	}
	return err
}

func (c *claims) judge(ctx context.Context, v *verdict) error {
	for id, byPhone := range c.codes {
		stored, err := call[coupon.Coupon](ctx, c.client, "GET /v1/coupons/"+id, "")
		if err != nil {
			return err
		}
		v.judgeCoupon(stored, byPhone)
	}
	return nil
}

func (v *verdict) judgeCoupon(stored coupon.Coupon, byPhone map[sms.Number][]string) {
	distinct := map[string]bool{}
	for phone, codes := range byPhone {
		if distinct[codes[0]] = true; len(codes) > 1 {
			v.breach(onceEach, "%s got the codes %v of one coupon", phone, codes)
		}
	}
	v.codes += len(distinct)
	if len(distinct) != len(byPhone) || len(distinct) > stored.Stock || len(distinct) != stored.Stock-stored.Remaining {
		v.breach(onceEach, "%d people got %d codes of a stock of %d, which has %d left", len(byPhone), len(distinct), stored.Stock, stored.Remaining)
	}
}
