// Package twilio is a channel over Twilio's Messages API.
package twilio

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/internal/carrierhttp"
)

// Channel implements [sms.Callbacks].
type Channel struct {
	*carrierhttp.Link
	env            sms.Env
	account, token string
}

// Open returns the channel for a twilio:// URL.
func Open(address *url.URL, env sms.Env) (*Channel, error) {
	token, _ := address.User.Password()
	if address.Host == "" || token == "" || address.Query().Get("from") == "" {
		return nil, errors.New("write it as twilio://SID:TOKEN@api.twilio.com?from=%2B15005550006&rate=N")
	}
	link, err := carrierhttp.Open(address, sms.Info{Name: "twilio"})
	if err != nil {
		return nil, err
	}
	return &Channel{Link: link, env: env, account: address.User.Username(), token: token}, nil
}

// Send implements [sms.Channel].
func (c *Channel) Send(ctx context.Context, messages []sms.Message, report func([]sms.Result)) {
	address := c.Base.JoinPath("2010-04-01/Accounts", c.account, "Messages.json").String()
	carrierhttp.SendEach(messages, func(m sms.Message) sms.Result {
		return c.Post(ctx, address, c.form(m).Encode(), func(request *http.Request) {
			request.SetBasicAuth(c.account, c.token)
			request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		}, func(answer carrierhttp.Answer) sms.Result { return classify(m, answer) })
	}, report)
}

func (c *Channel) form(m sms.Message) url.Values {
	form := url.Values{"To": {m.To.String()}, "Body": {m.Text}}
	if from := cmp.Or(m.From, c.Info().From); strings.HasPrefix(from, "MG") && len(from) == 34 {
		form.Set("MessagingServiceSid", from)
	} else {
		form.Set("From", from)
	}
	// Our id settles a message whose answer was lost. Without the fragment, Twilio would not call again after a 5xx.
	if callback := c.env.CallbackURL(c.Info()); callback != "" {
		form.Set("StatusCallback", callback+"?id="+url.QueryEscape(m.ID)+"#rc=3&rp=ct,rt,5xx")
	}
	return form
}

const optedOutCode = 21610

// known has the codes that the status alone would class wrongly or leave unexplained. Twilio's own words may quote the number.
var known = map[int]struct {
	outcome sms.Outcome
	meaning string
}{
	optedOutCode: {sms.OptedOut, "the recipient has opted out"},
	21211:        {sms.Rejected, "not a valid number"},
	21612:        {sms.Rejected, "no route to the number"},
	21614:        {sms.Rejected, "not a mobile number"},
	21617:        {sms.Rejected, "the text is too long"},
	21611:        {sms.Throttled, "the sender's queue is full"},
	20003:        {sms.AccountFault, "the credentials are wrong"},
	20005:        {sms.AccountFault, "the account is not active"},
	21212:        {sms.AccountFault, "the sender is not valid"},
	21606:        {sms.AccountFault, "the sender cannot send SMS"},
	21408:        {sms.AccountFault, "the region is not enabled"},
	21608:        {sms.AccountFault, "a trial account reaches only verified numbers"},
}

func classify(m sms.Message, answer carrierhttp.Answer) sms.Result {
	var body struct {
		SID  string
		Code int
	}
	_ = json.Unmarshal(answer.Body, &body) // without it the status decides
	result := sms.Result{Detail: fmt.Sprintf("Twilio answered %d, code %d", answer.Status, body.Code)}
	named, isKnown := known[body.Code]
	switch status := answer.Status; {
	case status/100 == 2 && body.SID != "":
		return sms.Result{Outcome: sms.Accepted, CarrierIDs: carrierhttp.IDs(body.SID)}
	case status/100 == 2, status >= http.StatusInternalServerError:
		result.Outcome = sms.Unknown
	case isKnown:
		result.Outcome, result.Detail = named.outcome, result.Detail+": "+named.meaning
		if ownSender := m.From != "" && (body.Code == 21212 || body.Code == 21606); ownSender { // must not hold the other merchants
			result.Outcome = sms.Rejected
		}
	case status == http.StatusTooManyRequests:
		result.Outcome = sms.Throttled
	case status == http.StatusBadRequest && body.Code != 0:
		result.Outcome = sms.Rejected
	default:
		result.Outcome = sms.AccountFault
	}
	return result
}
