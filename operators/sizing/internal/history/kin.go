package history

import (
	"cmp"
	"hash/fnv"
	"math"
	"strconv"
	"strings"

	"gpucast/internal/knobs"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// A Tie is one way in which two jobs of a user can be alike. The strongest comes first.
type Tie int

// The ties. Each also needs the same workload key, and the same part of a heterogeneous job.
const (
	// SameScript leaves out comments, and so the request.
	SameScript Tie = iota
	// SameName also ties the jobs of one workload key, whatever their names.
	SameName
	// SameFamily is the same name but for its numbers, and the same request for RAM.
	SameFamily
	// SameRequest is the same request for RAM.
	SameRequest
	ties
)

// Keys are the hashes that a job shares with its kin, by tie. One that is 0 ties it to nothing.
type Keys [ties]uint64

func hash(texts ...string) uint64 {
	h := fnv.New64a()
	for _, text := range texts {
		_, _ = h.Write([]byte(text)) // A hash takes every write.
		_, _ = h.Write([]byte{0})
	}
	return h.Sum64()
}

// scopeOf returns what all of a workload's kin have in common.
func scopeOf(row *state.SizingWork) string {
	part := ""
	if row.Part != nil {
		part = strconv.Itoa(int(*row.Part))
	}
	return row.User + "\x00" + row.WorkloadKey + "\x00" + part
}

// bareKey goes by knobs, since they are all that release 0.1 kept of a script.
func bareKey(w *Workload) uint64 {
	row, own := w.Row, w.Knobs-int(w.Row.ConfigKnobs)
	if row.ScriptHash == "" {
		return 0
	}
	if own == 0 {
		return hash(w.Scope, "hash", row.ScriptHash)
	}
	return hash(w.Scope, strings.Join(row.KnobNames[:own], "\x00"), strings.Join(row.KnobValues[:own], "\x00"))
}

// nameHashes are what a job's keys are made of.
type nameHashes struct{ name, family, request uint64 }

func (w *Workload) hashName(name string) nameHashes {
	hashes := nameHashes{request: hash(w.Scope, "request")}
	if w.Row.WorkloadKey != "" {
		hashes.name, hashes.family = hash(w.Scope, "key"), hash(w.Scope)
		return hashes
	}
	if name != "" {
		hashes.name = hash(w.Scope, "name", name)
	}
	shape, _, _ := knobs.Shape(name)
	hashes.family = hash(w.Scope, shape)
	return hashes
}

func (w *Workload) hashesOf(name string) nameHashes {
	if name == w.Row.Name {
		return w.named
	}
	return w.hashName(name)
}

// Family returns a hash of the workload's scope and of a job's name without its numbers.
func (w *Workload) Family(name string) uint64 { return w.hashesOf(name).family }

// KeysOf returns the keys of one of the workload's jobs, which has that name and asks for so much RAM.
func (w *Workload) KeysOf(name string, memBytes float64) Keys {
	hashes := w.hashesOf(name)
	keys := Keys{SameScript: w.scriptKey, SameName: hashes.name}
	if memBytes == 0 {
		return keys
	}
	keys[SameRequest] = hashes.request ^ math.Float64bits(memBytes)
	if name != "" {
		keys[SameFamily] = hashes.family ^ math.Float64bits(memBytes)
	}
	return keys
}

// IsTwin reports whether two workloads with one [SameScript] key are the same work. Knobs miss some edits, which the hash of the text does not.
func (w *Workload) IsTwin(other *Workload) bool {
	return w.Row.WorkHash == other.Row.WorkHash || w.Row.WorkHash == 0 || other.Row.WorkHash == 0
}

// Kin returns the runs and summaries with a key that ended before a time, in order of end.
func (x *Index) Kin(key uint64, beforeMs int64) []*Run { return Before(x.kin[key], beforeMs) }

func (x *Index) addKin(run *Run) {
	for _, key := range run.Keys {
		if key != 0 {
			insert(x.kin, key, run, compareRuns)
		}
	}
}

func (x *Index) removeKin(run *Run) {
	for _, key := range run.Keys {
		remove(x.kin, key, run, compareRuns)
	}
}

// Indexes is a span of an array's indexes.
type Indexes struct{ Lowest, Highest int32 }

// An Array is what a job's id, or a question, says of its array.
type Array struct {
	// ID is empty in a question.
	ID string
	Indexes
	// Tasks is 0 for a job that is in no array.
	Tasks int
}

// ArrayOf reads "123_4", "123_[5-9%2]", or a question's range such as "1,5-99:2".
func ArrayOf(job *schemas.Job) Array {
	id, ranges, _ := strings.Cut(job.JobId, "_")
	if job.ArrayRange != "" {
		id, ranges = "", job.ArrayRange
	} else if _, err := strconv.Atoi(id); err != nil || ranges == "" {
		return Array{}
	}
	ranges, _, _ = strings.Cut(strings.Trim(ranges, "[]"), "%")
	array := Array{ID: id, Indexes: Indexes{Lowest: math.MaxInt32}}
	for span := range strings.SplitSeq(ranges, ",") {
		span, stepText, _ := strings.Cut(span, ":")
		firstText, lastText, _ := strings.Cut(span, "-")
		first, firstErr := strconv.ParseInt(firstText, 10, 32)
		last, lastErr := strconv.ParseInt(cmp.Or(lastText, firstText), 10, 32)
		step, stepErr := strconv.ParseInt(cmp.Or(stepText, "1"), 10, 32)
		if cmp.Or(firstErr, lastErr, stepErr) != nil || last < first || step < 1 {
			return Array{}
		}
		array.Indexes = array.With(Indexes{int32(first), int32(last)})
		array.Tasks += int((last-first)/step + 1)
	}
	return array
}

// With returns the span that holds both.
func (a Indexes) With(b Indexes) Indexes {
	return Indexes{min(a.Lowest, b.Lowest), max(a.Highest, b.Highest)}
}
