package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/pulse"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/internal/policy"
	"github.com/volley/volley/internal/rule"
	"github.com/volley/volley/limit"
)

// callers is who may make a call.
type callers string

const (
	merchants callers = "a merchant's key"
	operators callers = "an operator's key"
	anyKey    callers = "a merchant's key, which sees only its own, or an operator's"
)

// groupRoutes are the names in rules that stand for many routes.
var groupRoutes = []string{rule.Any, rule.Admin, rule.Login}

// visit is a call that has passed the interceptor.
type visit struct {
	call   huma.Context
	caller access.Caller
	key    access.Hash
	ip     netip.Addr
}

type visitKey struct{}

func visitOf(ctx context.Context) *visit {
	v, _ := ctx.Value(visitKey{}).(*visit)
	return v
}

func caller(ctx context.Context) access.Caller { return visitOf(ctx).caller }

func scope(ctx context.Context) batch.Scope {
	return batch.Scope{MerchantID: caller(ctx).ID(), All: caller(ctx).OperatorID != nil}
}

// intercept stands before every route: the node's bucket, the key, the bans, the rules, and then the node's capacity.
func (s *server) intercept(who callers, route string, streamed bool) func(huma.Context, func(huma.Context)) {
	return func(call huma.Context, next func(huma.Context)) {
		if visitOf(call.Context()) != nil { // from Direct
			next(call)
			return
		}
		request, _ := humago.Unwrap(call)
		v := &visit{call: call, ip: limit.ClientIP(request, s.TrustedProxies...)}
		err := s.admit(call.Context(), v, who, route)
		if err == nil {
			var leave func()
			leave, err = s.seatCall(v, v.caller.ID(), streamed)
			defer leave()
		}
		if err != nil {
			s.refuse(call, s.problemFor(call.Context(), err, route))
			return
		}
		next(huma.WithValue(call, visitKey{}, v))
	}
}

func (s *server) admit(ctx context.Context, v *visit, who callers, route string) (err error) {
	if !s.nodeBucket.Allow() {
		return s.overloaded(v, http.StatusTooManyRequests)
	}

	if err = s.authenticate(ctx, v); errors.Is(err, access.ErrUnknownKey) {
		if _, err := s.applyRules(ctx, v, policy.Call{Routes: []string{rule.Login}, ClientIP: v.ip}); err != nil {
			return err
		}
		v.call.SetHeader("WWW-Authenticate", "Bearer")
		return v.refusal(http.StatusUnauthorized, unauthorized)
	} else if err != nil {
		return err
	}

	// Operators are never banned, or a wrong ban could not be lifted.
	merchantID, bans := v.caller.MerchantID, s.Policy.Bans()
	switch {
	case v.actFor(ctx, who):
		_, err = s.applyRules(ctx, v, policy.Call{Routes: []string{rule.Admin}, ClientIP: v.ip})
	case merchantID != nil && bans.Merchant(*merchantID):
		return s.banned(v, bannedMerchant)
	case merchantID != nil && bans.IP(v.ip):
		return s.banned(v, bannedAddress)
	case who == merchants && merchantID == nil:
		return v.refusal(http.StatusForbidden, needsMerchant)
	case who == operators && merchantID != nil:
		return v.refusal(http.StatusForbidden, needsOperator)
	case merchantID == nil:
		_, err = s.applyRules(ctx, v, policy.Call{Routes: []string{rule.Admin}, ClientIP: v.ip})
	case route != rule.SendOne && route != rule.Generate && route != rule.ClaimCoupon: // which pay their rules in one step with those of their phones
		_, err = s.applyRules(ctx, v, v.merchantCall(route))
	}
	return err
}

// Login is who makes a call from the console, in place of a key in its header. Only this process can set one.
type Login struct {
	Key access.Hash
	// For is the merchant that an operator has chosen, if any. An operator could make itself that merchant's key anyway.
	For *uuid.UUID
}

