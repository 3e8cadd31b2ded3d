// Package rule keeps the limit rules: their versions, who changed and approved
// them, which of them apply to whom, and what they have refused.
package rule

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/limit"
)

// Dimension is what a rule counts apart.
type Dimension string

// The dimensions. package policy gives each its value.
const (
	ByPhone    Dimension = "phone"
	ByMerchant Dimension = "merchant"
	ByIP       Dimension = "ip"
	Global     Dimension = "global"
)

// Routes and categories that stand for many.
const (
	// Any is every call with a merchant's key, or every category.
	Any = "*"
	// Admin is every call with an operator's key.
	Admin = "admin"
	// Login is every call whose key is refused.
	Login = "login"
)

// The routes of a single message, a generation and a claim.
const (
	SendOne     = "POST /v1/messages"
	Generate    = "POST /v1/generations"
	ClaimCoupon = "POST /v1/coupons/{id}/claims"
)

// phoneRoutes are those on which a call has one phone.
var phoneRoutes = []string{Any, SendOne, Generate, ClaimCoupon}

var categories = []string{Any, "verification", "notification", "marketing"}

// Spec is what a rule says.
type Spec struct {
	Route      string     `json:"route,omitempty" doc:"Limits calls: one such as POST /v1/batches, or *, admin or login"`
	Category   string     `json:"category,omitempty" doc:"Limits messages: a category, or *"`
	Dimension  Dimension  `json:"dimension" enum:"phone,merchant,ip,global"`
	Algorithm  string     `json:"algorithm" enum:"sliding_window,fixed_window,token_bucket,leaky_bucket"`
	Limit      int64      `json:"limit"`
	Window     string     `json:"window" doc:"Such as 30s, 10m or 24h"`
	Burst      int64      `json:"burst,omitempty"`
	MerchantID *uuid.UUID `json:"merchant_id,omitempty" doc:"The one merchant to whom it applies"`
	Percent    int        `json:"percent" doc:"The share of merchants to whom it applies"`
	Shadow     bool       `json:"shadow,omitempty" doc:"It only counts what it would refuse"`
	StartsAt   *time.Time `json:"starts_at,omitempty"`
	EndsAt     *time.Time `json:"ends_at,omitempty"`
}

// Value implements [driver.Valuer].
func (s Spec) Value() (driver.Value, error) {
	text, err := json.Marshal(s)
	return string(text), err
}

// Scan implements sql.Scanner.
func (s *Spec) Scan(stored any) error {
	text, _ := stored.([]byte)
	return json.Unmarshal(text, s)
}

// Changes holds the fields to change. An empty text clears one.
type Changes struct {
	Route     *string `json:"route,omitempty" doc:"Limits calls: one such as POST /v1/batches, or *, admin or login"`
	Category  *string `json:"category,omitempty" doc:"Limits messages: a category, or *"`
	Dimension *string `json:"dimension,omitempty" doc:"phone, merchant, ip or global"`
	Algorithm *string `json:"algorithm,omitempty" doc:"sliding_window (the default), fixed_window, token_bucket or leaky_bucket"`
	Limit     *int64  `json:"limit,omitempty"`
	Window    *string `json:"window,omitempty" doc:"Such as 30s, 10m or 24h"`
	Burst     *int64  `json:"burst,omitempty"`
	Merchant  *string `json:"merchant,omitempty" doc:"A merchant's id or name: the rule is for that one alone"`
	Percent   *int    `json:"percent,omitempty" minimum:"0" maximum:"100"`
	Shadow    *bool   `json:"shadow,omitempty"`
	StartsAt  *string `json:"starts_at,omitempty" doc:"RFC 3339"`
	EndsAt    *string `json:"ends_at,omitempty" doc:"RFC 3339"`
}

func invalid(format string, args ...any) error {
	return fault.Invalid.New("invalid_rule", format, args...)
}

func or[T any](given *T, otherwise T) T {
	if given != nil {
		return *given
	}
	return otherwise
}

// Apply returns the spec with the changes, or with a nil base a new one. A
// merchant has to be given by its id.
func (c Changes) Apply(base *Spec) (s Spec, err error) {
	if base == nil && c.Limit == nil {
		return s, invalid("a rule needs a limit")
	}
	s = or(base, Spec{Algorithm: limit.SlidingWindow.String(), Percent: 100})
	if base == nil && or(c.Route, "") == Admin {
		s.Algorithm = limit.FixedWindow.String()
	}
	s.Route, s.Category, s.Dimension = or(c.Route, s.Route), or(c.Category, s.Category), Dimension(or(c.Dimension, string(s.Dimension)))
	if or(c.Algorithm, s.Algorithm) != s.Algorithm {
		s.Burst = 0 // it meant something else
	}
	s.Algorithm, s.Limit, s.Window, s.Burst = or(c.Algorithm, s.Algorithm), or(c.Limit, s.Limit), or(c.Window, s.Window), or(c.Burst, s.Burst)
	s.Percent, s.Shadow = or(c.Percent, s.Percent), or(c.Shadow, s.Shadow)
	if s.MerchantID, err = optional(c.Merchant, s.MerchantID, uuid.Parse); err != nil {
		return s, invalid("merchant is not an id")
	}
	moment := func(text string) (time.Time, error) {
		t, err := time.Parse(time.RFC3339, text)
		return t.UTC(), err
	}
	if s.StartsAt, err = optional(c.StartsAt, s.StartsAt, moment); err == nil {
		s.EndsAt, err = optional(c.EndsAt, s.EndsAt, moment)
	}
	if err != nil {
		return s, invalid("starts_at and ends_at must be times with their zone, such as 2030-01-31T09:00:00+08:00")
	}
	if c.EndsAt != nil && s.EndsAt != nil && s.EndsAt.Before(time.Now()) {
		return s, invalid("ends_at is in the past")
	}
	return s, s.check()
}

