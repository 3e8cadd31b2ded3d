package httpapi

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/google/uuid"

	"github.com/volley/volley/internal/fault"
)

const (
	maxBody = 1 << 30
	// Silence is how long a caller may pause, in sending or in receiving.
	Silence = 30 * time.Second
	// slowestBody is the least bytes a second, after the first [Silence].
	slowestBody = 10_000
	// maxValues bounds a body that is parsed whole. Each value takes valueCost bytes of memory, beside four times its text.
	maxValues, valueCost = 1_000_000, 200
	// streamCost is the memory for each of the first bytes of a list that is not parsed whole.
	streamCost = 32
)

var (
	errTooLarge      = fault.TooLarge.New("too_large", "the request is larger than 1 GB: split the list")
	errTooManyValues = fault.TooLarge.New("too_large", "the body has over a million values: import a long list as contacts, and name an audience")
	errTooSlow       = newProblem(http.StatusRequestTimeout, "too_slow", "the body paused for 30 seconds, or came at under 10 KB a second")
)

// body reads a request within the limits of size, speed and memory, and blames the caller for whatever goes wrong.
// It takes memory as the bytes come, so a length that is only declared takes none.
type body struct {
	io.ReadCloser
	seat
	connection *http.ResponseController
	refuse     func(status int) error
	streamed   bool

	began                  time.Time
	declared, size, values int64
}

// seatCall gives a call its part of the node's capacity, and puts its body within the limits.
func (s *server) seatCall(v *visit, caller uuid.UUID, streamed bool) (leave func(), err error) {
	request, response := humago.Unwrap(v.call)
	b := &body{
		ReadCloser: request.Body, seat: seat{capacity: &s.capacity, caller: caller}, connection: http.NewResponseController(response),
		streamed: streamed, began: time.Now(), declared: request.ContentLength,
		refuse: func(status int) error { return s.overloaded(v, status) },
	}
	cost := int64(callCost)
	if request.Body = b; request.Method == http.MethodGet {
		cost = readCost
	}
	return func() {
		b.leave()
		// net/http answers without waiting for a long or unsent body only if it finds its own.
		request.Body = b.ReadCloser
	}, b.take(cost)
}

func (b *body) take(bytes int64) error {
	if status := b.grow(bytes); status != 0 {
		return b.refuse(status)
	}
	return nil
}

func (b *body) Read(buffer []byte) (int, error) {
	if b.declared > maxBody {
		return 0, errTooLarge
	}
	earned := time.Duration(b.size) * (time.Second / slowestBody)
	_ = b.connection.SetReadDeadline(time.Now().Add(Silence + min(0, earned-time.Since(b.began)))) // the console's calls have no connection
	n, err := b.ReadCloser.Read(buffer)
	// Left standing, the deadline would cancel the request while its list is stored.
	if errors.Is(err, io.EOF) {
		_ = b.connection.SetReadDeadline(time.Time{})
	}
	if refusal := b.count(buffer[:n]); refusal != nil {
		return 0, refusal
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, errTooSlow
	} else if err != nil && !errors.Is(err, io.EOF) {
		return n, fault.Malformed.New("cut_off", "the body was cut off: %v", err)
	}
	return n, err
}

func (b *body) count(data []byte) error {
	size, before := int64(len(data)), b.size
	if b.size += size; b.size > maxBody {
		return errTooLarge
	} else if b.streamed {
		return b.take(streamCost * (min(b.size, smallBody) - min(before, smallBody)))
	}
	values := int64(bytes.Count(data, []byte(",")) + bytes.Count(data, []byte("{")) + bytes.Count(data, []byte("[")))
	if b.values += values; b.values > maxValues {
		return errTooManyValues
	}
	return b.take(4*size + valueCost*values)
}

// awaitReader gives a caller [Silence] to take the next of its answer.
func awaitReader(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(Silence)) // the console's calls have no connection
}

// impatient writes a long answer for as long as its reader keeps taking it.
type impatient struct{ http.ResponseWriter }

func (w impatient) Write(data []byte) (int, error) {
	awaitReader(w.ResponseWriter)
	return w.ResponseWriter.Write(data)
}