type loginKey struct{}

// WithLogin returns the context for such a call.
func WithLogin(ctx context.Context, login Login) context.Context {
	return context.WithValue(ctx, loginKey{}, login)
}

func (s *server) authenticate(ctx context.Context, v *visit) (err error) {
	scheme, secret, _ := strings.Cut(v.call.Header("Authorization"), " ")
	if login, ok := ctx.Value(loginKey{}).(Login); ok {
		v.key = login.Key
	} else if v.key = access.HashOf(strings.TrimSpace(secret)); !strings.EqualFold(scheme, "Bearer") {
		return access.ErrUnknownKey
	}
	v.caller, err = s.Directory.Authenticate(ctx, v.key)
	return err
}

// actFor turns an operator into the merchant that it has chosen, for that merchant's calls and for reading.
func (v *visit) actFor(ctx context.Context, who callers) bool {
	login, _ := ctx.Value(loginKey{}).(Login)
	acts := login.For != nil && v.caller.OperatorID != nil && (who == merchants || who == anyKey && v.call.Method() == http.MethodGet)
	if acts {
		v.caller.Holder = access.Holder{MerchantID: login.For}
	}
	return acts
}

func (v *visit) merchantCall(route string) policy.Call {
	return policy.Call{Routes: []string{rule.Any, route}, MerchantID: v.caller.ID(), ClientIP: v.ip}
}

// endUser reads the address that a merchant names for its customer, if it does, and refuses a banned one.
func (s *server) endUser(v *visit, ip string) (address netip.Addr, err error) {
	if ip == "" {
		return address, nil
	} else if address, err = limit.ParseIP(ip); err != nil {
		return address, fault.Invalid.New("invalid_ip", "ip is not an IP address")
	}
	if s.Policy.Bans().IP(address) {
		return address, s.banned(v, bannedAddress)
	}
	return address, nil
}

func (s *server) overloaded(v *visit, status int) error {
	s.Policy.Refused(pulse.Fleet, rule.NodeBucket, 1)
	problem := v.tooMany(overloaded, time.Second)
	problem.Status, problem.Title = status, http.StatusText(status)
	return problem
}

func (s *server) banned(v *visit, why phrase) error {
	s.Policy.Refused(v.caller.ID(), rule.Bans, 1)
	return v.refusal(http.StatusForbidden, why)
}

// applyRules sets the limits' headers, and waits out a leaky bucket's delay.
func (s *server) applyRules(ctx context.Context, v *visit, call policy.Call) (limit.Decision, error) {
	verdict, err := s.Policy.Admit(ctx, call)
	if err != nil {
		return verdict.Decision, err
	}
	verdict.SetHeaders(v.call.SetHeader)
	if verdict.TooCostly && verdict.Rule.Limit > 0 && call.Parts > 1 {
		v.dropRetryAfter()
		return verdict.Decision, fault.Invalid.New("too_costly", "the message has %d parts, more than the rule %s ever allows at once", call.Parts, verdict.Rule.Name)
	} else if !verdict.Allowed {
		why := tooManyCalls
		if verdict.Dimension == rule.ByPhone && call.Category != "" {
			why = tooManyForPhone
		}
		problem := v.tooMany(why, verdict.RetryAfter)
		problem.Rule = verdict.Rule.Name
		return verdict.Decision, problem
	}
	return verdict.Decision, cmp.Or(pause.For(ctx, verdict.Delay), ctx.Err())
}

// refund gives the rules back what a call has paid for nothing.
func (s *server) refund(ctx context.Context, decision limit.Decision) {
	if err := s.Policy.Limiter.Refund(context.WithoutCancel(ctx), decision); err != nil {
		s.Logger.WarnContext(ctx, "a call that did nothing stays charged", "error", err)
	}
}

func (v *visit) dropRetryAfter() {
	_, response := humago.Unwrap(v.call)
	response.Header().Del("Retry-After")
}
