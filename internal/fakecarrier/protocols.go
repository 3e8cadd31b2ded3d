package fakecarrier

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/volley/volley/sms"
)

func mac(kind func() hash.Hash, text string) []byte {
	m := hmac.New(kind, []byte(Secret))
	m.Write([]byte(text))
	return m.Sum(nil)
}

// Twilio is the Messages API.
var Twilio = Protocol{
	Name: "twilio", url: "twilio+http://AC1:" + Secret + "@%s?from=%%2B15005550006",
	read: func(r *http.Request, body string) []Taken {
		form := formOf(body)
		if user, password, _ := r.BasicAuth(); user != "AC1" || password != Secret || r.URL.Path != "/2010-04-01/Accounts/AC1/Messages.json" {
			return nil
		}
		return []Taken{{To: sms.ParseFromCarrier(form.Get("To"), ""), From: form.Get("From"), Text: form.Get("Body"), Reference: form.Get("StatusCallback")}}
	},
	answer: func(outcome sms.Outcome, id string) (int, string) {
		if outcome == sms.Accepted {
			return http.StatusCreated, fmt.Sprintf(`{"sid": %q, "status": "queued", "num_segments": "1", "price": null, "error_code": null}`, id)
		}
		refusal := map[sms.Outcome][2]int{sms.Throttled: {429, 20429}, sms.AccountFault: {401, 20005}, sms.Rejected: {400, 21211}, sms.OptedOut: {400, 21610}}[outcome]
		return refusal[0], fmt.Sprintf(`{"code": %d, "message": "About +8613800138001", "status": %d}`, refusal[1], refusal[0])
	},
	receipt: func(_ string, t Taken, delivery sms.Delivery) *http.Request {
		address, _, _ := strings.Cut(t.Reference, "#")
		return twilioCallback(address, url.Values{"MessageSid": {t.ID}, "To": {t.To.String()}, "MessageStatus": {[]string{"sent", "delivered", "undelivered"}[delivery]}})
	},
	reply: func(callback, id string, from sms.Number, to, text string) *http.Request {
		return twilioCallback(callback, url.Values{"MessageSid": {id}, "SmsStatus": {"received"}, "From": {from.String()}, "To": {to}, "Body": {text}, "NumMedia": {"0"}})
	},
}

func twilioCallback(address string, form url.Values) *http.Request {
	var pairs []string
	for name := range form {
		pairs = append(pairs, name+form.Get(name))
	}
	slices.Sort(pairs)
	return post(address, form.Encode(), http.Header{
		"Content-Type":       {"application/x-www-form-urlencoded"},
		"X-Twilio-Signature": {base64.StdEncoding.EncodeToString(mac(sha1.New, address+strings.Join(pairs, "")))},
	})
}

// Aliyun is Dysmsapi.
var Aliyun = Protocol{
	Name: "aliyun", url: "aliyun+http://KEY:" + Secret + "@%s?token=" + Secret,
	read: func(r *http.Request, body string) (taken []Taken) {
		if !signedV3(r, body) {
			return nil
		}
		query, form := r.URL.Query(), formOf(body)
		numbers, signs, vars := query["PhoneNumbers"], query["SignName"], []json.RawMessage{[]byte(query.Get("TemplateParam"))}
		if r.Header.Get("x-acs-action") == "SendBatchSms" {
			_ = json.Unmarshal([]byte(form.Get("PhoneNumberJson")), &numbers)
			_ = json.Unmarshal([]byte(form.Get("SignNameJson")), &signs)
			_ = json.Unmarshal([]byte(form.Get("TemplateParamJson")), &vars)
		}
		for i, number := range numbers[:min(len(numbers), 100)] {
			text := query.Get("TemplateCode") + " " + string(vars[i%len(vars)])
			taken = append(taken, Taken{To: sms.ParseFromCarrier(number, "CN"), From: signs[i], Text: text, Reference: query.Get("OutId")})
		}
		return taken
	},
	answer: func(outcome sms.Outcome, id string) (int, string) {
		switch outcome {
		case sms.Accepted:
			return http.StatusOK, fmt.Sprintf(`{"Code": "OK", "Message": "OK", "BizId": %q}`, id)
		case sms.Throttled:
			return http.StatusBadRequest, `{"Code": "Throttling.User"}`
		default:
			return http.StatusOK, fmt.Sprintf(`{"Code": %q, "Message": "13800138001"}`,
				map[sms.Outcome]string{sms.AccountFault: "isv.AMOUNT_NOT_ENOUGH", sms.Temporary: "isp.SYSTEM_ERROR", sms.Rejected: "isv.MOBILE_NUMBER_ILLEGAL"}[outcome])
		}
	},
	receipt: func(callback string, t Taken, delivery sms.Delivery) *http.Request {
		return post(callback+"?token="+Secret, fmt.Sprintf(`[{"phone_number": %q, "success": %t, "err_code": "E", "sms_size": "1", "biz_id": %q, "out_id": %q}]`,
			strings.TrimPrefix(t.To.Digits(), "86"), delivery == sms.Delivered, t.ID, t.Reference), http.Header{})
	},
	reply: func(callback, id string, from sms.Number, _, text string) *http.Request {
		return post(callback+"?token="+Secret, fmt.Sprintf(`[{"phone_number": %q, "content": %q, "dest_code": "1234", "sequence_id": %q}]`,
			strings.TrimPrefix(from.Digits(), "86"), text, id), http.Header{})
	},
}

