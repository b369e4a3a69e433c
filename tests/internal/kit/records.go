package kit

import (
	"bytes"
	"fmt"
	"testing"

	"gpucast/schemas"
)

// Difference describes the first result whose bytes differ, or returns "".
func Difference(got, want []*schemas.Record) string {
	for i := range min(len(got), len(want)) {
		if !bytes.Equal(must(schemas.Encode(got[i])), must(schemas.Encode(want[i]))) {
			return fmt.Sprintf("result %d is\n%v\nand not\n%v", i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		return fmt.Sprintf("%d results, and not %d", len(got), len(want))
	}
	return ""
}

// ExpectEveryKind keeps a comparison from passing on too little.
func ExpectEveryKind(t *testing.T, results []*schemas.Record) {
	t.Helper()
	kinds := map[string]bool{}
	for _, r := range results {
		kinds["forecast of busy GPUs"] = kinds["forecast of busy GPUs"] || r.GetForecast().GetSeries().GetMetric() == schemas.Metric_METRIC_BUSY_GPUS
		kinds["sizing from history"] = kinds["sizing from history"] || r.GetSizing().GetVram().GetRoute() == schemas.RouteHistory
		kinds["label from samples"] = kinds["label from samples"] || r.GetAttempt().GetJob().GetPeakMem().GetSource() == schemas.SourceSamples
		kinds["placement"] = kinds["placement"] || len(r.GetPlacement().GetSlots()) > 0
	}
	for kind, seen := range kinds {
		if !seen {
			t.Errorf("there is no %s", kind)
		}
	}
}

// Only returns the bodies of one kind, given that kind's getter.
func Only[T any](records []*schemas.Record, get func(*schemas.Record) *T) []*T {
	var bodies []*T
	for _, r := range records {
		if body := get(r); body != nil {
			bodies = append(bodies, body)
		}
	}
	return bodies
}

type revised interface {
	GetId() string
	GetRevision() int32
}

// Latest returns the highest revision of each id.
func Latest[T revised](results []T) map[string]T {
	byID := map[string]T{}
	for _, r := range results {
		if known, seen := byID[r.GetId()]; !seen || r.GetRevision() > known.GetRevision() {
			byID[r.GetId()] = r
		}
	}
	return byID
}

// AppendTo returns a sink that adds each record to a list.
func AppendTo(list *[]*schemas.Record) func(*schemas.Record) error {
	return func(r *schemas.Record) error {
		*list = append(*list, r)
		return nil
	}
}
