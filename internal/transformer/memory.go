package transformer

import (
	"slices"

	"gpucast/internal/units"
)

// The figures here are what nvidia-smi shows. PyTorch keeps the blocks that it has freed, and one phase of a step seldom
// fits those of another, so the peak is near the sum of the phases' needs and not their highest.

const (
	// contextBytes is CUDA's context, with cuBLAS's workspace. communicatorBytes is NCCL's, in a job of several GPUs.
	contextBytes      = 0.7 * float64(units.GiB)
	communicatorBytes = 0.5 * float64(units.GiB)
	// serverBytes is what a server needs beside its weights and its cache: CUDA graphs, and the activations of a chunk of prompts.
	serverBytes = 1.5 * float64(units.GiB)
)

// What one logit costs in training, in bytes.
const (
	// plainLogits is the logit, its 32-bit copy, its log-softmax and that one's gradient.
	plainLogits = 14
	// chunkedLogits has no 32-bit copy of the whole, since the loss is taken a few tokens at a time.
	chunkedLogits = 6
	// fusedLogits is for a kernel that never holds them all, such as Liger's.
	fusedLogits = 0.5
)

// An optimiser has so many numbers of state for each weight that it trains, and so many more during its step.
type optimiser struct {
	states, scratch float64
	// stateBytes is 0 where the state has the weights' own type.
	stateBytes float64
	// inPass is set if it steps during the backward pass, so that no gradient is kept.
	inPass bool
}

func optimiserOf(s Settings) optimiser {
	o := optimiser{states: 2, scratch: 1, inPass: s.isOn("step in pass")}
	switch {
	case s.has("optimiser", "8bit"):
		o.stateBytes, o.scratch = 1, 0
	case s.has("optimiser", "adafactor"):
		o.states, o.scratch = 0, 0
	case s.has("optimiser", "sgd", "lion", "muon"):
		o.states, o.scratch = 1, 0
	case s.has("optimiser", "paged", "bnb"):
		o.stateBytes, o.scratch = full, 0
	case s.has("optimiser", "fused") || s[keyFramework] == torchtune:
		o.scratch = 0
	}
	return o
}

// A Part is one use of memory.
type Part struct {
	Name  string
	Bytes float64
}

// parts returns what one GPU holds at the job's peak. A server's are the least that it works with.
func (p *Plan) parts() []Part {
	parts := []Part{{"weights", p.weights()}}
	switch p.task {
	case training:
		parts = append(parts, Part{"gradients", p.gradients()}, Part{"optimiser", p.optimiserState()},
			Part{"activations", p.savedActivations()}, Part{"logits", p.tokens() * p.shape.Vocabulary * p.logitCost / p.tensor})
	case serving:
		parts = append(parts, Part{"KV cache", p.kvCache()}, Part{"activations", serverBytes})
	default:
		parts = append(parts, Part{"KV cache", p.kvCache()}, Part{"activations", p.passingActivations()}, Part{"logits", p.keptLogits()})
	}
	runtime := contextBytes
	if p.gpus > 1 {
		runtime += communicatorBytes
	}
	parts = append(parts, Part{"CUDA", runtime})
	for i := range parts {
		parts[i].Bytes *= p.scale
	}
	return slices.DeleteFunc(parts, func(part Part) bool { return part.Bytes == 0 })
}

func total(parts []Part) (bytes float64) {
	for _, part := range parts {
		bytes += part.Bytes
	}
	return bytes
}

func (p *Plan) tokens() float64 {
	if p.paired {
		return 2 * p.batch * p.length
	}
	return p.batch * p.length
}

// storedBytes returns the size of the whole model.
func (p *Plan) storedBytes() float64 {
	s := p.shape
	if p.quantisedBytes == 0 {
		return s.Parameters() * p.storedWeightBytes()
	}
	// Embeddings and the output layer are not quantised.
	embeddingBytes := p.weightBytes
	if p.isUpcast() {
		embeddingBytes = full
	}
	return s.Layers*s.layerParameters()*p.quantisedBytes + s.embeddingParameters()*embeddingBytes
}

// isUpcast leaves out a sharded job, since FSDP needs all weights in one type.
func (p *Plan) isUpcast() bool { return p.upcast && p.stage < 3 }

// storedWeightBytes allows for DeepSpeed, which keeps the model in the type that it computes in, and 32-bit weights with the optimiser.
func (p *Plan) storedWeightBytes() float64 {
	if p.deepspeed {
		return p.computeBytes
	}
	return p.weightBytes
}

func (p *Plan) weights() float64 {
	s := p.shape
	held := p.storedBytes() / p.shards(3)
	if p.paired && p.loraRank == 0 {
		held += s.Parameters() * p.computeBytes / p.shards(3)
	}
	if p.offloadLayers && p.stage == 3 {
		held = 0
	}
	// One layer at a time is worked with in full.
	layer := s.layerParameters() * p.computeBytes / p.tensor
	switch {
	case p.stage == 3 && (p.replicas() > 1 || p.offloadLayers):
		// The next is fetched meanwhile, and the embeddings stay.
		return held + 2*layer + s.embeddingParameters()*p.computeBytes
	case p.quantisedBytes > 0 && p.task == training:
		return held + layer/max(1, s.Experts)
	}
	return held
}

