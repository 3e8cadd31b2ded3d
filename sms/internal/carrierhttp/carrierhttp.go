// Package carrierhttp is what the channels over HTTP share: a client that never repeats a
// request, and knows whether one that failed can have reached the carrier.
package carrierhttp

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/volley/volley/sms"
)

const maxAnswer = 1 << 20

// Link implements all of [sms.Channel] but Send.
type Link struct {
	// Base is the address without its credentials and options.
	Base *url.URL

	info   sms.Info
	client *http.Client
	window chan struct{}
}

// Open reads a URL whose scheme is a carrier's name, with +http if it has no TLS.
func Open(address *url.URL, defaults sms.Info, own ...string) (*Link, error) {
	query := address.Query()
	defaults.Window = 10
	info, infoErr := sms.ParseInfo(query, defaults, append(own, "timeout")...)
	timeout, err := sms.ParseDuration(query, "timeout", 30*time.Second)
	if err := errors.Join(infoErr, err); err != nil {
		return nil, err
	}
	base := &url.URL{Scheme: "https", Host: address.Host, Path: address.Path}
	if strings.HasSuffix(address.Scheme, "+http") {
		base.Scheme = "http"
	}
	return &Link{Base: base, info: info, window: make(chan struct{}, info.Window), client: &http.Client{
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			// Short, since a request on a connection that the carrier is just closing would be unknown.
			IdleConnTimeout: 4 * time.Second, MaxIdleConnsPerHost: info.Window, TLSHandshakeTimeout: 10 * time.Second,
		},
	}}, nil
}

// Info implements [sms.Channel].
func (l *Link) Info() sms.Info { return l.info }

// Ready implements [sms.Channel]. Only a request can tell otherwise.
func (l *Link) Ready() bool { return true }

// Close implements [sms.Channel].
func (l *Link) Close() error {
	l.client.CloseIdleConnections()
	return nil
}

// Answer is a carrier's.
type Answer struct {
	Status int
	// Body may be cut short.
	Body []byte
}

// Post makes one request when the window has room, and has read class the answer. prepare adds the
// headers, and none that would let net/http repeat the request, as Idempotency-Key does.
func (l *Link) Post(ctx context.Context, address, body string, prepare func(*http.Request), read func(Answer) sms.Result) sms.Result {
	select {
	case l.window <- struct{}{}:
		defer func() { <-l.window }()
	case <-ctx.Done():
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(body))
	if err != nil || ctx.Err() != nil {
		return sms.Result{Outcome: sms.Unavailable}
	}
	prepare(request)
	response, err := l.client.Do(request)
	if err != nil {
		cause := errors.Unwrap(err).Error() // without the address, which may hold numbers
		if connected.Load() {
			return sms.Result{Outcome: sms.Unknown, Detail: "no answer from the carrier: " + cause}
		}
		return sms.Result{Outcome: sms.Unavailable, Detail: "no connection to the carrier: " + cause}
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer)) // the status stands by itself
	return read(Answer{response.StatusCode, answer})
}

// SendAll makes some calls at once, and reports their results one call at a time.
func SendAll(count int, call func(i int) []sms.Result, report func([]sms.Result)) {
	done := make(chan []sms.Result, count)
	for i := range count {
		go func() { done <- call(i) }()
	}
	for count > 0 {
		var results []sms.Result
		for range max(len(done), 1) {
			results, count = append(results, <-done...), count-1
		}
		report(results)
	}
}

// SendEach is [SendAll] with a call for each message.
func SendEach(messages []sms.Message, call func(sms.Message) sms.Result, report func([]sms.Result)) {
	SendAll(len(messages), func(i int) []sms.Result {
		result := call(messages[i])
		result.Index = i
		return []sms.Result{result}
	}, report)
}

// Word keeps a carrier's id or code short and storable.
func Word(text string) string {
	const longest = 100
	return strings.ReplaceAll(strings.ToValidUTF8(text[:min(len(text), longest)], "?"), "\x00", "?")
}

// IDs returns the list of one id, or of none.
func IDs(id string) []string {
	if id == "" {
		return nil
	}
	return []string{Word(id)}
}
