package transformer

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"gpucast/internal/units"
)

// The bytes of one number.
const (
	full = 4.0
	half = 2.0
	// A 4-bit weight has its share of a scale beside it.
	fourBit  = 0.5625
	eightBit = 1.0
)

// A Plan is how a job uses its model, with each setting that the job leaves open filled in.
type Plan struct {
	framework, program, task string
	model                    string
	shape                    Shape

	// batch is per GPU, in sequences of up to length tokens.
	batch, length float64
	// weightBytes and computeBytes are those of one number. quantisedBytes is that of a layer's weight, or 0 if none is quantised.
	weightBytes, computeBytes, quantisedBytes float64
	// upcast is set if all that is not quantised is kept in 32 bits, as peft prepares such a model.
	upcast bool
	// loraRank is 0 if every weight is trained.
	loraRank      float64
	checkpointing bool
	// eager attention keeps a score for each pair of tokens. Flash attention and PyTorch's SDPA keep none.
	eager     bool
	logitCost float64
	optimiser optimiser
	// paired is set if each prompt comes with two answers, and a frozen copy of the model judges them.
	paired bool

	// gpus is the job's total. A model is split over tensor times pipeline of them, and the rest hold replicas.
	gpus, gpusPerNode, tensor, pipeline float64
	// stage is ZeRO's: 1 shards the optimiser's state, 2 also the gradients, and 3 also the weights, as FSDP does.
	stage                           int
	deepspeed                       bool
	offloadOptimiser, offloadLayers bool
	// hostCopies is how many copies of the weights one node holds in RAM while it loads them.
	hostCopies float64
	// mayLoadHalf is set if the weights were only assumed to be loaded in 32 bits.
	mayLoadHalf bool

	// share is the part of the card that a server takes, and cacheBytes the size of a number in its KV cache.
	share, cacheBytes float64
	// scale is a factor on the whole, for doubts that no setting expresses.
	scale       float64
	assumptions []assumption
}

// An assumption is a setting that was filled in, with the changes to a plan that would make the job small or large.
type assumption struct {
	text        string
	least, most func(*Plan)
}

func (p *Plan) assume(text string, least, most func(*Plan)) {
	p.assumptions = append(p.assumptions, assumption{text, least, most})
}

func unchanged(*Plan) {}

// NewPlan returns the plan of a job with so many GPUs and nodes in all. It returns nil if too little is known to work out its memory.
func NewPlan(s Settings, site Shapes, gpus, nodes int) *Plan {
	if s == nil || gpus == 0 {
		return nil
	}
	p := &Plan{framework: s[keyFramework], program: s[keyProgram], task: s[keyTask], model: path.Base(s[keyModel]), scale: 1}
	if p.isOwnRecipe(s) {
		p.model = s[keyModel]
	}
	// A config may change anything. Only a command that shows its sizes itself is worth a figure without it.
	if s[keyUnread] != "" && !p.isOwnRecipe(s) && (s["batch"] == "" || s["length"] == "") {
		return nil
	}
	if !p.readShape(s, site) {
		return nil
	}
	p.readSizes(s)
	p.readNumbers(s)
	if p.task == training {
		p.readTraining(s)
	}
	p.readParallelism(s, float64(gpus), float64(max(1, nodes)))
	if unread := s[keyUnread]; unread != "" && !p.isOwnRecipe(s) {
		p.assume("nothing that matters in "+unread+", which was not read", (*Plan).makeLean, func(p *Plan) { p.scale *= 1.5 })
	}
	return p
}

// isOwnRecipe reports whether the config is one that comes with torchtune, whose name says what is in it.
func (p *Plan) isOwnRecipe(s Settings) bool {
	return p.framework == torchtune && s[keyUnread] == path.Base(s[keyModel])
}

// makeLean sets all that a config could do to save memory.
func (p *Plan) makeLean() {
	p.quantisedBytes, p.weightBytes, p.computeBytes = fourBit, half, half
	p.loraRank, p.checkpointing = 8, true
	p.logitCost = min(p.logitCost, fusedLogits)
}

func (p *Plan) readShape(s Settings, site Shapes) bool {
	if config := s.modelConfig(); len(config) > 0 {
		var err error
		p.shape, err = ShapeOf(config)
		return err == nil
	}
	shape, guessed, found := site.find(s[keyModel])
	p.shape = shape
	if guessed {
		p.assume("a usual shape for its "+spellParameters(shape.Parameters())+" parameters",
			func(p *Plan) { p.scale *= 0.8 }, func(p *Plan) { p.scale *= 1.3 })
	}
	return found
}

