package httpapi

import (
	"context"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/sms"
)

func messagePage(paging Paging, start batch.MessageID, fetch func(batch.MessageID, int) ([]batch.Message, error)) (Page[batch.Message], error) {
	return pageOf(paging, start, batch.ParseMessageID, func(m batch.Message) string { return m.ID }, fetch)
}

type messagesInput struct {
	ByID
	Paging
	StateFilter
}

// StateFilter narrows a batch's messages.
type StateFilter struct {
	State batch.State `query:"state" enum:"pending,sending,sent,delivered,undelivered,failed,dead,unknown,skipped"`
}

func (s *server) listMessages(ctx context.Context, input *messagesInput) (Page[batch.Message], error) {
	id, err := input.uuid("batch")
	if err != nil {
		return Page[batch.Message]{}, err
	}
	return messagePage(input.Paging, batch.MessageID{Position: -1}, func(after batch.MessageID, limit int) ([]batch.Message, error) {
		return batch.Messages(ctx, s.DB, scope(ctx), batch.MessageID{Batch: id, Position: after.Position + 1}, input.State, limit)
	})
}

func (s *server) getMessage(ctx context.Context, input *ByID) (batch.Message, error) {
	id, err := batch.ParseMessageID(input.ID)
	if err != nil {
		return batch.Message{}, err
	}
	messages, err := batch.GetMessages(ctx, s.DB, scope(ctx), id)
	if err != nil {
		return batch.Message{}, err
	}
	return messages[0], nil
}

type findInput struct {
	Paging
	Phone     string `query:"phone" doc:"An operator gives it with its country code"`
	CarrierID string `query:"carrier_id"`
}

func (s *server) findMessages(ctx context.Context, input *findInput) (Page[batch.Message], error) {
	return messagePage(input.Paging, batch.MessageID{Batch: uuid.Max}, func(before batch.MessageID, limit int) ([]batch.Message, error) {
		if (input.Phone == "") == (input.CarrierID == "") {
			return nil, fault.Invalid.New("invalid_request", "give either phone or carrier_id")
		} else if input.CarrierID != "" {
			return batch.FindByCarrierID(ctx, s.DB, scope(ctx), input.CarrierID, before, limit)
		}
		phone, err := s.parsePhone(ctx, input.Phone)
		if err != nil {
			return nil, err
		}
		return batch.FindByPhone(ctx, s.DB, scope(ctx), phone, before, limit)
	})
}

// parsePhone reads a number in the caller's region, or else as an international
// one, whose plus sign a query string may have turned into a space.
func (s *server) parsePhone(ctx context.Context, text string) (sms.Number, error) {
	region, international := "CN", text[0] == ' '
	if id := caller(ctx).MerchantID; id != nil {
		owner, err := s.Directory.Merchant(ctx, *id)
		if err != nil {
			return 0, err
		}
		region = owner.Region
	} else {
		international = text[0] != '+'
	}
	if international {
		text = "+" + text
	}
	parser, err := campaign.NumberParser(region)
	if err != nil {
		return 0, err
	}
	phone, err := parser.Parse(text)
	if err != nil {
		return 0, fault.Invalid.New(batch.ReasonInvalidNumber, "phone: %v; try it with its country code", err)
	}
	return phone, nil
}
