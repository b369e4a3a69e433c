package live

import (
	"strings"

	"gpucast/schemas"
)

// gather moves an attempt's small parts, each of which was decoded into memory of its own, into two blocks.
// The garbage collector's work grows with the number of those, and holds up the stages in the same process.
func gather(r *schemas.Record) *schemas.Record {
	a, j := r.GetAttempt(), r.GetAttempt().GetJob()
	if j == nil {
		return r
	}
	block := new(struct {
		longs   [9]int64
		shorts  [2]int32
		doubles [2]float64
		held    bool
	})
	for i, field := range [...]**int64{&j.Priority, &j.SubmitMs, &j.EligibleMs, &j.StartMs, &j.EndMs, &j.TimeLimitS, &j.MemRequestBytes, &j.GpuCapacityBytes, &a.KnownUntilMs} {
		move(field, &block.longs[i])
	}
	move(&j.Nodes, &block.shorts[0])
	move(&j.Gpus, &block.shorts[1])
	move(&j.Cpus, &block.doubles[0])
	move(&j.GpuBusy, &block.doubles[1])
	move(&j.Held, &block.held)

	texts := []*string{&r.Cluster, &a.Id, &j.JobId, &j.RawId, &j.Cluster, &j.User, &j.Account, &j.Qos, &j.Name, &j.Partition, &j.State, &j.GpuModel, &j.ScriptHash}
	for i := range j.NodeList {
		texts = append(texts, &j.NodeList[i])
	}
	for _, peak := range []*schemas.Peak{j.PeakMem, j.PeakVram} {
		if peak != nil {
			texts = append(texts, &peak.Source)
		}
	}
	length := 0
	for _, text := range texts {
		length += len(*text)
	}
	var all strings.Builder
	all.Grow(length)
	for _, text := range texts {
		all.WriteString(*text)
		*text = all.String()[all.Len()-len(*text):]
	}
	return r
}

func move[T any](field **T, to *T) {
	if *field != nil {
		*to, *field = **field, to
	}
}
