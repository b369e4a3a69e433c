package schemas

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	// MaxRecordBytes bounds a record, below Kafka's default limit.
	MaxRecordBytes = 900 << 10
	// MaxAheadMs is how far a record may be ahead of the time at which it was
	// appended. One wrong clock must not close everyone's windows.
	MaxAheadMs = 5 * MinuteMs
	// ClockToleranceMs is how far a clock may step, or differ from another, before that counts as a jump.
	ClockToleranceMs = 30 * SecondMs
	// maxRejectedBytes bounds the copy of a rejected record, so that it can be output.
	maxRejectedBytes = 512 << 10
)

// Admit decodes an event and checks all that can be checked without state.
// appendMs is when a broker stored it, or 0 where there is none.
func Admit(data []byte, appendMs int64) (*Record, error) { return admit(Decode, data, appendMs) }

// Admit is like the function of that name, with the limits of [Decoder.Decode].
func (d *Decoder) Admit(data []byte, appendMs int64) (*Record, error) {
	return admit(d.Decode, data, appendMs)
}

func admit(decode func([]byte) (*Record, error), data []byte, appendMs int64) (*Record, error) {
	if len(data) > MaxRecordBytes {
		return nil, fmt.Errorf("record has %d bytes, where the limit is %d", len(data), MaxRecordBytes)
	}
	r, err := decode(data)
	if err != nil {
		return nil, err
	}
	if err := r.Validate(); err != nil {
		return nil, err
	}
	if err := r.HoldToClock(appendMs); err != nil {
		return nil, err
	}
	return r, nil
}

// HoldToClock deals with a record that is over [MaxAheadMs] ahead of appendMs, which may be 0 for no clock.
// What a live source says only once is dated back to appendMs, and moves no clock. Anything else is an error.
func (r *Record) HoldToClock(appendMs int64) error {
	aheadMs := max(r.TimeMs, r.GetCompleteThroughMs()) - appendMs
	if appendMs == 0 || aheadMs <= MaxAheadMs {
		return nil
	}
	saidOnce := r.GetJobEvent() != nil || r.GetNode() != nil || r.GetPartition() != nil || r.GetSourceStatus() != nil
	if !saidOnce || r.History != nil {
		return fmt.Errorf("record is %d s ahead of the broker's clock; check its source's clock", aheadMs/SecondMs)
	}
	r.TimeMs = min(r.TimeMs, appendMs)
	r.CompleteThroughMs = nil
	if event := r.GetJobEvent(); event != nil {
		event.Job.dateBack(appendMs)
	}
	return nil
}

// dateBack brings a release or an end that a fast source has dated itself back to nowMs, or else the job would count
// from or until then. Schedulers give whole seconds. Their times stay, since it may be the host's clock that is wrong.
func (j *Job) dateBack(nowMs int64) {
	isStampedAhead := func(ms int64) bool { return ms > nowMs && ms%SecondMs != 0 }
	if isStampedAhead(j.GetEligibleMs()) {
		j.EligibleMs = new(max(nowMs, j.ArrivalMs()))
	}
	if isStampedAhead(j.GetEndMs()) {
		j.EndMs = new(max(nowMs, j.ArrivalMs(), j.GetStartMs()))
	}
}

// Reject returns the result that stands for data that a stage could not use.
func Reject(stage string, data []byte, appendMs int64, cause error) *Record {
	out := &Record{TimeMs: appendMs, Body: &Record_Rejected{Rejected: &Rejected{
		Stage: stage, Reason: reasonOf(cause), Payload: data[:min(len(data), maxRejectedBytes)], SizeBytes: int64(len(data)),
	}}}
	if r, err := Decode(data); err == nil && CheckCluster(r.Cluster) == nil {
		out.Cluster = r.Cluster
	}
	return out
}

// reasonOf returns the same text in every build. The Protobuf library varies
// the spaces in its errors on purpose, by a hash of the binary.
func reasonOf(cause error) string {
	text := strings.ReplaceAll(cause.Error(), "\u00a0", " ")
	return strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], "?")
}

// ForNode reports whether r belongs to one node's stream of samples, and not to its cluster's.
func (r *Record) ForNode() bool { return r.node() != "" }

func (r *Record) node() string { return r.GetSample().GetNode() + r.GetHeartbeat().GetNode() }

// Key returns what r is partitioned by: its cluster, and its node if it is for one.
func (r *Record) Key() string {
	if r.ForNode() {
		var room [96]byte
		return string(append(appendQuoted(room[:0], r.Cluster), r.node()...))
	}
	return r.Cluster
}

// appendQuoted is strconv.AppendQuote, but quick for plain names.
func appendQuoted(to []byte, name string) []byte {
	for i := range len(name) {
		if c := name[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return strconv.AppendQuote(to, name)
		}
	}
	return append(append(append(to, '"'), name...), '"')
}
