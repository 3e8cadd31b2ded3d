package httpapi

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/volley/volley/internal/fault"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/internal/policy"
	"github.com/volley/volley/internal/quota"
	"github.com/volley/volley/internal/rule"
	"github.com/volley/volley/limit"
)

// MessageRequest is one message, such as a login code.
type MessageRequest struct {
	Category  batch.Category    `json:"category" enum:"verification,notification,marketing"`
	Phone     string            `json:"phone"`
	Text      string            `json:"text,omitempty" doc:"{{name}} stands for one of vars"`
	Template  string            `json:"template,omitempty" doc:"In place of text: a stored template's name"`
	Vars      map[string]string `json:"vars,omitempty"`
	Region    string            `json:"region,omitempty" doc:"Where a number without a country code is from. The default is the merchant's."`
	Reference string            `json:"reference,omitempty" maxLength:"200" doc:"The caller's own name for it"`
	IP        string            `json:"ip,omitempty" doc:"The end user's address, which the IP rules and bans then go by"`
	ExpiresAt *time.Time        `json:"expires_at,omitempty" doc:"For verification the default is 10 minutes on"`
}

// singleKind is what messages must have in common to share a batch.
type singleKind struct {
	merchantID              uuid.UUID
	category                batch.Category
	sandboxKnown, onSandbox bool
	approvals               string
	// expiresAt is zero unless the caller has set it.
	expiresAt time.Time
}

func kindOf(single *batch.Single, expiresAt *time.Time) singleKind {
	kind := singleKind{merchantID: single.MerchantID, category: single.Category, sandboxKnown: single.Sandbox != nil, onSandbox: single.OnSandbox()}
	if len(single.Approvals) > 0 {
		kind.approvals = single.Approvals.String()
	}
	if expiresAt != nil {
		kind.expiresAt = expiresAt.UTC()
	}
	return kind
}

type singleGatherer = gatherer[singleKind, *batch.Single, batch.Message]

func (c Config) storeSingles(ctx context.Context, _ singleKind, singles []*batch.Single, requests []idempotency.Request) []idempotency.Outcome[batch.Message] {
	return idempotency.Try(ctx, c.DB, requests, func(tx *sqlx.Tx, fresh []int) ([]batch.Message, error) {
		chosen := make([]*batch.Single, len(fresh))
		for i, place := range fresh {
			chosen[i] = singles[place]
		}
		return batch.StoreSingles(ctx, tx, chosen)
	})
}

func (s *server) createMessage(ctx context.Context, input *creation[MessageRequest]) (batch.Message, error) {
	v := visitOf(ctx)
	single, call, err := s.checkMessage(ctx, v, input.Body)
	if err != nil {
		return batch.Message{}, err
	}
	request, err := input.requestTo(ctx, "messages")
	if err != nil {
		return batch.Message{}, err
	}

	decision, refusal := s.applyRules(ctx, v, call)
	outcome := idempotency.Outcome[batch.Message]{Err: refusal}
	if refusal == nil {
		outcome = s.singles.join(ctx, kindOf(single, input.Body.ExpiresAt), single, request)
	}
	// Alone now: a repeat gets its first answer even when a limit is full, and the quota may
	// cover this message though not its whole group.
	if refusal != nil && input.Key != "" || errors.Is(outcome.Err, batch.ErrOverQuota) {
		outcome = s.storeAlone(ctx, single, request, refusal)
	}
	if !outcome.Created {
		s.refund(ctx, decision)
	}

	if errors.Is(outcome.Err, batch.ErrOverQuota) {
		return batch.Message{}, s.quotaRefusal(ctx, v, single)
	} else if outcome.Err == nil {
		v.dropRetryAfter()
	}
	return outcome.Answer, outcome.Err
}

func (s *server) storeAlone(ctx context.Context, single *batch.Single, request idempotency.Request, refusal error) (outcome idempotency.Outcome[batch.Message]) {
	outcome.Answer, outcome.Err = idempotency.Do(ctx, s.DB, request, func(tx *sqlx.Tx) (batch.Message, error) {
		if refusal != nil {
			return batch.Message{}, refusal
		}
		messages, err := batch.StoreSingles(ctx, tx, []*batch.Single{single})
		if err != nil {
			return batch.Message{}, err
		}
		outcome.Created = true
		return messages[0], nil
	})
	return outcome
}

// checkMessage refuses what is invalid or banned, and returns what the message costs.
func (s *server) checkMessage(ctx context.Context, v *visit, body MessageRequest) (*batch.Single, policy.Call, error) {
	call := v.merchantCall(rule.SendOne)
	sender, err := s.sender(ctx)
	if err != nil {
		return nil, call, err
	}
	request, err := s.tallying(sender).Resolve(ctx, s.DB, campaign.Spec{
		Template: body.Template, Fields: batch.Fields{Category: body.Category, Text: body.Text, Region: body.Region, ExpiresAt: body.ExpiresAt},
	})
	if err != nil {
		return nil, call, err
	}
	if call.EndUserIP, err = s.endUser(v, body.IP); err != nil {
		return nil, call, err
	}
	request.List = list.One(body.Phone, body.Vars)
	single, err := batch.NewSingle(request, body.Reference)
	if errors.Is(err, batch.ErrBanned) {
		return nil, call, v.refusal(http.StatusForbidden, bannedPhone)
	} else if err != nil {
		return nil, call, err
	}
	if err := sender.Route(ctx, s.DB, &request); err != nil { // last, so that a ban is refused without the database
		return nil, call, err
	} else if request.Routable != nil && !request.Routable(single.Phone) {
		return nil, call, fault.Invalid.New(batch.ReasonNoChannel, batch.NoChannelDetail)
	}
	single.Sandbox = request.Sandbox
	call.Phone, call.Parts, call.Sending = single.Phone, single.Parts, policy.SendingOf(single.Header)
	return single, call, nil
}

func (s *server) quotaRefusal(ctx context.Context, v *visit, single *batch.Single) error {
	s.Policy.Refused(single.MerchantID, rule.DailyQuota, 1)
	status, err := quota.Get(ctx, s.DB, single.MerchantID, single.OnSandbox())
	if err != nil {
		return err
	}
	wait := time.Until(status.ResetsAt)
	limit.Decision{Rule: limit.Rule{Name: "daily_quota", Limit: status.Limit, Window: 24 * time.Hour}, RetryAfter: wait}.SetHeaders(v.call.SetHeader)
	return v.tooMany(quotaSpent, wait)
}
