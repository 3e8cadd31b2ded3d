// Package gateway is a channel to any HTTP service that speaks the small protocol in docs/channels.md.
package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/internal/carrierhttp"
)

// Channel implements [sms.Callbacks].
type Channel struct {
	*carrierhttp.Link
	env   sms.Env
	token string
}

// Open returns the channel for a gateway+https:// URL.
func Open(address *url.URL, env sms.Env) (*Channel, error) {
	if address.Host == "" || address.User.Username() == "" {
		return nil, errors.New("write it as gateway+https://TOKEN@HOST/PATH?rate=N")
	}
	link, err := carrierhttp.Open(address, sms.Info{Name: address.Host})
	if err != nil {
		return nil, err
	}
	return &Channel{Link: link, env: env, token: address.User.Username()}, nil
}

type request struct {
	ID          string `json:"id"`
	To          string `json:"to"`
	From        string `json:"from,omitempty"`
	Text        string `json:"text"`
	Attempt     int    `json:"attempt"`
	CallbackURL string `json:"callback_url,omitempty"`
}

// Send implements [sms.Channel].
func (c *Channel) Send(ctx context.Context, messages []sms.Message, report func([]sms.Result)) {
	carrierhttp.SendEach(messages, func(m sms.Message) sms.Result {
		body, _ := json.Marshal(request{m.ID, m.To.String(), cmp.Or(m.From, c.Info().From), m.Text, m.Attempt, c.env.CallbackURL(c.Info())})
		return c.Post(ctx, c.Base.String(), string(body), func(request *http.Request) {
			request.Header.Set("Authorization", "Bearer "+c.token)
			request.Header.Set("Content-Type", "application/json")
		}, classify)
	}, report)
}

var outcomes = map[int]sms.Outcome{
	http.StatusTooManyRequests: sms.Throttled, http.StatusServiceUnavailable: sms.Temporary, http.StatusGone: sms.OptedOut,
	http.StatusBadRequest: sms.Rejected, http.StatusRequestEntityTooLarge: sms.Rejected, http.StatusUnprocessableEntity: sms.Rejected,
}

func classify(answer carrierhttp.Answer) sms.Result {
	var body struct{ ID, Code string }
	_ = json.Unmarshal(answer.Body, &body) // both are optional
	if answer.Status/100 == 2 {
		return sms.Result{Outcome: sms.Accepted, CarrierIDs: carrierhttp.IDs(body.ID)}
	}
	otherwise := sms.AccountFault
	if answer.Status >= http.StatusInternalServerError {
		otherwise = sms.Unknown
	}
	return sms.Result{
		Outcome: cmp.Or(outcomes[answer.Status], otherwise),
		Detail:  fmt.Sprintf("the gateway answered %d, %s", answer.Status, cmp.Or(carrierhttp.Word(body.Code), "without a code")),
	}
}

var deliveries = map[string]sms.Delivery{
	"sent": sms.EnRoute, "delivered": sms.Delivered, "undelivered": sms.Undelivered, "failed": sms.Undelivered, "opted_out": sms.Undelivered,
}

// ReadCallback implements [sms.Callbacks].
func (c *Channel) ReadCallback(request *http.Request, body []byte) (inbound sms.Inbound, err error) {
	verifier, err := standardwebhooks.NewWebhookRaw([]byte(c.token))
	if err != nil || verifier.Verify(body, request.Header) != nil {
		return inbound, sms.ErrForged
	}
	var callback struct {
		Receipts []struct {
			ID           string
			CarrierID    string `json:"carrier_id"`
			Status, Code string
		}
		Replies []struct{ ID, From, To, Text string }
	}
	if err := json.Unmarshal(body, &callback); err != nil {
		return inbound, err
	}
	if len(callback.Receipts)+len(callback.Replies) == 0 {
		return inbound, errors.New("the body has neither receipts nor replies")
	}
	for i, r := range callback.Receipts {
		status := strings.ToLower(r.Status)
		if delivery, known := deliveries[status]; !known || r.ID+r.CarrierID == "" {
			err = fmt.Errorf("receipt %d needs an id, and the status sent, delivered, undelivered or opted_out", i+1)
		} else {
			inbound.Receipts = append(inbound.Receipts, sms.Receipt{
				MessageID: r.ID, CarrierIDs: carrierhttp.IDs(r.CarrierID), Delivery: delivery, OptedOut: status == "opted_out", Detail: carrierhttp.Word(r.Code),
			})
		}
	}
	for i, r := range callback.Replies {
		if from := sms.ParseFromCarrier(r.From, ""); from == 0 {
			err = fmt.Errorf("reply %d: from is not a number in E.164", i+1)
		} else {
			inbound.Replies = append(inbound.Replies, sms.Reply{CarrierID: carrierhttp.Word(r.ID), From: from, To: r.To, Text: r.Text})
		}
	}
	return inbound, err
}

// Acknowledge implements [sms.Callbacks].
func (c *Channel) Acknowledge(w http.ResponseWriter) { w.WriteHeader(http.StatusNoContent) }
