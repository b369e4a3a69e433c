package transformer

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"

	"gpucast/internal/units"
)

// A change is one way to make a job smaller. step takes a plan one step further, and reports whether there was one to take.
type change struct {
	step  func(*Plan) bool
	spell func(before, after *Plan) string
}

// mostSteps bounds how often a change is repeated: a batch is halved, or the GPUs are doubled.
const mostSteps = 12

// changes are in order of how little they alter the job's result.
func changes(mostGPUs float64) []change {
	say := func(text string) func(_, _ *Plan) string { return func(_, _ *Plan) string { return text } }
	return []change{
		{func(p *Plan) bool {
			can := p.task == training && !p.checkpointing
			p.checkpointing = p.checkpointing || can
			return can
		}, say("gradient checkpointing")},
		{func(p *Plan) bool {
			can := p.batch > 1
			p.batch = math.Ceil(p.batch / 2)
			return can
		}, spellBatch},
		{func(p *Plan) bool {
			can := p.task == serving && p.length > 4096
			if can {
				p.length = math.Ceil(p.length / 2)
			}
			return can
		}, func(_, after *Plan) string { return "a context of " + units.Number(after.length) + " tokens" }},
		{func(p *Plan) bool { return p.spread(mostGPUs) }, spellSpread},
		{func(p *Plan) bool {
			can := p.task == training && p.loraRank == 0
			if can {
				p.loraRank, p.weightBytes, p.computeBytes = usualRank, half, half
			}
			return can
		}, say("LoRA on 16-bit weights")},
		{func(p *Plan) bool {
			can := p.quantisedBytes != fourBit && (p.task != training || p.loraRank > 0)
			if can {
				p.quantisedBytes, p.weightBytes, p.computeBytes = fourBit, half, half
				p.upcast = p.task == training
			}
			return can
		}, say("4-bit weights")},
	}
}

func spellBatch(before, after *Plan) string {
	if before.task != training {
		return fmt.Sprintf("a batch of %.0f", after.batch)
	}
	return fmt.Sprintf("a batch of %.0f with gradient accumulation × %.0f", after.batch, math.Ceil(before.batch/after.batch))
}

// spread divides the model among the job's GPUs, or if it is already, among twice as many.
func (p *Plan) spread(mostGPUs float64) bool {
	isDivided := p.gpus == 1 || p.stage == 3 || p.replicas() == 1
	if isDivided && 2*p.gpus > mostGPUs {
		return false
	}
	if isDivided {
		p.gpus *= 2
	}
	switch p.task {
	case training:
		p.stage = 3
	case serving:
		p.tensor = p.gpus / p.pipeline
	default:
		p.pipeline = p.gpus / p.tensor
	}
	return true
}

func spellSpread(_, after *Plan) string {
	how := map[string]string{training: "FSDP or ZeRO stage 3", serving: "tensor parallelism"}[after.task]
	if how == "" {
		how = "the layers split among them"
	}
	return units.Count(int(after.gpus), "GPU") + " with " + how
}

// mostRemedies is as many as a person will weigh.
const mostRemedies = 4

// Remedies returns the smallest changes that would bring the job's VRAM, times a factor, within so many bytes.
// Each is one change or a few, none of which could be left out, with the figure that it comes to.
func (p *Plan) Remedies(factor, room, mostGPUs float64) (remedies []string) {
	all := changes(mostGPUs)
	sets := make([]uint, 0, 1<<len(all))
	for set := uint(1); set < 1<<len(all); set++ {
		sets = append(sets, set)
	}
	slices.SortStableFunc(sets, func(a, b uint) int { return bits.OnesCount(a) - bits.OnesCount(b) })
	var enough []uint
	for _, set := range sets {
		if len(remedies) == mostRemedies || slices.ContainsFunc(enough, func(smaller uint) bool { return set&smaller == smaller }) {
			continue
		}
		var chosen []change
		for i, c := range all {
			if set&(1<<i) != 0 {
				chosen = append(chosen, c)
			}
		}
		if after := p.leastOf(chosen, room/factor); after != nil {
			enough = append(enough, set)
			remedies = append(remedies, p.spell(chosen, after))
		}
	}
	return remedies
}

// leastOf makes the changes, each as slightly as will bring the plan within the room. It returns nil if they cannot, or if one does not apply.
func (p *Plan) leastOf(chosen []change, room float64) *Plan {
	if len(chosen) == 0 {
		if p.Bytes() > room {
			return nil
		}
		return p
	}
	// Of the ways that fit, that with the fewest GPUs is best, and then that with the fewest steps.
	first, rest := chosen[0], chosen[1:]
	var best *Plan
	next := *p
	for steps := 0; steps < mostSteps && first.step(&next); steps++ {
		tried := next
		if after := tried.leastOf(rest, room); after != nil && (best == nil || after.gpus < best.gpus) {
			best = after
		}
	}
	return best
}

func (p *Plan) spell(chosen []change, after *Plan) string {
	var texts []string
	for _, c := range chosen {
		texts = append(texts, c.spell(p, after))
	}
	return fmt.Sprintf("%s (about %s)", strings.Join(texts, ", and "), units.Bytes(int64(after.Bytes())))
}
