package twilio

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/internal/carrierhttp"
)

func sign(token, address string, form url.Values) string {
	mac := hmac.New(sha1.New, []byte(token))
	_, _ = io.WriteString(mac, address)
	for _, name := range slices.Sorted(maps.Keys(form)) {
		for _, value := range slices.Sorted(slices.Values(form[name])) {
			_, _ = io.WriteString(mac, name+value)
		}
	}
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// signed tries the public URL with its port and without, since Twilio may have signed either.
func (c *Channel) signed(request *http.Request, form url.Values) bool {
	address, err := url.Parse(strings.TrimSuffix(c.env.PublicURL, "/") + request.URL.RequestURI())
	if err != nil || address.Host == "" {
		return false
	}
	bare := strings.TrimSuffix(address.Host, ":"+address.Port())
	usual := bare + map[string]string{"http": ":80", "https": ":443"}[address.Scheme]
	return slices.ContainsFunc([]string{address.Host, bare, usual}, func(host string) bool {
		address.Host = host
		return hmac.Equal([]byte(sign(c.token, address.String(), form)), []byte(request.Header.Get("X-Twilio-Signature")))
	})
}

var deliveries = map[string]sms.Delivery{"delivered": sms.Delivered, "read": sms.Delivered, "undelivered": sms.Undelivered, "failed": sms.Undelivered}

// ReadCallback implements [sms.Callbacks], for status callbacks and for incoming messages.
func (c *Channel) ReadCallback(request *http.Request, body []byte) (inbound sms.Inbound, err error) {
	form, err := url.ParseQuery(string(body))
	if err != nil || !c.signed(request, form) {
		return inbound, sms.ErrForged
	}
	status, code := form.Get("MessageStatus"), form.Get("ErrorCode")
	if status != "" && status != "received" {
		receipt := sms.Receipt{
			MessageID: request.URL.Query().Get("id"), CarrierIDs: carrierhttp.IDs(form.Get("MessageSid")), To: sms.ParseFromCarrier(form.Get("To"), ""),
			Delivery: deliveries[status], OptedOut: code == strconv.Itoa(optedOutCode),
		}
		if code != "" {
			receipt.Detail = "Twilio code " + carrierhttp.Word(code)
		}
		inbound.Receipts = append(inbound.Receipts, receipt)
	} else if from := sms.ParseFromCarrier(form.Get("From"), ""); from != 0 {
		inbound.Replies = append(inbound.Replies, sms.Reply{
			CarrierID: carrierhttp.Word(form.Get("MessageSid")), From: from, To: form.Get("To"), Text: form.Get("Body"),
			Intent: map[string]sms.Intent{"STOP": sms.Stop, "START": sms.Start}[form.Get("OptOutType")],
		})
	}
	return inbound, nil
}

// Acknowledge implements [sms.Callbacks], with TwiML that sends no answer.
func (c *Channel) Acknowledge(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/xml")
	_, _ = io.WriteString(w, "<Response/>")
}
