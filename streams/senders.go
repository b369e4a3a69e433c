package streams

import (
	"strings"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// maxSenders bounds the sources and boots remembered per key. The longest silent go first.
const maxSenders = 256

// senders has the highest sequence from each source and boot. Most records come
// from the same sender as the last, whose mark is kept outside the table.
type senders struct {
	table *Table[*state.SenderMark]
	// key is the last sender's, or empty. Its first sourceLength bytes are the source.
	key          string
	sourceLength int
	sequence     uint64
	seenMs       int64
}

func openSenders(s *scope) senders {
	return senders{table: openTable[*state.SenderMark](s, "task.senders", 1, true)}
}

// repeats reports whether r's sender has sent it before, and notes that it now has.
func (s *senders) repeats(r *schemas.Record) bool {
	sender := r.Sender
	if sender == nil {
		return false
	}
	if s.key == "" || s.key[:s.sourceLength] != sender.Source || s.key[s.sourceLength+1:] != sender.BootId {
		s.save()
		key := strings.Join([]string{sender.Source, sender.BootId}, separator)
		mark := s.table.Get(key)
		if mark == nil {
			s.key = ""
			s.table.Put(key, &state.SenderMark{Sequence: sender.Sequence, SeenMs: r.TimeMs})
			s.table.Trim(maxSenders, (*state.SenderMark).GetSeenMs)
			return false
		}
		s.key = key
		s.sourceLength = len(sender.Source)
		s.sequence = mark.Sequence
		s.seenMs = mark.SeenMs
	}
	if sender.Sequence <= s.sequence {
		return true
	}
	s.sequence, s.seenMs = sender.Sequence, r.TimeMs
	return false
}

func (s *senders) save() {
	if s.key != "" {
		s.table.Put(s.key, &state.SenderMark{Sequence: s.sequence, SeenMs: s.seenMs})
	}
}
