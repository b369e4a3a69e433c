package report

import (
	"gpucast/internal/results"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// Placements counts the verdicts.
type Placements struct {
	Placed, Wait, NeverFits, NoInventory int
	// Obstacles counts the reasons why jobs can never fit.
	Obstacles []Count
}

// Advised returns how many jobs were held against an inventory.
func (p Placements) Advised() int { return p.Placed + p.Wait + p.NeverFits }

func newPlacements(attempts []*results.Attempt) Placements {
	var p Placements
	obstacles := map[string]int{}
	for _, a := range attempts {
		switch a.Placement.GetVerdict() {
		case schemas.Verdict_VERDICT_PLACED:
			p.Placed++
		case schemas.Verdict_VERDICT_WAIT:
			p.Wait++
		case schemas.Verdict_VERDICT_NEVER_FITS:
			p.NeverFits++
			obstacles[a.Placement.Reasons[0]]++
		case schemas.Verdict_VERDICT_NO_INVENTORY:
			p.NoInventory++
		default:
		}
	}
	p.Obstacles = counts(obstacles)
	p.Obstacles = p.Obstacles[:min(len(p.Obstacles), worstShown)]
	return p
}

func (r *Report) placementText(line lineWriter) {
	if p := r.Placements; p.Advised() > 0 {
		line("")
		line("Placements")
		line("  %s placed, %s had to wait, %s can never fit", units.Number(float64(p.Placed)), units.Number(float64(p.Wait)), units.Number(float64(p.NeverFits)))
	}
}
