package httpapi

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/fault"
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
	Text      string            `json:"text" doc:"{{name}} stands for one of vars"`
	Vars      map[string]string `json:"vars,omitempty"`
	Region    string            `json:"region,omitempty" doc:"Where a number without a country code is from. The default is the merchant's."`
	Reference string            `json:"reference,omitempty" maxLength:"200" doc:"The caller's own name for it"`
	IP        string            `json:"ip,omitempty" doc:"The end user's address, which the IP rules and bans then go by"`
	ExpiresAt *time.Time        `json:"expires_at,omitempty" doc:"For verification the default is 10 minutes on"`
}

func (s *server) createMessage(ctx context.Context, input *creation[MessageRequest]) (batch.Message, error) {
	v := visitOf(ctx)
	single, call, err := s.checkMessage(ctx, v, input.Body)
	if err != nil {
		return batch.Message{}, err
	}
	// A repeat gets its first answer even when a limit is full by now, and pays nothing.
	decision, refusal := s.applyRules(ctx, v, call)
	stored := false
	defer func() {
		if stored {
			return
		}
		if err := s.Policy.Limiter.Refund(context.WithoutCancel(ctx), decision); err != nil {
			s.Logger.Warn("a message that was not stored stays charged", "error", err)
		}
	}()
	if refusal != nil && input.Key == "" {
		return batch.Message{}, refusal
	}
	message, err := create(ctx, s.DB, "messages", input, func(tx *sqlx.Tx) (batch.Message, error) {
		if refusal != nil {
			return batch.Message{}, refusal
		}
		message, err := single.Store(ctx, tx)
		stored = err == nil // even if the commit's answer is lost
		return message, err
	})
	if errors.Is(err, batch.ErrOverQuota) {
		return message, s.quotaRefusal(ctx, v, single)
	} else if err == nil {
		v.dropHeader("Retry-After")
	}
	return message, err
}

// checkMessage refuses what is invalid or banned, and returns what the message costs.
func (s *server) checkMessage(ctx context.Context, v *visit, body MessageRequest) (*batch.Single, policy.Call, error) {
	call := v.merchantCall(sendOneRoute)
	request, err := s.batchRequest(ctx, batch.Fields{Category: body.Category, Text: body.Text, Region: body.Region, ExpiresAt: body.ExpiresAt})
	if err != nil {
		return nil, call, err
	}
	if body.IP != "" {
		if call.EndUserIP, err = limit.ParseIP(body.IP); err != nil {
			return nil, call, fault.Invalid.New("invalid_ip", "ip is not an IP address")
		} else if s.Policy.Bans().IP(call.EndUserIP) {
			return nil, call, s.banned(v, bannedAddress)
		}
	}
	request.List = list.One(body.Phone, body.Vars)
	single, err := batch.NewSingle(request, body.Reference)
	if errors.Is(err, batch.ErrBanned) {
		return nil, call, v.refusal(http.StatusForbidden, bannedPhone)
	} else if err != nil {
		return nil, call, err
	}
	single.Sandbox, err = channel.OnSandbox(ctx, s.DB)
	call.Phone, call.Parts, call.Sending = single.Phone, single.Parts, policy.SendingOf(single.Header)
	return single, call, err
}

func (s *server) quotaRefusal(ctx context.Context, v *visit, single *batch.Single) error {
	s.Policy.Tally.Add(rule.DailyQuota, false, 1)
	status, err := quota.Get(ctx, s.DB, single.MerchantID, single.OnSandbox())
	if err != nil {
		return err
	}
	wait := time.Until(status.ResetsAt)
	limit.Decision{Rule: limit.Rule{Name: "daily_quota", Limit: status.Limit, Window: 24 * time.Hour}, RetryAfter: wait}.SetHeaders(v.call.SetHeader)
	return v.tooMany(quotaSpent, wait)
}
