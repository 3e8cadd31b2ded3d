package httpapi

import (
	"context"
	"strconv"

	"github.com/volley/volley/internal/deadletter"
	"github.com/volley/volley/jobs"
)

type deadLettersInput struct {
	Paging
	deadletter.Filter
}

func (s *server) listDeadLetters(ctx context.Context, input *deadLettersInput) (Page[deadletter.Letter], error) {
	return pageOf(input.Paging, 0, strconv.Atoi, func(l deadletter.Letter) string { return strconv.FormatInt(l.Position, 10) },
		func(after, limit int) ([]deadletter.Letter, error) {
			return s.deadLetters.List(ctx, input.Filter, int64(after), limit)
		})
}

type causesInput struct {
	Paging
	deadletter.Filter
}

func (s *server) listCauses(ctx context.Context, input *causesInput) (Page[jobs.CauseCount], error) {
	causes, err := s.deadLetters.Causes(ctx, input.Filter)
	return Page[jobs.CauseCount]{Items: append([]jobs.CauseCount{}, causes...)}, err
}

func (s *server) getDeadLetter(ctx context.Context, input *ByID) (deadletter.Letter, error) {
	return s.deadLetters.Get(ctx, input.ID)
}

type selectionInput struct{ Body deadletter.Selection }

func (s *server) replay(ctx context.Context, input *selectionInput) (deadletter.Outcome, error) {
	return s.deadLetters.Replay(ctx, input.Body)
}

func (s *server) discard(ctx context.Context, input *selectionInput) (deadletter.Outcome, error) {
	return s.deadLetters.Discard(ctx, input.Body)
}
