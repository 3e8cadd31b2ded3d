package httpapi

import (
	"context"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/channel"
)

func (s *server) listChannels(ctx context.Context, _ *Paging) (Page[channel.Status], error) {
	all, err := channel.List(ctx, s.DB)
	return Page[channel.Status]{Items: all}, err
}

func (s *server) pauseChannel(paused bool) func(context.Context, *ByName) (channel.Status, error) {
	return func(ctx context.Context, input *ByName) (channel.Status, error) {
		return inTx(ctx, s.DB, func(tx *sqlx.Tx) (channel.Status, error) { return channel.SetPaused(ctx, tx, input.Name, paused) })
	}
}

// Pace is an operator's rate for a channel.
type Pace struct {
	Rate *float64 `json:"rate" required:"false" nullable:"true" minimum:"0.001" maximum:"10000000" doc:"Parts a second. Null goes back to the rate in the channel's URL."`
}

func (s *server) paceChannel(ctx context.Context, input *replacement[Pace]) (channel.Status, error) {
	return inTx(ctx, s.DB, func(tx *sqlx.Tx) (channel.Status, error) {
		return channel.SetRate(ctx, tx, input.Name, input.Body.Rate)
	})
}
