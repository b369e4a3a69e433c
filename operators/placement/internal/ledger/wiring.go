package ledger

import (
	"slices"
	"strings"

	"gpucast/schemas"
)

// How close two GPUs are. Each further NVLink or shared bridge adds one.
const (
	acrossSockets = 0
	sameSocket    = 10
	nvlinked      = 40
	closest       = 60

	// maxWiredGPUs bounds the search for a close set, which takes cubic time.
	maxWiredGPUs = 32
)

// wiring has the closeness of each pair of a node's GPUs. It is empty where the inventory does not say.
type wiring struct {
	gpus      int
	closeness []byte
}

func newWiring(gpus []*schemas.Gpu) wiring {
	if len(gpus) > maxWiredGPUs || !slices.ContainsFunc(gpus, func(g *schemas.Gpu) bool { return g.Wiring != nil }) {
		return wiring{}
	}
	// A link that ends at none of the node's GPUs ends at a switch, which joins all that have one.
	switched := make([]int, len(gpus))
	for i, g := range gpus {
		for _, peer := range g.Wiring.GetNvlinkPeers() {
			if !slices.ContainsFunc(gpus, func(other *schemas.Gpu) bool { return isAt(other, peer) }) {
				switched[i]++
			}
		}
	}
	w := wiring{len(gpus), make([]byte, len(gpus)*len(gpus))}
	for i, a := range gpus {
		for j, b := range gpus[:i] {
			c := byte(closeness(a, b, min(switched[i], switched[j])))
			w.closeness[i*w.gpus+j], w.closeness[j*w.gpus+i] = c, c
		}
	}
	return w
}

func isAt(g *schemas.Gpu, address string) bool {
	return address != "" && strings.EqualFold(g.Wiring.GetPciAddress(), address)
}

func closeness(a, b *schemas.Gpu, links int) int {
	for _, peer := range a.Wiring.GetNvlinkPeers() {
		if isAt(b, peer) {
			links++
		}
	}
	if links > 0 {
		return min(closest, nvlinked+links)
	}
	above, other := a.Wiring.GetPciBridges(), b.Wiring.GetPciBridges()
	shared := 0
	for shared < min(len(above), len(other)) && above[shared] == other[shared] {
		shared++
	}
	if shared == 0 && a.Wiring.GetNumaNode() != b.Wiring.GetNumaNode() {
		return acrossSockets
	}
	return min(nvlinked-1, sameSocket+4*shared)
}

// gather moves the count closest of the candidates to their front. It returns how
// far apart they are, from 0 to 1, which is mostly a matter of their farthest pair.
// Each candidate in turn seeds a set, which grows by the GPU that is closest to all of it.
func (w wiring) gather(candidates []int32, count int) (distance float64) {
	if w.gpus == 0 {
		return 1 - float64(sameSocket)/closest
	}
	var trialSpace, bestSpace [maxWiredGPUs]int32
	trial := trialSpace[:len(candidates)]
	best := bestSpace[:len(candidates)]
	bestRank := -1.0
	for seed := range candidates {
		copy(trial, candidates)
		trial[0], trial[seed] = trial[seed], trial[0]
		worst, total := closest, 0
		for size := 1; size < count; size++ {
			pick := size
			pickWorst := -1
			pickSum := 0
			for i := size; i < len(trial); i++ {
				if least, sum := w.toAll(trial[i], trial[:size]); least > pickWorst || (least == pickWorst && sum > pickSum) {
					pick = i
					pickWorst = least
					pickSum = sum
				}
			}
			trial[size], trial[pick] = trial[pick], trial[size]
			worst, total = min(worst, pickWorst), total+pickSum
		}
		if rank := 0.9*float64(worst) + 0.1*float64(total)/float64(count*(count-1)/2); rank > bestRank {
			bestRank = rank
			copy(best, trial)
		}
	}
	copy(candidates, best)
	return 1 - bestRank/closest
}

func (w wiring) toAll(g int32, set []int32) (least, sum int) {
	least = closest
	for _, other := range set {
		c := int(w.closeness[int(g)*w.gpus+int(other)])
		least, sum = min(least, c), sum+c
	}
	return least, sum
}
