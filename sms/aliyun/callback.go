package aliyun

import (
	"crypto/subtle"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/internal/carrierhttp"
)

// pushed is a receipt, or with content a reply.
type pushed struct {
	Phone   string  `json:"phone_number"`
	Success *bool   `json:"success"`
	ErrCode string  `json:"err_code"`
	BizID   string  `json:"biz_id"`
	OutID   string  `json:"out_id"`
	Content *string `json:"content"`
	// Sequence is a string or a number.
	Sequence json.RawMessage `json:"sequence_id"`
}

// ReadCallback implements [sms.Callbacks].
func (c *Channel) ReadCallback(request *http.Request, body []byte) (inbound sms.Inbound, err error) {
	if c.token == "" || subtle.ConstantTimeCompare([]byte(request.URL.Query().Get("token")), []byte(c.token)) != 1 {
		return inbound, sms.ErrForged
	}
	var items []pushed
	if err := json.Unmarshal(body, &items); err != nil {
		return inbound, err
	}
	for _, item := range items {
		phone := sms.ParseFromCarrier(item.Phone, "CN")
		switch {
		case phone == 0:
		case item.Content != nil:
			inbound.Replies = append(inbound.Replies, sms.Reply{CarrierID: carrierhttp.Word(strings.Trim(string(item.Sequence), `"`)), From: phone, Text: *item.Content})
		case item.Success != nil:
			receipt := sms.Receipt{MessageID: item.OutID, CarrierIDs: carrierIDs(item.BizID, phone), To: phone, Delivery: sms.Delivered}
			if !*item.Success {
				receipt.Delivery, receipt.Detail = sms.Undelivered, "Aliyun code "+carrierhttp.Word(item.ErrCode)
			}
			inbound.Receipts = append(inbound.Receipts, receipt)
		}
	}
	return inbound, nil
}

// Acknowledge implements [sms.Callbacks].
func (c *Channel) Acknowledge(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"code":0,"msg":"ok"}`)
}