func spellParameters(n float64) string {
	if n < 1e9 {
		return fmt.Sprintf("%.0fM", n/1e6)
	}
	return units.Number(float64(int(n/1e8+0.5))/10) + "B"
}

// defaultBatch is each framework's own. That of transformers is its Trainer's, which a program may not use.
var defaultBatch = map[string]float64{transformers: 8, trl: 8, llamaFactory: 8, torchtune: 2}

func (p *Plan) readSizes(s Settings) {
	p.batch, p.length = s.number("batch"), s.number("length")
	isChat := p.task == generating && p.length == 0
	switch {
	case p.task == serving:
		// A server needs room for one sequence, and takes more at once if it can.
		p.batch = 1
	case p.batch == 0 && p.task == training:
		p.batch = cmp.Or(defaultBatch[p.framework], 1)
		p.assume("a batch of "+units.Number(p.batch), func(p *Plan) { p.batch = 1 }, func(p *Plan) { p.batch *= 2 })
	case p.batch == 0:
		p.batch = 1
		if p.framework == transformers {
			p.assume("a batch of 1", unchanged, func(p *Plan) { p.batch = 8 })
		}
	}
	switch {
	case p.length > 0 && p.task == generating:
		p.length += s.number("new tokens")
	case p.length > 0:
	case p.task == serving:
		p.length = p.shape.Context
		p.assume("the model's whole context of "+units.Number(p.length)+" tokens", func(p *Plan) { p.length = min(p.length, 2048) }, unchanged)
	case isChat:
		p.length = 256 + s.number("new tokens")
		p.assume("prompts of 256 tokens", unchanged, func(p *Plan) { p.length += 768 })
	default:
		p.length = min(1024, p.shape.Context)
		p.assume("sequences of "+units.Number(p.length)+" tokens",
			func(p *Plan) { p.length = min(p.length, 128) }, func(p *Plan) { p.length = min(2*p.length, p.shape.Context) })
	}
	p.eager = s.has("attention", "eager") || (p.framework == llamaFactory && s.has("attention", "disabled"))
	if p.task == generating && strings.Contains(p.program, "eval") && !p.shape.Encoder {
		p.assume("that it keeps only the last token's logits", unchanged, func(p *Plan) { p.task = scoring })
	}
}

// bytesOf reads the name of a type of number. It returns 0 for a word that names none, such as "auto".
func bytesOf(name string) float64 {
	name = strings.ToLower(name)
	switch {
	case strings.Contains(name, "16") || name == "half":
		return half
	case strings.Contains(name, "32") || name == "no" || name == "float":
		return full
	}
	return 0
}

// readNumbers sets how the weights are stored and how they are computed with.
func (p *Plan) readNumbers(s Settings) {
	p.quantisedBytes = quantisedBytes(s)
	p.loraRank = p.loraRankOf(s)
	p.computeBytes = bytesOf(s["precision"])
	if s.isOn("bf16") || s.isOn("fp16") || s.isOn("pure bf16") {
		p.computeBytes = half
	}
	p.weightBytes = bytesOf(s["weights type"])
	isHalfByDefault := p.framework != transformers && p.framework != trl
	trainsAll := p.task == training && p.loraRank == 0
	switch {
	case p.weightBytes > 0:
	case s.has("precision", "-true") || s.isOn("pure bf16"):
		p.weightBytes = p.computeBytes
	case s.has("precision", "-mixed"):
		p.weightBytes = full
	case s["weights type"] == "auto" || p.quantisedBytes > 0:
		p.weightBytes = half
	case trainsAll && p.framework == llamaFactory:
		p.weightBytes = full
	case isHalfByDefault:
		p.weightBytes = cmp.Or(p.computeBytes, half)
	case trainsAll:
		p.weightBytes = full
		p.mayLoadHalf = p.computeBytes != full
		if p.mayLoadHalf && s["deepspeed"]+s["zero"] == "" {
			p.assume("32-bit weights, as mixed precision keeps", func(p *Plan) { p.weightBytes, p.computeBytes = half, half }, unchanged)
		}
	case s["precision"] != "" && p.computeBytes > 0 && (p.task != training || p.computeBytes == half):
		p.weightBytes = p.computeBytes
	default:
		// Nearly every program loads a frozen model in 16 bits, whatever it trains the adapters in.
		p.weightBytes = half
		compute := cmp.Or(p.computeBytes, full)
		p.assume("16-bit weights", unchanged, func(p *Plan) { p.weightBytes, p.computeBytes = full, compute })
	}
	p.computeBytes = min(p.weightBytes, cmp.Or(p.computeBytes, p.weightBytes))
	p.cacheBytes = p.computeBytes
	if s.has("cache type", "fp8") {
		p.cacheBytes = 1
	}
}

