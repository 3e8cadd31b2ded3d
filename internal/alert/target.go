package alert

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Target is somewhere that alerts go.
type Target struct {
	address  url.URL
	dingTalk bool
	secret   string
	// pending are the notices that it has yet to take.
	pending []Notice
}

// OpenTarget reads a plain webhook's URL, or dingtalk+https://SECRET@oapi.dingtalk.com/robot/send?access_token=TOKEN.
func OpenTarget(address *url.URL) (*Target, error) {
	t := &Target{address: *address}
	if t.address.Scheme, t.dingTalk = strings.CutPrefix(address.Scheme, "dingtalk+"); t.dingTalk {
		t.secret, t.address.User = address.User.Username(), nil
	}
	if t.address.Scheme != "https" && t.address.Scheme != "http" || address.Host == "" {
		return nil, errors.New("write it as https://HOST/PATH, or as dingtalk+https://SECRET@oapi.dingtalk.com/robot/send?access_token=TOKEN")
	}
	return t, nil
}

func sign(secret, milliseconds string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(milliseconds + "\n" + secret))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func textOf(notices []Notice) string {
	const mostLines = 30
	lines := []string{"Volley"}
	for _, n := range notices[:min(len(notices), mostLines)] {
		lines = append(lines, fmt.Sprintf("[%s] %s: %s", strings.ToUpper(n.State), strings.TrimSpace(n.Name+" "+n.Subject), n.Summary))
	}
	if len(notices) > mostLines {
		lines = append(lines, fmt.Sprintf("and %d more", len(notices)-mostLines))
	}
	return strings.Join(lines, "\n")
}

var client = &http.Client{Timeout: 5 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// send makes one call for all the pending notices.
func (t *Target) send(ctx context.Context) error {
	text, _ := json.Marshal(textOf(t.pending)) // these types always can be
	notices, _ := json.Marshal(t.pending)
	address, body := t.address, fmt.Appendf(nil, `{"text":%s,"alerts":%s}`, text, notices)
	if t.dingTalk {
		body = fmt.Appendf(nil, `{"msgtype":"text","text":{"content":%s}}`, text)
	}
	if now := strconv.FormatInt(time.Now().UnixMilli(), 10); t.secret != "" {
		address.RawQuery += "&" + url.Values{"timestamp": {now}, "sign": {sign(t.secret, now)}}.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(body))
	if err != nil {
		return errors.Unwrap(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // without the address, which is a secret
	}
	defer response.Body.Close()
	var answer struct{ Errcode *int }
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&answer) // only DingTalk's has to be JSON
	switch {
	case response.StatusCode/100 != 2:
		return fmt.Errorf("it answered %d", response.StatusCode)
	case t.dingTalk && answer.Errcode == nil:
		return errors.New("the answer is not DingTalk's")
	case t.dingTalk && *answer.Errcode != 0:
		return fmt.Errorf("DingTalk answered with the code %d", *answer.Errcode)
	}
	return nil
}
