package slurm

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpucast/agents/internal/scan"
)

const maxTRESEntries = 256

// TRES is a list of trackable resources, such as "cpu=4,mem=16G,gres/gpu=1".
type TRES struct {
	entries []resource
	// cut is true when sacct cut the list to fit a column, so an absent entry proves nothing.
	cut bool
}

type resource struct{ name, value string }

// ParseTRES reads a list. Of one that ends in "+", it drops the entry that was cut.
func ParseTRES(text string) (TRES, error) {
	if scan.Missing(text) {
		return TRES{}, nil
	}
	t := TRES{cut: strings.HasSuffix(text, "+")}
	count := strings.Count(text, ",")
	if !t.cut {
		count++
	}
	t.entries = make([]resource, 0, min(count, maxTRESEntries))
	for rest := text; len(t.entries) < count; {
		if len(t.entries) == maxTRESEntries {
			return TRES{}, fmt.Errorf("%s has over %d entries", scan.Quote(text), maxTRESEntries)
		}
		var pair string
		pair, rest, _ = strings.Cut(rest, ",")
		name, value, found := strings.Cut(pair, "=")
		if !found || t.index(name) >= 0 {
			return TRES{}, fmt.Errorf("%s is not a list like cpu=4,mem=16G", scan.Quote(text))
		}
		t.entries = append(t.entries, resource{name, value})
	}
	return t, nil
}

func (t TRES) index(name string) int {
	return slices.IndexFunc(t.entries, func(e resource) bool { return e.name == name })
}

// Get returns an entry's value, or "".
func (t TRES) Get(name string) string {
	if i := t.index(name); i >= 0 {
		return t.entries[i].value
	}
	return ""
}

// GPUs returns the number of GPUs and their models. The number is nil where the
// list does not tell: it is empty or cut, or asks for a slice of a GPU of unknown size.
func (t TRES) GPUs() (*int32, []string, error) {
	var models []string
	var typed int64
	var untyped *int32
	sliced := false
	for _, e := range t.entries {
		kind, model, _ := strings.Cut(e.name, ":")
		sliced = sliced || kind == "gres/shard" || kind == "gres/mps"
		if kind != "gres/gpu" {
			continue
		}
		n, err := gresCount(e.value)
		if err != nil {
			return nil, nil, err
		}
		if model == "" {
			untyped = &n
		} else if n > 0 {
			typed, models = typed+int64(n), append(models, model)
		}
	}
	slices.Sort(models)
	switch {
	case untyped != nil:
		return untyped, models, nil
	case len(t.entries) == 0 || t.cut || (sliced && typed == 0):
		return nil, models, nil
	}
	return new(int32(min(typed, 1<<30))), models, nil
}

// GPUGroup is some GPUs of one model, which may be unnamed.
type GPUGroup struct {
	Model string
	Count int32
}

var gresDetail = regexp.MustCompile(`\([^)]*\)|:no_consume`)

// ParseGRES returns the GPUs of a list such as "gpu:a100:4(S:0-1),shard:8".
func ParseGRES(text string) ([]GPUGroup, error) {
	if !strings.Contains(text, "gpu") {
		return nil, nil
	}
	var groups []GPUGroup
	for entry := range strings.SplitSeq(gresDetail.ReplaceAllString(text, ""), ",") {
		entry = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(entry), "gres:"), "gres/")
		parts := strings.Split(entry, ":")
		if parts[0] != "gpu" {
			continue
		}
		group := GPUGroup{Count: 1}
		if n, err := gresCount(parts[len(parts)-1]); err == nil {
			group.Count, parts = n, parts[:len(parts)-1]
		} else if len(parts) > 2 {
			return nil, err
		}
		group.Model = strings.Join(parts[1:], ":")
		groups = append(groups, group)
	}
	return groups, nil
}

// SumGPUs returns the groups' total and their named models.
func SumGPUs(groups []GPUGroup) (total int32, models []string) {
	for _, g := range groups {
		total = min(total+g.Count, 1<<30)
		if g.Model != "" {
			models = append(models, g.Model)
		}
	}
	return total, models
}

// gresCount reads a count, which Slurm shortens with K where that is exact.
func gresCount(text string) (int32, error) {
	digits, shortened := strings.CutSuffix(text, "K")
	n, err := strconv.ParseUint(digits, 10, 20)
	if err != nil {
		return 0, fmt.Errorf("%s is not a number of GPUs", scan.Quote(text))
	}
	if shortened {
		n *= 1024
	}
	return int32(n), nil
}