// trained returns how many weights are trained, and the bytes of each. LoRA is taken to adapt every matrix, in 32 bits.
func (p *Plan) trained() (count, bytes float64) {
	s := p.shape
	if p.loraRank == 0 {
		return s.Parameters(), p.storedWeightBytes()
	}
	attention := 4*s.Hidden + 2*s.queryWidth() + 2*s.kvWidth()
	feedForward := s.matrices() * (s.Hidden + s.Inner)
	return s.Layers * p.loraRank * (attention + feedForward), full
}

func (p *Plan) gradients() float64 {
	count, bytes := p.trained()
	switch {
	case p.optimiser.inPass || (p.offloadOptimiser && p.stage >= 2):
		return 0
	case p.replicas() > 1 && p.stage == 0:
		// DDP copies them into buckets to send.
		bytes *= 2
	}
	return count * bytes / p.shards(2)
}

// optimiserBytes returns the optimiser's memory over all GPUs of one replica.
func (p *Plan) optimiserBytes() float64 {
	count, bytes := p.trained()
	o := p.optimiser
	if p.deepspeed {
		// It keeps the weights, their gradients and its state in 32 bits, and its step is fused.
		return count * full * (2 + o.states)
	}
	if o.stateBytes > 0 {
		bytes = o.stateBytes
	}
	return count * bytes * (o.states + o.scratch)
}

func (p *Plan) optimiserState() float64 {
	if p.offloadOptimiser && p.stage > 0 {
		return 0
	}
	return p.optimiserBytes() / p.shards(1)
}

// layerActivations returns what one layer keeps of one token for the backward pass.
func (p *Plan) layerActivations() float64 {
	s, bytes := p.shape, p.computeBytes
	// Each of two norms keeps its input in 32 bits, and its result.
	norms := 2 * s.Hidden * (full + bytes)
	attention := 2 * (s.queryWidth() + s.kvWidth()) * bytes
	// A gated block keeps both projections, the activation and their product. An ungated one's GELU is several steps in most models.
	feedForward := 4 * s.activeInner() * bytes
	if s.Encoder {
		feedForward /= 2
	}
	if p.eager {
		attention += s.Heads * p.length * (full + bytes)
	}
	return norms + (attention+feedForward)/p.tensor
}

func (p *Plan) savedActivations() float64 {
	// With pipeline parallelism a GPU has fewer layers, but as many more batches under way.
	s, perLayer := p.shape, p.layerActivations()
	streamBytes := p.weightBytes
	if p.isUpcast() {
		streamBytes = full
		perLayer *= 1.5
	}
	if !p.checkpointing {
		return p.tokens()*s.Layers*perLayer + p.castWeights()
	}
	// Each layer's input is kept, and one layer at a time is worked out again.
	return p.tokens() * (s.Layers*s.Hidden*streamBytes + perLayer)
}

// castWeights returns the size of autocast's 16-bit copies of the weights, which are kept for the backward pass too.
func (p *Plan) castWeights() float64 {
	if p.storedWeightBytes() == p.computeBytes || p.quantisedBytes > 0 || p.stage == 3 {
		return 0
	}
	return p.shape.Parameters() * p.computeBytes / p.shards(3)
}

func (p *Plan) kvCache() float64 {
	s := p.shape
	if s.Encoder {
		return 0
	}
	// Heads are divided among GPUs, but not split.
	return p.tokens() * s.Layers * 2 * s.kvWidth() * p.cacheBytes / min(p.tensor, s.KVHeads) / p.pipeline
}

// passingActivations returns what a forward pass over the prompts holds at once. That is one layer's work.
func (p *Plan) passingActivations() float64 {
	s := p.shape
	perToken := (3*s.activeInner()/p.tensor + 6*s.Hidden) * p.computeBytes
	if p.eager {
		perToken += s.Heads * p.length * (full + p.computeBytes) / p.tensor
	}
	return p.tokens() * perToken
}

func (p *Plan) keptLogits() float64 {
	if p.task != scoring || p.shape.Encoder {
		return 0
	}
	return p.tokens() * p.shape.Vocabulary * (p.computeBytes + full)
}

// hostRuntimeBytes is the least RAM of a Python process that has loaded PyTorch and CUDA.
const hostRuntimeBytes = float64(units.GiB)

// HostBytes returns the RAM that one node needs to load the model and to hold what is offloaded, or 0 if that is little.
func (p *Plan) HostBytes() float64 {
	held := 0.0
	nodeShare := p.gpusPerNode / p.gpus
	if p.offloadOptimiser && p.stage > 0 {
		held += p.optimiserBytes() * nodeShare
	}
	if p.offloadLayers && p.stage == 3 {
		held += p.storedBytes() * nodeShare
	}
	loadedBytes := p.weightBytes
	if p.mayLoadHalf {
		loadedBytes = half
	}
	need := max(held, p.hostCopies*p.shape.Parameters()*loadedBytes)
	if need == 0 {
		return 0
	}
	return need + p.gpusPerNode*hostRuntimeBytes
}