func quantisedBytes(s Settings) float64 {
	// A quantised copy of a model says so in its name or its config.
	names := s["quantisation"] + " " + path.Base(s[keyModel]) + " " + s[keyProgram] + " " + s["method"] + " " + s[ModelConfig+"quant_method"]
	bits := cmp.Or(s.number("quantisation"), s.number(ModelConfig+"bits"))
	switch {
	case s.isOn("8 bit") || bits == 8 || mentions(names, "int8", "fp8", "8bit", "w8a"):
		return eightBit
	case s.isOn("4 bit") || bits == 4 || mentions(names, "nf4", "fp4", "int4", "4bit", "gptq", "awq", "qlora", "w4a", "bitsandbytes"):
		return fourBit
	}
	return 0
}

// usualRank stands in for LoRA's rank. It matters little, since adapters are small.
const usualRank = 16

func (p *Plan) loraRankOf(s Settings) float64 {
	names := p.program + " " + s["method"]
	// litgpt's plain finetune is LoRA, and quantised weights cannot be trained at all.
	isLoRA := s.isOn("lora") || mentions(names, "lora", "adapter") || p.program == "litgpt finetune" || p.quantisedBytes > 0
	// LLaMA-Factory's default method is LoRA too.
	isLoRA = isLoRA || (p.framework == llamaFactory && s["method"] == "")
	// TRL and the recipes take a rank and ignore it unless LoRA is switched on.
	hasRank := s.number("lora rank") > 0 && s["lora"] == "" && s["method"] == "" && p.framework == transformers
	if p.task != training || (!isLoRA && !hasRank) {
		return 0
	}
	return cmp.Or(s.number("lora rank"), usualRank)
}

func (p *Plan) readTraining(s Settings) {
	// These checkpoint unless they are told not to.
	isDefault := p.framework == llamaFactory || p.framework == trl
	p.checkpointing = (s.isOn("checkpointing") || (isDefault && s["checkpointing"] == "")) && !s.isOn("no checkpoint")
	switch {
	case s["checkpointing"] != "" || s["no checkpoint"] != "":
	case p.framework == trl:
		p.assume("gradient checkpointing, as TRL has by default", unchanged, func(p *Plan) { p.scale *= 1.3 })
	case p.isOwnRecipe(s):
		p.checkpointing = strings.Contains(p.program, "single_device")
		p.assume("the settings that torchtune's recipe comes with", (*Plan).makeLean, func(p *Plan) { p.checkpointing = false })
	case p.framework == transformers:
		p.assume("no gradient checkpointing", func(p *Plan) { p.checkpointing = true }, unchanged)
	}
	if p.loraRank == 0 && p.framework == transformers && s["lora"] == "" && s["method"] == "" {
		least := (*Plan).makeLean
		if s["precision"]+s["weights type"] != "" {
			least = func(p *Plan) { p.loraRank = usualRank }
		}
		p.assume("that every weight is trained", least, unchanged)
	}
	p.upcast = p.quantisedBytes > 0 && p.framework != litgpt && p.framework != torchtune && !s.has(keyModel, "gptq")
	p.paired = pairs.MatchString(strings.ToLower(p.program)) || pairs.MatchString(s["stage"])
	p.optimiser = optimiserOf(s)
	switch {
	case p.shape.Encoder && !strings.Contains(p.program, "mlm"):
	case s.isOn("fused loss"):
		p.logitCost = fusedLogits
	case p.framework == litgpt || p.framework == torchtune:
		p.logitCost = chunkedLogits
	default:
		p.logitCost = plainLogits
	}
}

// Method names the framework and the way in which it is used. Jobs of one method err from the arithmetic alike.
func (p *Plan) Method() string {
	switch {
	case p.task != training:
		return p.framework + " " + p.task
	case p.loraRank > 0:
		return p.framework + " LoRA"
	}
	return p.framework + " training"
}

// IsLike reports whether two jobs run one program in the same way, so that they differ at most in their sizes.
func (p *Plan) IsLike(other *Plan) bool {
	return p.program == other.program && p.Method() == other.Method() && p.stage == other.stage && p.gpus == other.gpus
}

// IsServer reports whether the job takes a fixed share of its card, whatever it needs.
func (p *Plan) IsServer() bool { return p.task == serving }

// Share returns the part of its card that a server takes.
func (p *Plan) Share() float64 { return p.share }
