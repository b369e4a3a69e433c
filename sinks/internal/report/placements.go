package report

import (
	"gpucast/internal/results"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// Placements sums up the advice, and what came of it.
type Placements struct {
	// These count jobs by their first verdict.
	Placed, Wait, NeverFits, NoInventory int
	// Shared counts the jobs that were last advised to take part of a GPU.
	Shared int
	// Obstacles counts the reasons why jobs can never fit.
	Obstacles []Count
	Troubles  []Trouble
}

// A Trouble counts one kind of warning.
type Trouble struct {
	Count
	Latest string
}

// Advised returns how many jobs were held against an inventory.
func (p Placements) Advised() int { return p.Placed + p.Wait + p.NeverFits }

// placementSums are [Placements] while attempts are being added.
type placementSums struct {
	Placements
	obstacles map[string]int
}

func (p *placementSums) add(a results.Advice) {
	switch a.FirstVerdict {
	case schemas.Verdict_VERDICT_PLACED:
		p.Placed++
	case schemas.Verdict_VERDICT_WAIT:
		p.Wait++
	case schemas.Verdict_VERDICT_NEVER_FITS:
		p.NeverFits++
	case schemas.Verdict_VERDICT_NO_INVENTORY:
		p.NoInventory++
	default:
	}
	if a.Obstacle != "" {
		p.obstacles[a.Obstacle]++
	}
	if a.Shared {
		p.Shared++
	}
}

func (r *Report) newPlacements(sums placementSums, warnings []*schemas.Warning) Placements {
	p := sums.Placements
	p.Troubles = r.troubles(warnings)
	p.Obstacles = counts(sums.obstacles)
	p.Obstacles = p.Obstacles[:min(len(p.Obstacles), worstShown)]
	return p
}

func (r *Report) troubles(warnings []*schemas.Warning) (troubles []Trouble) {
	names := map[schemas.Trouble]string{
		schemas.Trouble_TROUBLE_MEM_OVER_BOUND:  "RAM near its request, or heading there",
		schemas.Trouble_TROUBLE_VRAM_OVER_BOUND: "VRAM near its limit, or heading there",
		schemas.Trouble_TROUBLE_COLLISION:       "Jobs about to fill a GPU",
		schemas.Trouble_TROUBLE_IDLE_GPU:        "GPU held but idle",
		schemas.Trouble_TROUBLE_SILENT_NODE:     "Silent node",
		schemas.Trouble_TROUBLE_GPU_FAULT:       "Faulty GPU",
	}
	raised, latest := map[string]int{}, map[string]string{}
	for _, w := range warnings {
		if w.SinceMs >= r.SinceMs {
			name := names[w.Trouble] + " (" + w.Gravity().Word() + ")"
			raised[name]++
			latest[name] = w.Text
		}
	}
	for _, count := range counts(raised) {
		troubles = append(troubles, Trouble{count, latest[count.Name]})
	}
	return troubles
}

func (r *Report) placementText(line lineWriter) {
	if p := r.Placements; p.Advised() > 0 {
		line("")
		line("Placements")
		line("  %s placed, %s had to wait, %s can never fit", units.Number(float64(p.Placed)), units.Number(float64(p.Wait)), units.Number(float64(p.NeverFits)))
		for _, t := range p.Troubles {
			line("  %s: %s", t.Name, units.Count(t.N, "warning"))
		}
	}
}
