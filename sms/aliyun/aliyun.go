// Package aliyun is a channel over Aliyun's Dysmsapi, which takes only approved templates.
package aliyun

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/internal/carrierhttp"
)

const (
	mostInCall    = 100
	shortestToken = 16
)

// Channel implements [sms.Callbacks].
type Channel struct {
	*carrierhttp.Link
	key, secret string
	// token is in the callbacks' URL, since they have no signature.
	token string
}

// Open returns the channel for an aliyun:// URL.
func Open(address *url.URL, _ sms.Env) (*Channel, error) {
	secret, _ := address.User.Password()
	c := &Channel{key: address.User.Username(), secret: secret, token: address.Query().Get("token")}
	if address.Host == "" || secret == "" {
		return nil, errors.New("write it as aliyun://KEY:SECRET@dysmsapi.aliyuncs.com?rate=N")
	} else if c.token != "" && len(c.token) < shortestToken {
		return nil, fmt.Errorf("token: use at least %d random characters", shortestToken)
	}
	var err error
	if c.Link, err = carrierhttp.Open(address, sms.Info{Name: "aliyun", TemplatesOnly: true}, "token"); err != nil {
		return nil, err
	}
	return c, nil
}

// Send implements [sms.Channel].
func (c *Channel) Send(ctx context.Context, messages []sms.Message, report func([]sms.Result)) {
	calls := divide(messages)
	carrierhttp.SendAll(len(calls), func(i int) []sms.Result { return c.sendTogether(ctx, messages, calls[i]) }, report)
}

// divide returns the places of the messages of each call. A call has one template, and no
// number twice, since only the number tells its receipts apart.
func divide(messages []sms.Message) (calls [][]int) {
	for i, m := range messages {
		fits := slices.IndexFunc(calls, func(call []int) bool {
			first := messages[call[0]]
			return len(call) < mostInCall && m.Template != nil && first.Template != nil && m.Template.Code == first.Template.Code &&
				m.To.InMainlandChina() == first.To.InMainlandChina() && !slices.ContainsFunc(call, func(other int) bool { return messages[other].To == m.To })
		})
		if fits < 0 {
			calls = append(calls, []int{i})
		} else {
			calls[fits] = append(calls[fits], i)
		}
	}
	return calls
}

func (c *Channel) sendTogether(ctx context.Context, messages []sms.Message, places []int) (results []sms.Result) {
	if messages[places[0]].Template == nil {
		return []sms.Result{{Index: places[0], Outcome: sms.Rejected, Detail: "Aliyun takes only approved templates"}}
	}
	var answer apiAnswer
	action, query, form := requestFor(messages, places)
	address, body := *c.Base, encode(form)
	address.Path, address.RawQuery = "/", encode(query)
	result := c.Post(ctx, address.String(), body, func(request *http.Request) {
		for name, value := range map[string]string{
			"x-acs-action": action, "x-acs-version": "2017-05-25", "x-acs-date": time.Now().UTC().Format(time.RFC3339),
			"x-acs-signature-nonce": rand.Text(), "Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded",
		} {
			request.Header.Set(name, value)
		}
		sign(request, body, c.key, c.secret)
	}, answer.read)

	// One recipient has had the whole call refused, and the answer does not say which.
	if half := len(places) / 2; half > 0 && slices.Contains(recipientCodes, answer.Code) {
		return append(c.sendTogether(ctx, messages, places[:half]), c.sendTogether(ctx, messages, places[half:])...)
	}
	for _, result.Index = range places {
		if result.Outcome == sms.Accepted {
			result.CarrierIDs = carrierIDs(answer.BizID, messages[result.Index].To)
		}
		results = append(results, result)
	}
	return results
}

// carrierIDs adds a short hash of the number, since one BizId covers a whole call. An id outlasts an erasure.
func carrierIDs(bizID string, to sms.Number) []string {
	if bizID == "" {
		return nil
	}
	return carrierhttp.IDs(fmt.Sprintf("%s/%x", bizID, crc32.ChecksumIEEE([]byte(to.Digits()))&0xFFFF))
}

func requestFor(messages []sms.Message, places []int) (action string, query, form url.Values) {
	var numbers, signNames []string
	var vars []map[string]string
	for _, place := range places {
		m := messages[place]
		number := m.To.Digits()
		if m.To.InMainlandChina() {
			number = number[len("86"):]
		}
		numbers, signNames, vars = append(numbers, number), append(signNames, m.Template.SignName), append(vars, m.Template.Vars)
	}
	query = url.Values{"TemplateCode": {messages[places[0]].Template.Code}}
	switch hasVars := len(vars[0]) > 0; {
	case len(places) > 1 && hasVars:
		return "SendBatchSms", query, url.Values{"PhoneNumberJson": asJSON(numbers), "SignNameJson": asJSON(signNames), "TemplateParamJson": asJSON(vars)}
	case len(places) > 1:
		return "SendBatchSms", query, url.Values{"PhoneNumberJson": asJSON(numbers), "SignNameJson": asJSON(signNames)}
	case hasVars:
		query["TemplateParam"] = asJSON(vars[0])
	}
	query["PhoneNumbers"], query["SignName"], query["OutId"] = numbers, signNames, []string{messages[places[0]].ID}
	return "SendSms", query, nil
}

func asJSON[T []string | map[string]string | []map[string]string](value T) []string {
	data, _ := json.Marshal(value) // these types always can be
	return []string{string(data)}
}

const numberIsCapped = "isv.BUSINESS_LIMIT_CONTROL"

var (
	recipientCodes = strings.Fields(numberIsCapped + ` isv.MOBILE_NUMBER_ILLEGAL isv.DOMESTIC_NUMBER_NOT_SUPPORTED isv.INVALID_JSON_PARAM
		isv.PARAM_LENGTH_LIMIT isv.BLACK_KEY_CONTROL_LIMIT isv.SMS_CONTENT_ILLEGAL`)
	accountCodes = strings.Fields(`isv.AMOUNT_NOT_ENOUGH isv.OUT_OF_SERVICE isv.DAY_LIMIT_CONTROL isv.MONTH_LIMIT_CONTROL
		isv.ACCOUNT_ABNORMAL isv.PRODUCT_UN_SUBSCRIPT isv.DENY_IP_RANGE isp.RAM_PERMISSION_DENY`)
)

type apiAnswer struct{ Code, BizID string }

func (a *apiAnswer) read(answer carrierhttp.Answer) sms.Result {
	_ = json.Unmarshal(answer.Body, a) // without a code the status decides
	result := sms.Result{Detail: fmt.Sprintf("Aliyun answered %d, %s", answer.Status, cmp.Or(carrierhttp.Word(a.Code), "without a code"))}
	switch {
	case a.Code == "OK":
		return sms.Result{Outcome: sms.Accepted}
	case slices.Contains(accountCodes, a.Code):
		result.Outcome = sms.AccountFault
	case a.Code == numberIsCapped, a.Code == "isp.SYSTEM_ERROR":
		result.Outcome = sms.Temporary
	case strings.HasPrefix(a.Code, "isv."):
		result.Outcome = sms.Rejected
	case strings.HasPrefix(a.Code, "Throttling"), answer.Status == http.StatusTooManyRequests:
		result.Outcome = sms.Throttled
	case answer.Status/100 == 3, answer.Status/100 == 4: // from the gateway before the service, as for a wrong key
		result.Outcome = sms.AccountFault
	default:
		result.Outcome = sms.Unknown
	}
	return result
}
