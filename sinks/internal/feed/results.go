package feed

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/schemas"
)

// Result decodes a record of the results topic. One that cannot be used comes back as a rejection.
func Result(record *kgo.Record) *schemas.Record {
	r, err := schemas.Decode(record.Value)
	if err == nil {
		err = checkResult(r)
	}
	if err != nil {
		return Reject(record, err)
	}
	return r
}

// Lasting is like [Result] for a sink that has no use for nodes' states, which are most of the bytes. It returns nil for one.
func Lasting(record *kgo.Record) *schemas.Record {
	if r, _ := schemas.Outline(record.Value); r.GetNodeState() != nil {
		return nil
	}
	return Result(record)
}

// checkResult checks what the sinks rest on. The stages never fail it, but anyone may have written to the topic.
func checkResult(r *schemas.Record) error {
	f := r.GetForecast()
	uneven := len(f.GetP10()) != len(f.GetP50()) || len(f.GetP90()) != len(f.GetP50())
	switch {
	case r.Body == nil:
		return errors.New("record holds no result of a known kind")
	case r.TimeMs < schemas.MinTimeMs || r.TimeMs > schemas.MaxTimeMs:
		return errors.New("time is outside the years 2000 to 2199")
	case uneven:
		return errors.New("a forecast's lists differ in length")
	case r.GetAttempt() != nil && r.GetAttempt().Job == nil, r.GetPlacement() != nil && r.GetPlacement().Need == nil:
		return errors.New("the result is incomplete")
	}
	return nil
}

// Reject returns the rejection of a record of the results topic.
func Reject(record *kgo.Record, cause error) *schemas.Record {
	r := schemas.Reject("sinks", record.Value, record.Timestamp.UnixMilli(), cause)
	r.GetRejected().Partition, r.GetRejected().Offset = &record.Partition, &record.Offset
	return r
}

// RejectedID names a rejection after the record that it stands for, which has no key to trust.
func RejectedID(r *schemas.Record) string {
	rejected := r.GetRejected()
	return fmt.Sprintf("%s/%d/%d/%d", rejected.Stage, rejected.GetPartition(), rejected.GetOffset(), r.TimeMs)
}
