package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
)

// smallBody is the most that a spool keeps in memory.
const smallBody = 256 << 10

var errSpool = errors.New("cannot keep the upload in the temporary folder")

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