func signedV3(r *http.Request, body string) bool {
	const names = "content-type;host;x-acs-action;x-acs-content-sha256;x-acs-date;x-acs-signature-nonce;x-acs-version"
	r.Header.Set("host", r.Host)
	lines := []string{"POST", "/", r.URL.RawQuery}
	for name := range strings.SplitSeq(names, ";") {
		lines = append(lines, name+":"+r.Header.Get(name))
	}
	canonical := fmt.Sprintf("%s\n\n%s\n%x", strings.Join(lines, "\n"), names, sha256.Sum256([]byte(body)))
	return !strings.Contains(r.URL.RawQuery, "+") && r.Header.Get("Authorization") == fmt.Sprintf("ACS3-HMAC-SHA256 Credential=KEY,SignedHeaders=%s,Signature=%x",
		names, mac(sha256.New, fmt.Sprintf("ACS3-HMAC-SHA256\n%x", sha256.Sum256([]byte(canonical)))))
}

// Gateway follows docs/channels.md.
var Gateway = Protocol{
	Name: "gateway", url: "gateway+http://" + Secret + "@%s/send?from=10690002",
	read: func(r *http.Request, body string) []Taken {
		var m struct{ ID, To, From, Text string }
		if json.Unmarshal([]byte(body), &m) != nil || r.Header.Get("Authorization") != "Bearer "+Secret || r.URL.Path != "/send" {
			return nil
		}
		return []Taken{{To: sms.ParseFromCarrier(m.To, ""), From: m.From, Text: m.Text, Reference: m.ID}}
	},
	answer: func(outcome sms.Outcome, id string) (int, string) {
		return map[sms.Outcome]int{sms.Accepted: 202, sms.Throttled: 429, sms.AccountFault: 402, sms.Temporary: 503, sms.Rejected: 422, sms.OptedOut: 410}[outcome],
			fmt.Sprintf(`{"id": %q}`, id)
	},
	receipt: func(callback string, t Taken, delivery sms.Delivery) *http.Request {
		return gatewayCallback(callback, fmt.Sprintf(`{"receipts": [{"id": %q, "status": %q}]}`, t.Reference, []string{"sent", "delivered", "undelivered"}[delivery]))
	},
	reply: func(callback, id string, from sms.Number, to, text string) *http.Request {
		return gatewayCallback(callback, fmt.Sprintf(`{"replies": [{"id": %q, "from": %q, "to": %q, "text": %q}]}`, id, from, to, text))
	},
}

func gatewayCallback(address, body string) *http.Request {
	now := fmt.Sprint(time.Now().Unix())
	return post(address, body, http.Header{
		"Webhook-Id": {"1"}, "Webhook-Timestamp": {now}, "Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac(sha256.New, "1."+now+"."+body))},
	})
}