func optional[T any](text *string, old *T, parse func(string) (T, error)) (*T, error) {
	if text == nil {
		return old, nil
	} else if *text == "" {
		return nil, nil
	}
	value, err := parse(*text)
	return &value, err
}

// ParseLength reads a Go duration, or whole days such as 7d.
func ParseLength(text string) (time.Duration, error) {
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return time.Duration(days) * 24 * time.Hour, nil
	}
	return time.ParseDuration(text)
}

// limit returns the spec as the limiter takes it.
func (s Spec) limit(name string) (r limit.Rule, err error) {
	r = limit.Rule{Name: name, Limit: s.Limit, Burst: s.Burst, Shared: s.Dimension == ByMerchant || s.Dimension == Global}
	if r.Algorithm, err = limit.ParseAlgorithm(s.Algorithm); err != nil {
		return r, err
	}
	if r.Window, err = ParseLength(s.Window); err != nil || r.Window > 366*24*time.Hour {
		return r, fmt.Errorf("window %q is not a length of up to a year, such as 30s, 10m, 24h or 7d", s.Window)
	}
	return r, r.Validate()
}

func (s Spec) check() error {
	r, err := s.limit("rule")
	ownerless := s.Route == Admin || s.Route == Login
	switch {
	case (s.Route == "") == (s.Category == ""):
		return invalid("give either a route or a category")
	case s.Category != "" && !slices.Contains(categories, s.Category):
		return invalid("category must be one of %s", strings.Join(categories, ", "))
	case !slices.Contains([]Dimension{ByPhone, ByMerchant, ByIP, Global}, s.Dimension):
		return invalid("dimension must be phone, merchant, ip or global")
	case err != nil:
		return invalid("%v", err)
	case s.Burst > 0 && r.Algorithm.IsWindow():
		return invalid("only a bucket has a burst")
	case r.Algorithm == limit.LeakyBucket && float64(s.Burst)*r.Window.Seconds()/float64(s.Limit) > 10:
		return invalid("a leaky bucket holds calls back, so its burst must drain within 10 seconds")
	case s.MerchantID != nil && s.Dimension == Global:
		return invalid("a global rule is for all merchants: use the dimension merchant")
	case s.Route != "" && s.Dimension == ByPhone && !slices.Contains(phoneRoutes, s.Route):
		return invalid("a call to %s has no single phone: limit a category instead", s.Route)
	case ownerless && (s.MerchantID != nil || s.Dimension == ByMerchant):
		return invalid("the route %s has no merchant: use the dimension ip or global", s.Route)
	case s.Route == Admin && (s.Limit < 1 || r.Window > time.Hour || r.Algorithm != limit.FixedWindow):
		return invalid("an admin rule is a fixed window of at most an hour, with a limit above 0, so that operators are never locked out for long")
	case s.StartsAt != nil && s.EndsAt != nil && !s.EndsAt.After(*s.StartsAt):
		return invalid("ends_at must be after starts_at")
	}
	return nil
}

// slot is what rules contend for: in each, only the most specific one is enforced.
type slot struct {
	route, category string
	dimension       Dimension
	window          time.Duration
}

func (s Spec) slot() slot {
	window, _ := ParseLength(s.Window) // checked before it was stored
	return slot{s.Route, s.Category, s.Dimension, window}
}

// specificity ranks one merchant's rule over a period's, and that over a partial roll-out.
func (s Spec) specificity() (rank int) {
	for _, narrower := range [...]bool{s.MerchantID != nil, s.StartsAt != nil || s.EndsAt != nil, s.Percent < 100} {
		if rank *= 2; narrower {
			rank++
		}
	}
	return rank
}

// conflictsWith reports whether both would be enforced on somebody at once, with neither overriding the other.
func (s Spec) conflictsWith(other Spec) bool {
	endsBefore := func(a, b Spec) bool {
		return a.EndsAt != nil && (!a.EndsAt.After(time.Now()) || b.StartsAt != nil && !a.EndsAt.After(*b.StartsAt))
	}
	return !s.Shadow && !other.Shadow && s.slot() == other.slot() && s.specificity() == other.specificity() &&
		or(s.MerchantID, uuid.Nil) == or(other.MerchantID, uuid.Nil) && !endsBefore(s, other) && !endsBefore(other, s)
}
