package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpucast/internal/results"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// addClusters adds the trials of the present cluster, and of each purchase.
func (p *Plan) addClusters(nodes []node) error {
	o := p.options
	compared := []string{Backfill, Gpucast}
	policies := o.Policies
	if len(o.Purchases) > 0 {
		policies = slices.DeleteFunc(Policies(), func(name string) bool { return !slices.Contains(slices.Concat(o.Policies, compared), name) })
	}
	p.addTrials(nodes, nil, policies, o.Busy)
	for i, specs := range slices.Concat([][]NodeSpec{o.AddNodes}, o.Purchases) {
		if len(specs) == 0 {
			continue
		}
		larger, purchase, err := p.buy(nodes, specs)
		if err != nil {
			return err
		}
		purchase.InFull = i == 0
		if purchase.InFull {
			p.addTrials(larger, purchase, policies, o.Busy)
		} else {
			p.addTrials(larger, purchase, compared, nil)
		}
	}
	if len(o.AddNodes)+len(o.Purchases) > 0 {
		p.assume("A job may use any card that is bought if its VRAM peak fits, and it would end within its time limit there. With no peak, it needs a card as large as it had.")
		p.assume("A card's speed changes only the part of a run in which the GPU is busy. Without a job's own figure, that is all of it.")
	}
	return nil
}

func (p *Plan) assume(format string, args ...any) {
	p.about.Assumptions = append(p.about.Assumptions, fmt.Sprintf(format, args...))
}

// buy returns the cluster with some nodes added.
func (p *Plan) buy(present []node, specs []NodeSpec) ([]node, *results.Purchase, error) {
	like, nodes := largest(present), present
	purchase := &results.Purchase{Price: new(0.0)}
	var names []string
	for _, spec := range specs {
		from := len(nodes)
		nodes = extend(nodes, []NodeSpec{spec}, like)
		bought := nodes[from:]
		gpus := len(bought) * len(bought[0].Gpus)
		name, speed := units.Count(len(bought), "node"), 0.0
		if gpus > 0 {
			var err error
			name, speed, err = p.describeCards(spec, bought[0], gpus, like)
			if err != nil {
				return nil, nil, err
			}
		}
		for i := range bought {
			bought[i].isBought, bought[i].speed = true, speed
		}
		names = append(names, name)
		if spec.price == 0 {
			purchase.Price = nil
		} else if purchase.Price != nil {
			*purchase.Price += spec.price * float64(max(gpus, len(bought)))
		}
	}
	purchase.Name = strings.Join(names, " and ")
	return nodes, purchase, nil
}

// describeCards names a spec's GPUs, and settles their speed.
func (p *Plan) describeCards(spec NodeSpec, n node, gpus int, like *schemas.Node) (name string, speed float64, err error) {
	card, usual := n.Gpus[0], &schemas.Gpu{}
	if len(like.Gpus) > 0 {
		usual = like.Gpus[0]
	}
	isOther := spec.model != "" && !strings.EqualFold(spec.model, usual.Model)
	if isOther && spec.vramBytes == nil && knownBytes(spec.model) == nil && usual.CapacityBytes != nil {
		return "", 0, fmt.Errorf("the memory of model %q is unknown, and decides which jobs fit it; add vram=SIZE", spec.model)
	}
	name = fmt.Sprintf("%d × %s", gpus, cmp.Or(card.Model, "GPU"))
	if card.CapacityBytes != nil {
		name += " of " + units.Bytes(*card.CapacityBytes)
	}
	speed, why := spec.speed, "as given"
	if speed == 0 {
		speed, why = 1, "which is a guess; speed= sets it"
		// The advice on smaller cards assumes the same.
		if share := float64(card.GetCapacityBytes()) / float64(usual.GetCapacityBytes()); share < 0.9 {
			speed, why = share, "which is a guess from their memory; speed= sets it"
		}
	}
	p.assume("%s run at %s times the speed of the present cards, %s.", name, units.Number(speed), why)
	return name, speed, nil
}
