// Package features turns a job's knobs, name and request into hashed features, and lists how two jobs differ.
package features

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"gpucast/internal/knobs"
	"gpucast/schemas"
)

// A Kind is where a feature comes from and how it is compared.
type Kind uint8

// The kinds of feature.
const (
	Word     Kind = iota // a bare word of the script
	Setting              // a knob whose value is no positive number
	Number               // a knob whose value is one
	NamePart             // the job's name, or a part of it
	Request              // something that is asked of the scheduler
	Kinds
)

// maxNameWords bounds the features of a job's name.
const maxNameWords = 8

// usualFeatures is how many features are gathered on the stack.
const usualFeatures = 64

// A Feature is one fact about a job.
type Feature struct {
	// Key hashes the name, Pair the name with the value, and Text the value alone.
	Key, Pair, Text uint32
	// Stems hash the first and the last word of the name, so that "batch size" and "micro batch" can share what is learned.
	Stems [2]uint32
	// Log is the logarithm of a Numeric value.
	Log     float32
	Numeric bool
	Kind    Kind
	// Index is the place of the knob, or of the request's field, that it came from.
	Index uint8
}

// Hash is 32-bit FNV-1a, continued from seed.
func Hash(seed uint32, text string) uint32 {
	h := seed ^ 2166136261
	for i := range len(text) {
		h = (h ^ uint32(text[i])) * 16777619
	}
	return Join(h, 0)
}

// Join hashes two hashes.
func Join(a, b uint32) uint32 {
	h := (a ^ b*0x9e3779b1) * 0x85ebca6b
	return h ^ h>>15
}

func word(kind Kind, text string, index int) Feature {
	h := Hash(uint32(kind), text)
	return Feature{Key: h, Pair: h, Text: h, Kind: kind, Index: uint8(index)}
}

func named(name, value string, index int) Feature {
	t := Feature{Key: Hash(uint32(Setting), name), Text: Hash(uint32(Word), value), Kind: Setting, Index: uint8(index)}
	t.Pair = Join(t.Key, t.Text)
	if n, ok := knobs.Number(value); ok && n > 0 {
		t.Kind = Number
		t.Numeric = true
		t.Log = float32(math.Log(n))
		t.Pair = Join(t.Key, math.Float32bits(t.Log))
	}
	first, _, _ := strings.Cut(name, " ")
	t.Stems = [2]uint32{Hash(uint32(Number), first), Hash(uint32(Number), name[strings.LastIndexByte(name, ' ')+1:])}
	return t
}

// OfWorkload returns the features of a script's knobs and of a job's name, in order of key.
func OfWorkload(names, values []string, jobName string) []Feature {
	all := make([]Feature, 0, usualFeatures)
	for i, name := range names {
		if name == "" {
			all = append(all, word(Word, values[i], i))
			continue
		}
		// A flag that is given again is another knob.
		if n := count(names[:i], name); n > 0 {
			name += " " + strconv.Itoa(n+1)
		}
		all = append(all, named(name, values[i], i))
	}
	if jobName != "" {
		shape, _, _ := knobs.Shape(jobName)
		all = append(all, word(NamePart, "="+jobName, 0), word(NamePart, "~"+shape, 0))
		words := strings.FieldsFunc(strings.ToLower(jobName), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		for _, w := range words[max(0, len(words)-maxNameWords):] {
			all = append(all, word(NamePart, w, 0))
		}
	}
	return firstOfEachKey(all)
}

// firstOfEachKey returns those features in order of key. It sorts each key with its position as one number, which is far quicker than moving features.
func firstOfEachKey(all []Feature) []Feature {
	order := make([]uint64, 0, usualFeatures)
	for i := range all {
		order = append(order, uint64(all[i].Key)<<32|uint64(i))
	}
	slices.Sort(order)
	kept := make([]Feature, 0, len(all))
	for _, number := range order {
		if t := all[uint32(number)]; len(kept) == 0 || kept[len(kept)-1].Key != t.Key {
			kept = append(kept, t)
		}
	}
	return kept
}

func count(names []string, name string) (n int) {
	for _, other := range names {
		if other == name {
			n++
		}
	}
	return n
}

// RequestNames are the names of a request's features, by index.
func RequestNames() []string {
	return []string{"RAM request", "number of CPUs", "number of GPUs", "number of nodes", "time limit", "GPU's memory", "partition"}
}

// OfRequest returns the features of what a job asks for, in order of key.
func OfRequest(job *schemas.Job) []Feature {
	amounts := [...]float64{
		float64(job.GetMemRequestBytes()), job.GetCpus(), float64(job.GetGpus()), float64(job.GetNodes()),
		float64(job.GetTimeLimitS()), float64(job.GetGpuCapacityBytes()),
	}
	all := make([]Feature, 0, len(amounts)+1)
	for i, amount := range amounts {
		if amount > 0 {
			key, log := uint32(i+1), float32(math.Log(amount))
			pair := Join(key, math.Float32bits(log))
			all = append(all, Feature{Key: key, Pair: pair, Text: pair, Log: log, Numeric: true, Kind: Request, Index: uint8(i)})
		}
	}
	if job.Partition == "" {
		return all
	}
	pair := Hash(uint32(Request), job.HomePartition())
	return append(all, Feature{Key: uint32(len(amounts) + 1), Pair: pair, Text: pair, Kind: Request, Index: uint8(len(amounts))})
}

// A Change is a feature that differs between two jobs. It is nil in the one that lacks it.
type Change struct{ From, To *Feature }

// Either returns the feature from whichever job has it.
func (c Change) Either() *Feature {
	if c.To != nil {
		return c.To
	}
	return c.From
}

// Diff appends the changes between two lists that are in order of key. A part of the request that is unknown in one is no change.
func Diff(changes []Change, from, to []Feature) []Change {
	i, j := 0, 0
	for i < len(from) && j < len(to) {
		switch a, b := &from[i], &to[j]; {
		case a.Key == b.Key:
			i, j = i+1, j+1
			if a.Pair != b.Pair {
				changes = append(changes, Change{a, b})
			}
		case a.Key < b.Key:
			changes, i = appendAlone(changes, Change{From: a}), i+1
		default:
			changes, j = appendAlone(changes, Change{To: b}), j+1
		}
	}
	for ; i < len(from); i++ {
		changes = appendAlone(changes, Change{From: &from[i]})
	}
	for ; j < len(to); j++ {
		changes = appendAlone(changes, Change{To: &to[j]})
	}
	return changes
}

func appendAlone(changes []Change, c Change) []Change {
	if c.Either().Kind == Request {
		return changes
	}
	return append(changes, c)
}
