package httpapi

import (
	"cmp"
	"errors"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/google/uuid"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/inbound"
	"github.com/volley/volley/sms"
)

const maxCallbackBytes = 4 << 20

// callback serves carriers, who have no key: the channel proves where a request is from. It
// acknowledges only what has been stored, so that the carrier offers the rest again.
func (s *server) callback(w http.ResponseWriter, request *http.Request) {
	carrier, known := s.Callbacks[request.PathValue("channel")]
	err := fault.Missing("channel in this API's VOLLEY_CHANNELS")
	if known {
		err = s.takeCallback(w, request, carrier)
	}
	if err != nil {
		s.refuse(humago.NewContext(nil, request, w), s.problemFor(request.Context(), err, sms.CallbackPath))
		return
	}
	carrier.Acknowledge(w)
}

func (s *server) takeCallback(w http.ResponseWriter, request *http.Request, carrier sms.Callbacks) error {
	if !s.nodeBucket.Allow() {
		return newProblem(http.StatusServiceUnavailable, "overloaded", "try again in a moment")
	}
	// All carriers count as one caller, since none has proved who it is yet.
	leave, err := s.seatCall(&visit{call: humago.NewContext(nil, request, w)}, uuid.Nil, true)
	defer leave()
	var body []byte
	if err == nil {
		body, err = io.ReadAll(http.MaxBytesReader(w, request.Body, maxCallbackBytes))
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		return fault.TooLarge.New("too_large", "a callback is at most %d bytes", maxCallbackBytes)
	} else if err != nil {
		return err
	}
	received, err := carrier.ReadCallback(request, body)
	if errors.Is(err, sms.ErrForged) {
		return fault.Forbidden.New("forged", "%v", err)
	} else if err != nil {
		err = fault.Malformed.New("invalid_request", "%v; whatever else it held was taken", err)
	}
	return cmp.Or(inbound.Inbox{DB: s.DB, Pulse: s.Policy.Pulse, Logger: s.Logger}.Receive(request.Context(), carrier.Info(), received), err)
}
