package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gpucast/agents/files"
	"gpucast/internal/testkit/streamtest"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
)

// A plot is what happens on one node with one GPU, minute by minute. Memory is a share of its limit.
type plot struct {
	trouble   string
	minutes   int
	ram, vram func(minute float64) float64
	// neighbour, if set, is the VRAM of a second job on the same GPU.
	neighbour func(minute float64) float64
}

// settling loads its data for up to an hour, steadily or ever more slowly, and then stays at a level.
func settling(random *rand.Rand, level float64) func(float64) float64 {
	loading, isSteady := 2+58*random.Float64(), random.IntN(2) == 0
	return func(minute float64) float64 {
		if isSteady {
			return level * min(1, minute/loading)
		}
		return level * (1 - math.Exp(-3*minute/loading))
	}
}

func newPlot(random *rand.Rand) plot {
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	// Harmless jobs come as near as 98% to their limits.
	p := plot{minutes: int(between(90, 360)), ram: settling(random, between(0.1, 0.98)), vram: settling(random, between(0.1, 0.98))}
	leaking := func(until float64) func(float64) float64 {
		level := between(0.2, 0.6) * until
		base := settling(random, level)
		return func(minute float64) float64 { return base(minute) + (until-level)*minute/float64(p.minutes+1) }
	}
	switch kind := random.IntN(25); kind {
	case 0, 1:
		p.trouble, p.ram = "RAM leak", leaking(1)
	case 2, 3:
		p.trouble, p.vram = "VRAM leak", leaking(1)
	case 4:
		p.trouble, p.vram, p.neighbour = "collision", leaking(0.7), settling(random, 0.3)
	case 5:
		p.trouble = "fault"
	case 6:
		p.trouble = "idle"
	case 7, 8:
		// It leaks too, but is done in time.
		p.ram = leaking(between(0.6, 0.98))
	case 9:
		p.vram, p.neighbour = settling(random, between(0.3, 0.66)), settling(random, 0.3)
	}
	return p
}

// faultMinutes is how long before its job's end a GPU reports its fault.
const faultMinutes = 20

func (p plot) addTo(in *files.Input, name string) {
	const limit = 80 * units.GiB
	gpu := &schemas.Gpu{Uuid: name, Model: "A100", CapacityBytes: new(limit)}
	in.Nodes = append(in.Nodes, &schemas.Node{Name: name, Gpus: []*schemas.Gpu{gpu}})
	vramOf := map[string]func(float64) float64{name: p.vram}
	if p.neighbour != nil {
		vramOf[name+"b"] = p.neighbour
	}
	ids := slices.Sorted(maps.Keys(vramOf))
	for _, id := range ids {
		in.Jobs = append(in.Jobs, &schemas.Job{
			JobId: id, User: id, SubmitMs: streamtest.At(0), StartMs: streamtest.At(0), EndMs: streamtest.At(int64(p.minutes) * schemas.MinuteMs),
			Gpus: new(int32(1)), GpuShare: new(1 / float64(len(ids))), MemRequestBytes: new(limit), TimeLimitS: new(int64(24 * 3600)), NodeList: []string{name},
		})
	}
	for minute := 1; minute <= p.minutes; minute++ {
		atMs := streamtest.T0 + int64(minute)*schemas.MinuteMs
		bytes := func(share func(float64) float64) *int64 { return new(int64(share(float64(minute)) * float64(limit))) }
		g := &schemas.GpuSample{Gpu: gpu, Busy: new(0.8)}
		if p.trouble == "idle" {
			g.Busy = new(0.0)
		}
		if p.trouble == "fault" && minute >= p.minutes-faultMinutes {
			g.Xids = []*schemas.Xid{{TimeMs: atMs, Code: 48}}
		}
		s := &schemas.Sample{Node: name, IntervalMs: schemas.MinuteMs, Gpus: []*schemas.GpuSample{g}}
		for _, id := range ids {
			s.Jobs = append(s.Jobs, &schemas.JobSample{
				JobId: id, StartMs: streamtest.At(0), Ended: minute == p.minutes, MemBytes: bytes(p.ram), Gpus: []*schemas.JobGpu{{Uuid: name, VramBytes: bytes(vramOf[id])}},
			})
		}
		in.Samples = append(in.Samples, &schemas.Record{TimeMs: atMs, Body: &schemas.Record_Sample{Sample: s}})
	}
}

// With -v, this prints the figures of docs/evaluation.md.
func TestPlantedTroublesAreWarnedOfAndUrgentWarningsAreReal(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	random, in, plots := rand.New(rand.NewPCG(7, 8)), &files.Input{}, map[string]plot{}
	for i := range 400 {
		name := fmt.Sprint("n", i)
		plots[name] = newPlot(random)
		plots[name].addTo(in, name)
	}
	// A late job keeps the input going until the others have ended.
	in.Jobs = append(in.Jobs, &schemas.Job{JobId: "late", SubmitMs: streamtest.At(7 * schemas.HourMs)})
	troubleOf := map[schemas.Trouble]string{
		schemas.Trouble_TROUBLE_MEM_OVER_BOUND: "RAM leak", schemas.Trouble_TROUBLE_VRAM_OVER_BOUND: "VRAM leak", schemas.Trouble_TROUBLE_COLLISION: "collision",
		schemas.Trouble_TROUBLE_GPU_FAULT: "fault", schemas.Trouble_TROUBLE_IDLE_GPU: "idle",
	}
	firstMs, isReal := map[string]int64{}, map[string]bool{}
	for _, r := range kit.Run(t, in) {
		w := r.GetWarning()
		if w == nil || w.ClearedMs != nil || troubleOf[w.Trouble] == "" {
			continue
		}
		isPlanted := troubleOf[w.Trouble] == plots[w.Node].trouble
		if isPlanted {
			firstMs[w.Node] = cmp.Or(firstMs[w.Node], r.TimeMs)
		}
		if w.Severity == schemas.Severity_SEVERITY_URGENT {
			isReal[w.Id] = isPlanted
		}
	}
	planted, leads := map[string]int{}, map[string][]int64{}
	for name, p := range plots {
		planted[p.trouble]++
		if firstMs[name] != 0 {
			leads[p.trouble] = append(leads[p.trouble], int64(p.minutes)-(firstMs[name]-streamtest.T0)/schemas.MinuteMs)
		}
	}
	for _, trouble := range slices.Sorted(maps.Values(troubleOf)) {
		minutes := slices.Sorted(slices.Values(leads[trouble]))
		if len(minutes) == 0 || 10*len(minutes) < 9*planted[trouble] {
			t.Fatalf("%s: %d of %d were warned of", trouble, len(minutes), planted[trouble])
		}
		t.Logf("%s: %d of %d warned of, a median of %d min and at least %d min before the end", trouble, len(minutes), planted[trouble], minutes[len(minutes)/2], minutes[0])
	}
	urgent := len(isReal)
	maps.DeleteFunc(isReal, func(_ string, is bool) bool { return !is })
	t.Logf("%d of %d urgent warnings were real; %d nodes had no trouble", len(isReal), urgent, planted[""])
	if urgent == 0 || 10*len(isReal) < 8*urgent {
		t.Error("under 80% of urgent warnings were real")
	}
}
