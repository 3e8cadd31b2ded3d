package httpapi

import (
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/postgres"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/rule"
	"github.com/volley/volley/lock"
	"github.com/volley/volley/sms"
)

// CouponLocks is how the coupons' locks are set up. Fair, so that a busy node starves no other; and
// with a wait that outlasts the lease, so that a node's death only delays the others' claims.
var CouponLocks = lock.Config{Fair: true, Lease: 2 * time.Second, MaxWait: 3 * time.Second}

const (
	mostClaims = 500
	// claimTimeout bounds a group's transaction, and so its wait for the coupon's row.
	claimTimeout = 5 * time.Second
	// withoutLocks is how long claims go straight to the database after the lock nodes had no quorum.
	withoutLocks = 2 * time.Second
)

type claimKind struct{ merchantID, couponID uuid.UUID }

type claimGatherer = gatherer[claimKind, sms.Number, coupon.Code]

// newClaimGatherer lets one hold of a coupon's lock serve all the claims that wait for it on this node.
func newClaimGatherer(config Config) *claimGatherer {
	var lastNoQuorum atomic.Int64
	enter := func(kind claimKind) (context.Context, func(), error) {
		unlock := func() {}
		if time.Since(time.Unix(0, lastNoQuorum.Load())) > withoutLocks {
			switch held, err := config.Locker.Lock(context.Background(), "coupon:"+kind.merchantID.String()+":"+kind.couponID.String()); {
			case err == nil:
				unlock = held.Unlock
			case errors.Is(err, lock.ErrNoQuorum):
				lastNoQuorum.Store(time.Now().UnixNano())
				config.Logger.Error("serving coupon claims without a lock quorum", "error", err)
			default:
				return nil, nil, err
			}
		}
		// Not the lock's context: the transaction is right whether or not the lock lasts.
		ctx, cancel := context.WithTimeout(context.Background(), claimTimeout)
		return ctx, func() { cancel(); unlock() }, nil
	}
	serve := func(ctx context.Context, kind claimKind, phones []sms.Number, requests []idempotency.Request) []idempotency.Outcome[coupon.Code] {
		return coupon.Claim(ctx, config.DB, kind.merchantID, kind.couponID, phones, requests)
	}
	g := newGatherer(mostClaims, serve)
	g.Enter = enter
	return g
}

// ClaimRequest is one person's claim.
type ClaimRequest struct {
	Phone  string `json:"phone"`
	Region string `json:"region,omitempty" doc:"Where a number without a country code is from. The default is the merchant's."`
	IP     string `json:"ip,omitempty" doc:"The end user's address, which the IP rules and bans then go by"`
}

type claimInput struct {
	ByID
	Idempotent
	Body ClaimRequest
}

func (s *server) claimCoupon(ctx context.Context, input *claimInput) (code coupon.Code, err error) {
	v := visitOf(ctx)
	call := v.merchantCall(rule.ClaimCoupon)
	kind := claimKind{merchantID: call.MerchantID}
	if kind.couponID, err = input.uuid("coupon"); err != nil {
		return code, err
	}
	if call.Phone, err = s.claimant(ctx, v, input.Body); err != nil {
		return code, err
	}
	if call.EndUserIP, err = s.endUser(v, input.Body.IP); err != nil {
		return code, err
	}
	fingerprint := sha256.Sum256(append(kind.couponID[:], call.Phone.Digits()...))
	once := input.request(ctx, "claims", fingerprint[:])

	decision, refusal := s.applyRules(ctx, v, call)
	if refusal != nil && input.Key == "" {
		return code, refusal
	} else if refusal != nil { // a repeat gets its code even when a limit is full
		if code, err = idempotency.Do(ctx, s.DB, once, func(*sqlx.Tx) (coupon.Code, error) { return code, refusal }); err == nil {
			v.dropRetryAfter()
		}
		return code, err
	}
	outcome := s.claims.join(ctx, kind, call.Phone, once)
	if isBusy(outcome.Err) || postgres.IsOutage(outcome.Err) { // being told to try again must not use up the tries
		s.refund(ctx, decision)
	}
	if isBusy(outcome.Err) {
		v.call.SetHeader("Retry-After", "1")
		return code, v.refusal(http.StatusServiceUnavailable, couponBusy)
	}
	return outcome.Answer, v.inOwnLanguage(outcome.Err)
}

// isBusy knows the ways in which a wait for the lock or for the coupon's row can end.
func isBusy(err error) bool {
	return errors.Is(err, lock.ErrHeld) || errors.Is(err, context.DeadlineExceeded) || pq.As(err, pqerror.QueryCanceled) != nil
}

func (s *server) claimant(ctx context.Context, v *visit, claim ClaimRequest) (sms.Number, error) {
	sender, err := s.sender(ctx)
	if err != nil {
		return 0, err
	}
	numbers, err := sender.Parser(claim.Region)
	if err != nil {
		return 0, err
	}
	phone, err := numbers.Parse(claim.Phone)
	if err != nil {
		return 0, fault.Invalid.New(batch.ReasonInvalidNumber, "%v", err)
	} else if sender.Banned(phone) {
		return 0, s.banned(v, bannedClaimant)
	}
	return phone, nil
}
