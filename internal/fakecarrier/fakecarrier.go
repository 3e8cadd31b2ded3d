// Package fakecarrier stands in for Twilio, Aliyun and a gateway in tests, over their own protocols.
// It checks credentials and signs callbacks with code of its own, and not with the channels'.
package fakecarrier

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/volley/volley/sms"
)

// Secret is every account's, and Aliyun's token for callbacks.
const Secret = "hunter2-hunter2-hunter2"

// Taken is a message that reached a carrier, whatever the answer.
type Taken struct {
	To sms.Number
	// Text is, for Aliyun, the template's code and its variables.
	From, Text string
	// ID is the carrier's, and Reference what it was given to call back with.
	ID, Reference string
	Outcome       sms.Outcome
}

// Protocol is one carrier's.
type Protocol struct {
	Name string
	// url is a format for the host.
	url string
	// read returns nil if the credentials are wrong.
	read func(r *http.Request, body string) []Taken
	// answer returns the status and the body for an outcome.
	answer  func(outcome sms.Outcome, id string) (int, string)
	receipt func(callback string, t Taken, delivery sms.Delivery) *http.Request
	reply   func(callback, id string, from sms.Number, to, text string) *http.Request
}

// Server is a running fake.
type Server struct {
	*httptest.Server
	Protocol
	// PublicURL is where it calls back.
	PublicURL string

	mu    sync.Mutex
	log   []Taken
	calls int
}

// Start starts a fake. A call with several messages gets the greatest of their outcomes. script may be nil.
func (p Protocol) Start(t testing.TB, publicURL string, script func(sms.Number) sms.Outcome) *Server {
	s := &Server{Protocol: p, PublicURL: publicURL}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		taken, outcome, id := p.read(r, string(body)), sms.Accepted, s.nextID()
		if taken == nil {
			http.Error(w, `{"code": 20003}`, http.StatusUnauthorized)
			return
		}
		for i := 0; script != nil && i < len(taken); i++ {
			outcome = max(outcome, script(taken[i].To))
		}
		s.mu.Lock()
		for _, one := range taken {
			one.ID, one.Outcome = id, outcome
			s.log = append(s.log, one)
		}
		s.mu.Unlock()
		if outcome == sms.Unknown {
			panic(http.ErrAbortHandler)
		}
		status, answer := p.answer(outcome, id)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, answer)
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *Server) nextID() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	return fmt.Sprintf("SM%032x", s.calls)
}

// ChannelURL returns the channel's URL, with more options such as "rate=100".
func (s *Server) ChannelURL(options string) string {
	return fmt.Sprintf(s.url, s.Listener.Addr()) + "&name=" + s.Name + "&" + options
}

// Log returns all that came, in order.
func (s *Server) Log() []Taken {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.log)
}

func (s *Server) callback() string { return s.PublicURL + sms.CallbackPath + s.Name }

// Receipt returns the callback that reports on a message.
func (s *Server) Receipt(t Taken, delivery sms.Delivery) *http.Request {
	return s.receipt(s.callback(), t, delivery)
}

// Reply returns the callback that carries a person's message.
func (s *Server) Reply(from sms.Number, to, text string) *http.Request {
	return s.reply(s.callback(), s.nextID(), from, to, text)
}

func post(address, body string, header http.Header) *http.Request {
	request, _ := http.NewRequest(http.MethodPost, address, strings.NewReader(body))
	request.Header = header
	return request
}

func formOf(body string) url.Values {
	form, _ := url.ParseQuery(body)
	return form
}
