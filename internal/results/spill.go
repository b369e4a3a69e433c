package results

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
)

// spillBytes is how much a spillFile keeps in memory. Most runs have less, and so need no file.
const spillBytes = 32 << 20

// usualMessageBytes is room for all but an odd message.
const usualMessageBytes = 16 << 10

// A spillFile holds messages that are needed only when the tables are written. Its file is unlinked at once, so nothing is left behind.
type spillFile struct {
	file *os.File
	// The file has the first `written` bytes, and recent the rest.
	written int64
	recent  []byte
	// err is the first failure. Several readers may meet one.
	err atomic.Pointer[error]
}

// An extent is where a message lies in a spillFile. The zero value is none.
type extent struct{ offset, length int64 }

func (s *spillFile) put(m proto.Message) extent {
	// Left to itself, a large list grows by a quarter at a time, and is copied five times over.
	if size := len(s.recent); cap(s.recent)-size < usualMessageBytes {
		s.recent = slices.Grow(s.recent, min(size, spillBytes-size)+usualMessageBytes)
	}
	from := len(s.recent)
	var err error
	s.recent, err = proto.MarshalOptions{}.MarshalAppend(s.recent, m)
	at := extent{s.written + int64(from), int64(len(s.recent) - from)}
	if err == nil && len(s.recent) >= spillBytes {
		err = s.flush()
	}
	s.fail(err)
	return at
}

func (s *spillFile) flush() (err error) {
	if s.file == nil {
		s.file, err = os.CreateTemp("", "gpucast-results-")
		if err != nil {
			return err
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	_, err = s.file.Write(s.recent)
	s.written, s.recent = s.written+int64(len(s.recent)), s.recent[:0]
	return err
}

// get reads a message, and reports whether there was one.
func (s *spillFile) get(at extent, into proto.Message) bool {
	if at.length == 0 || s.failure() != nil {
		return false
	}
	if from := at.offset - s.written; from >= 0 {
		s.fail(proto.Unmarshal(s.recent[from:from+at.length], into))
	} else {
		data := make([]byte, at.length)
		_, err := s.file.ReadAt(data, at.offset)
		s.fail(cmp.Or(err, proto.Unmarshal(data, into)))
	}
	return s.failure() == nil
}

func (s *spillFile) fail(err error) {
	if err != nil {
		s.err.CompareAndSwap(nil, new(fmt.Errorf("cannot keep the results in a temporary file; TMPDIR says where that goes: %w", err)))
	}
}

func (s *spillFile) failure() error {
	if err := s.err.Load(); err != nil {
		return *err
	}
	return nil
}
