package rule

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/limit"
)

// Rule is a rule in force.
type Rule struct {
	Name string
	Spec
	// Counter is what the limiter is given. An override goes by the name of the rule that
	// it overrides, so that the counts carry on when it comes and when it goes.
	Counter limit.Rule

	slot slot
}

// Set is all rules, in memory. It never changes.
type Set struct {
	// Each list has the most specific rules first.
	byRoute, byCategory map[string][]*Rule
	// counters has, for each, the rule that remembers longest.
	counters map[string]*Rule
}

// Load is the set's live.Loader. Rules are few, so it always reads them all.
func Load(ctx context.Context, db *sqlx.DB, _ *Set, _ int64) (*Set, error) {
	versions, err := Current(ctx, db)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(versions, func(a, b Version) int { return a.Spec.specificity() - b.Spec.specificity() })
	s := &Set{byRoute: map[string][]*Rule{}, byCategory: map[string][]*Rule{}, counters: map[string]*Rule{}}
	general := map[slot]string{}
	for _, v := range versions {
		r := &Rule{Name: v.Name, Spec: *v.Spec, slot: v.Spec.slot()}
		counter := r.Name
		if !r.Shadow {
			if counter = cmp.Or(general[r.slot], r.Name); r.MerchantID == nil {
				general[r.slot] = counter
			}
		}
		if r.Counter, err = r.limit(counter); err != nil {
			return nil, fmt.Errorf("rule %q: %w", r.Name, err)
		}
		if r.Route != "" {
			s.byRoute[r.Route] = slices.Insert(s.byRoute[r.Route], 0, r)
		} else {
			s.byCategory[r.Category] = slices.Insert(s.byCategory[r.Category], 0, r)
		}
		if other := s.counters[counter]; other == nil || r.Counter.Memory() > other.Counter.Memory() {
			s.counters[counter] = r
		}
	}
	return s, nil
}

// OnMessages reports whether a counter is of messages, which workers count too, and not of calls.
func (s *Set) OnMessages(counter string) bool {
	return s.counters[counter] != nil && s.counters[counter].Category != ""
}

// Lengthened returns the counters that remember longer than they did in an earlier set.
func (s *Set) Lengthened(earlier *Set) (counters []limit.Rule) {
	for name, r := range s.counters {
		if before := earlier.counters[name]; before != nil && r.Counter.Memory() > before.Counter.Memory() {
			counters = append(counters, r.Counter)
		}
	}
	return counters
}

// Subject is whom rules are chosen for.
type Subject struct {
	// MerchantID is nil without a merchant's key.
	MerchantID uuid.UUID
	// Cohort decides who is in a roll-out: the merchant, or without one the address.
	Cohort string
}

// Select returns the rules of some routes and categories that apply to a subject now.
func (s *Set) Select(subject Subject, routes, categories []string) (rules []*Rule) {
	now := time.Now()
	choose := func(candidates []*Rule) {
		for _, r := range candidates {
			overridden := !r.Shadow && slices.ContainsFunc(rules, func(chosen *Rule) bool { return !chosen.Shadow && chosen.slot == r.slot })
			if !overridden && r.appliesTo(subject, now) {
				rules = append(rules, r)
			}
		}
	}
	for _, route := range routes {
		choose(s.byRoute[route])
	}
	for _, category := range categories {
		choose(s.byCategory[category])
	}
	return rules
}

// A cohort's place depends on the rule's name alone, so raising the percentage only adds to those in it.
func (r *Rule) appliesTo(subject Subject, now time.Time) bool {
	return (r.MerchantID == nil || *r.MerchantID == subject.MerchantID) &&
		(r.StartsAt == nil || !now.Before(*r.StartsAt)) && (r.EndsAt == nil || now.Before(*r.EndsAt)) &&
		(r.Percent == 100 || int(crc32.ChecksumIEEE([]byte(r.Name+" "+subject.Cohort))%100) < r.Percent)
}
