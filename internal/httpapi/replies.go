package httpapi

import (
	"context"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/inbound"
)

type repliesInput struct {
	Paging
	Phone      string `query:"phone" doc:"An operator gives it with its country code"`
	Unassigned bool   `query:"unassigned" doc:"For an operator: only those that no merchant was given"`
}

func (s *server) listReplies(ctx context.Context, input *repliesInput) (Page[inbound.Reply], error) {
	return pageOf(input.Paging, uuid.Max, uuid.Parse, func(r inbound.Reply) string { return r.ID.String() },
		func(before uuid.UUID, limit int) (_ []inbound.Reply, err error) {
			filter := inbound.ReplyFilter{Scope: scope(ctx), Unassigned: input.Unassigned}
			if input.Phone != "" {
				if filter.Phone, err = s.parsePhone(ctx, input.Phone); err != nil {
					return nil, err
				}
			}
			return inbound.Replies(ctx, s.DB, filter, before, limit)
		})
}
