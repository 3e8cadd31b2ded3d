package httpapi

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/rule"
)

// GenerationRequest is one brief.
type GenerationRequest struct {
	copywriter.Request
	Phone string `json:"phone,omitempty" doc:"Whom the text is for. It is recorded, and never shown to the back end."`
}

func (s *server) generate(ctx context.Context, input *creation[GenerationRequest]) (g copywriter.Generation, err error) {
	v := visitOf(ctx)
	call := v.merchantCall(rule.Generate)
	if input.Body.Phone != "" {
		if call.Phone, err = s.parsePhone(ctx, input.Body.Phone); err != nil {
			return g, err
		}
	}
	options := copywriter.Options{}
	if options.Once, err = input.requestTo(ctx, "generations"); err != nil {
		return g, err
	}
	_, options.Refusal = s.applyRules(ctx, v, call)
	// A caller who leaves does not stop it: the vendor would bill all the same, and a repeat gets the text.
	g, err = s.Writer.Write(context.WithoutCancel(ctx), copywriter.Commission{Request: input.Body.Request, MerchantID: call.MerchantID, Phone: call.Phone}, options)
	if err == nil {
		v.dropRetryAfter()
	}
	return g, v.generationProblem(err)
}

func (v *visit) generationProblem(err error) error {
	wait, waits := errors.AsType[copywriter.Wait](err)
	failure, failed := errors.AsType[copywriter.Failure](err)
	switch {
	case errors.Is(err, batch.ErrBanned):
		return v.refusal(http.StatusForbidden, bannedPhone)
	case waits && wait.Reason == copywriter.WaitQuota:
		return v.tooMany(quotaSpent, time.Until(wait.Until))
	case waits && wait.Reason == copywriter.WaitBudget:
		return v.tooMany(budgetSpent, time.Until(wait.Until))
	case failed && failure.Reason == copywriter.Rejected:
		return fault.Invalid.New(failure.Reason, "%s", failure.Detail)
	case waits || failed:
		v.call.SetHeader("Retry-After", "15")
		problem := v.refusal(http.StatusServiceUnavailable, noText)
		problem.Cause = failure.Detail
		return problem
	}
	return err
}

func (s *server) listGenerations(ctx context.Context, paging *Paging) (Page[copywriter.Generation], error) {
	return pageOf(*paging, uuid.Max, uuid.Parse, func(g copywriter.Generation) string { return g.ID.String() },
		func(before uuid.UUID, limit int) ([]copywriter.Generation, error) {
			return copywriter.List(ctx, s.DB, scope(ctx), before, limit)
		})
}

type costsInput struct {
	Days
	Whose
}

// TokenUsage is what was written in a range of days.
type TokenUsage struct {
	Days
	Budget *copywriter.Budget `json:"budget,omitempty" doc:"Today's, for one merchant"`
	Page[copywriter.Cost]
}

func (s *server) getTokenUsage(ctx context.Context, input *costsInput) (TokenUsage, error) {
	answer, within, zone := TokenUsage{Days: input.Days}, batch.Everything, time.UTC
	whose, err := s.narrowed(ctx, input.Merchant)
	if err != nil {
		return answer, err
	} else if whose != nil {
		budget, err := copywriter.GetBudget(ctx, s.DB, whose.ID)
		if answer.Budget, within, zone = &budget, (batch.Scope{MerchantID: whose.ID}), whose.Zone(); err != nil {
			return answer, err
		}
	}
	if _, _, err := answer.settle(zone); err != nil {
		return answer, err
	} else if input.To == "" && whose == nil { // some merchants are a day ahead
		answer.To = time.Now().UTC().Add(14 * time.Hour).Format(time.DateOnly)
	}
	costs, err := copywriter.Costs(ctx, s.DB, within, answer.From, answer.To)
	answer.Items = append([]copywriter.Cost{}, costs...)
	return answer, err
}
