package transformer

import (
	"fmt"
	"math"
	"strings"

	"gpucast/internal/units"
)

// An Estimate is the VRAM that a job needs on each GPU.
type Estimate struct {
	// Parts add up to Bytes.
	Parts []Part
	Bytes float64
	// Least is what it would be if every assumption were too large, and Most allows for some being too small.
	Least, Most float64
	// Assumed names the settings that the job leaves open, as they were taken.
	Assumed []string
}

// Estimate works out the plan's VRAM.
func (p *Plan) Estimate() Estimate {
	e := Estimate{Parts: p.parts()}
	e.Bytes = total(e.Parts)
	least, squares := *p, 0.0
	for _, a := range p.assumptions {
		a.least(&least)
		most := *p
		a.most(&most)
		rise := math.Log(max(1, most.Bytes()/e.Bytes))
		squares += rise * rise
		e.Assumed = append(e.Assumed, a.text)
	}
	e.Least = min(e.Bytes, least.Bytes())
	// Independent errors add in squares.
	e.Most = e.Bytes * math.Exp(math.Sqrt(squares))
	return e
}

// Bytes returns the sum of the parts of the plan's VRAM.
func (p *Plan) Bytes() float64 { return total(p.parts()) }

// Sum spells the parts: "weights 14.2 GiB, activations 9.1 GiB".
func (e Estimate) Sum() string {
	var parts []string
	for _, part := range e.Parts {
		parts = append(parts, part.Name+" "+units.Bytes(int64(part.Bytes)))
	}
	return strings.Join(parts, ", ")
}

// String says what the job was taken to do.
func (p *Plan) String() string {
	model := fmt.Sprintf("%s (%s parameters, %s)", p.model, spellParameters(p.shape.Parameters()), p.spellWeights())
	sizes := fmt.Sprintf("batches of %s × %s tokens", units.Number(p.batch), units.Number(p.length))
	var text string
	switch {
	case p.task == serving:
		text = fmt.Sprintf("%s serves %s, up to %s tokens", p.framework, model, units.Number(p.length))
	case p.task != training:
		text = fmt.Sprintf("it runs %s on %s", model, sizes)
	case p.loraRank > 0:
		text = fmt.Sprintf("it trains LoRA adapters for %s on %s", model, sizes)
	default:
		text = fmt.Sprintf("it trains all of %s on %s", model, sizes)
	}
	if p.checkpointing {
		text += ", with checkpointing"
	}
	switch gpus := units.Count(int(p.gpus), "GPU"); {
	case p.deepspeed:
		text += fmt.Sprintf(", with ZeRO stage %d on %s", p.stage, gpus)
	case p.stage > 0:
		text += ", with FSDP on " + gpus
	case p.tensor*p.pipeline > 1:
		text += ", split over " + units.Count(int(p.tensor*p.pipeline), "GPU")
	}
	return text
}

func (p *Plan) spellWeights() string {
	if p.quantisedBytes > 0 {
		return fmt.Sprintf("%.0f-bit", math.Floor(8*p.quantisedBytes))
	}
	return fmt.Sprintf("%.0f-bit", 8*p.storedWeightBytes())
}

// ShareFlag returns the server's flag that sets its share of the card.
func (p *Plan) ShareFlag() string {
	if p.framework == sglang {
		return "--mem-fraction-static"
	}
	return "--gpu-memory-utilization"
}
