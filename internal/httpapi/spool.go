package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/volley/volley/internal/fault"
)

const (
	maxBody = 1 << 30
	// smallBody is the most that a spool keeps in memory.
	smallBody = 256 << 10
	// bodySilence is how long a sender may pause.
	bodySilence = 30 * time.Second
)

var (
	errTooLarge = fault.TooLarge.New("too_large", "the request is larger than 1 GB: split the list")
	errSpool    = errors.New("cannot keep the upload in the temporary folder")
)

func openBody(call huma.Context) (io.Reader, error) {
	if size, _ := strconv.ParseInt(call.Header("Content-Length"), 10, 64); size > maxBody {
		return nil, errTooLarge
	}
	return &body{call: call}, nil
}

// body reads a request within the limits of size and silence, and blames the
// caller for whatever goes wrong.
type body struct {
	call huma.Context
	size int64
}

func (b *body) Read(buffer []byte) (int, error) {
	_ = b.call.SetReadDeadline(time.Now().Add(bodySilence))
	n, err := b.call.BodyReader().Read(buffer)
	// Left standing, the deadline would cancel the request while its list is stored.
	if err == nil || errors.Is(err, io.EOF) {
		_ = b.call.SetReadDeadline(time.Time{})
	}
	switch b.size += int64(n); {
	case b.size > maxBody:
		return 0, errTooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, newProblem(http.StatusRequestTimeout, "too_slow", "nothing of the body came for 30 seconds")
	case err != nil && !errors.Is(err, io.EOF):
		return n, fault.Malformed.New("cut_off", "the body was cut off: %v", err)
	}
	return n, err
}

// spool holds what is written to it: in memory while that is small, and then in
// a file that has no name, so that not even a crash leaves it behind.
type spool struct {
	memory []byte
	file   *os.File
}

func (s *spool) Write(data []byte) (int, error) {
	if s.file == nil && len(s.memory)+len(data) <= smallBody {
		s.memory = append(s.memory, data...)
		return len(data), nil
	}
	if err := s.writeFile(data); err != nil {
		return 0, fmt.Errorf("%w: %w", errSpool, err)
	}
	return len(data), nil
}

func (s *spool) writeFile(data []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "volley-upload-"); err != nil {
			return err
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
		data, s.memory = append(s.memory, data...), nil
	}
	_, err = s.file.Write(data)
	return err
}

func (s *spool) section(start, end int64) *io.SectionReader {
	if s.file != nil {
		return io.NewSectionReader(s.file, start, end-start)
	}
	return io.NewSectionReader(bytes.NewReader(s.memory), start, end-start)
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
