package advice

import (
	"strings"
	"testing"

	"gpucast/internal/units"
	"gpucast/schemas"
)

func TestTheStoryOfACutJobBlamesNoOneElse(t *testing.T) {
	const ram, vram = "its RAM from 4 GiB to 2 GiB", "its VRAM from 4 GiB to 2 GiB"
	for name, c := range map[string]struct {
		state         string
		peakMiB       int64
		vram, putBack bool
		ending, next  string
	}{
		"a control group's kill": {state: "OUT_OF_MEMORY", peakMiB: 2000, ending: "it ran out of RAM because gpucast cut " + ram + "; its own request needs no change"},
		"a kill by polling":      {state: "REQUEUED", peakMiB: 2100, ending: "it ran out of RAM because gpucast cut " + ram},
		"another failure":        {state: "FAILED", peakMiB: 100, ending: "gpucast cut " + ram + ", which may be the cause"},
		"its second run":         {state: "COMPLETED", peakMiB: 2100, putBack: true, ending: "it completed; gpucast put it back with its own request"},
		"a pod":                  {state: "FAILED", peakMiB: 2000, vram: true, ending: "it probably ran out of VRAM because gpucast cut " + vram},
		"a cut that did well":    {state: "COMPLETED", peakMiB: 1000, ending: "it completed; gpucast cut " + ram, next: "#SBATCH --mem=2G"},
		"its own was too small":  {state: "OUT_OF_MEMORY", peakMiB: 5120, ending: "but it used more than 4 GiB too", next: "#SBATCH --mem=7680M"},
		"so its second run dies": {state: "OUT_OF_MEMORY", peakMiB: 4000, putBack: true, ending: "it ran out of RAM; gpucast put it back", next: "#SBATCH --mem=6G"},
	} {
		job := &schemas.Job{
			JobId: "7", State: c.state, StartMs: new(int64(1000)), EndMs: new(int64(9000)),
			Cut: &schemas.Cut{FromBytes: 4 * units.GiB, ToBytes: 2 * units.GiB, Vram: c.vram, PutBack: c.putBack},
		}
		peak, limit := &schemas.Peak{Bytes: c.peakMiB * units.MiB}, new(2*units.GiB)
		estimate := &schemas.Estimate{EstimateBytes: units.GiB, BoundBytes: 3 * units.GiB, RecommendedBytes: limit, LimitBytes: limit}
		sizing := &schemas.Sizing{Vram: estimate}
		if c.vram {
			job.PeakVram, job.GpuCapacityBytes = peak, limit
		} else {
			job.PeakMem, job.MemRequestBytes = peak, limit
			sizing = &schemas.Sizing{Mem: estimate}
		}
		story := storyOf(&schemas.Attempt{Job: job}, sizing)
		// The operator, asked again, still believes in the cut.
		again := &schemas.Sizing{Mem: &schemas.Estimate{EstimateBytes: units.GiB, BoundBytes: units.GiB, RecommendedBytes: limit}}
		if c.vram {
			again = &schemas.Sizing{Vram: again.Mem}
		}
		story.Take(&schemas.Record{Body: &schemas.Record_Reply{Reply: &schemas.Reply{Sizing: again}}}, nil)
		text := story.Text()
		if !strings.Contains(story.Ending, c.ending) || strings.Join(story.Resubmit, "\n") != c.next || story.ResubmitGPU != nil {
			t.Errorf("%s:\n%s", name, text)
		}
		if strings.Contains(text, "request of 2 GiB") || strings.Contains(text, "2 GiB of RAM per node") || (c.next == "" && strings.Contains(text, "--mem")) {
			t.Errorf("%s: the cut is told as the owner's request, or advised again:\n%s", name, text)
		}
	}
}

func TestACutThatWasTakenBackIsNotTold(t *testing.T) {
	story := storyOf(&schemas.Attempt{Job: &schemas.Job{State: "OUT_OF_MEMORY", EndMs: new(int64(9000)), Cut: &schemas.Cut{}}}, nil)
	if story.Cut != nil || story.Ending != "it ran out of RAM" {
		t.Errorf("got %+v", story)
	}
}
