package transformer

import (
	"cmp"
	"regexp"
	"strings"
)

// The share of a card that each server takes unless it is told otherwise.
var defaultShare = map[string]float64{vllm: 0.9, lmEval: 0.9, sglang: 0.88}

// stageInName finds ZeRO's stage in such names as ds_z3_config.json, zero2.yaml and deepspeed_stage_3.
var stageInName = regexp.MustCompile(`(?:zero|stage|z)[_-]?([0-3])`)

// readParallelism sets how the job is spread over its GPUs.
func (p *Plan) readParallelism(s Settings, gpus, nodes float64) {
	p.gpus, p.gpusPerNode = gpus, max(1, gpus/nodes)
	if processes := s.number("processes"); processes > 0 && nodes == 1 {
		p.gpus, p.gpusPerNode = min(gpus, processes), min(gpus, processes)
	}
	p.tensor = min(p.gpus, cmp.Or(s.number("tensor"), 1))
	p.pipeline = max(1, min(p.gpus/p.tensor, s.number("pipeline")))
	isSplit := s.has("device map", "auto", "balanced", "true")
	switch {
	case p.task == serving:
		p.share = min(1, cmp.Or(s.number("share"), defaultShare[p.framework]))
	case isSplit && p.tensor == 1:
		p.pipeline = p.gpusPerNode
	case p.task == training:
		p.readSharding(s)
	case p.gpus > 1 && p.tensor*p.pipeline == 1:
		p.assume("a whole model on each GPU", func(p *Plan) { p.pipeline = p.gpus }, unchanged)
	}
	// A model that is loaded to be trained is first built in RAM by each process. Others go to the GPU piece by piece.
	switch {
	case p.task != training || p.quantisedBytes > 0 || isSplit || (p.deepspeed && p.stage == 3) || p.framework == litgpt || p.framework == torchtune:
	case s.isOn("lean loading") || p.stage == 3:
		p.hostCopies = 1
	default:
		p.hostCopies = p.gpusPerNode
	}
}

func (p *Plan) readSharding(s Settings) {
	// Where a launcher's config was not read, its name may still say how it shards.
	names := cmp.Or(s[keyShardingFile], s["deepspeed"]) + " " + s["distributed"]
	match := stageInName.FindStringSubmatch(strings.ToLower(names))
	p.offloadOptimiser = s.isOn("offload") || s.isOn("offload all") || mentions(names, "offload") || s.has("fsdp", "offload")
	p.offloadLayers = s.isOn("offload all") || s.has("fsdp", "offload")
	switch {
	case s["zero"] != "":
		p.stage, p.deepspeed = min(3, int(s.number("zero"))), true
	case s.has("fsdp", "no_shard"):
	case s.has("fsdp", "grad_op"):
		p.stage = 2
	case s.isOn("fsdp") || mentions(names, "fsdp") || (p.framework == torchtune && strings.Contains(p.program, "distributed")):
		p.stage = 3
	case match != nil:
		p.stage, p.deepspeed = int(match[1][0]-'0'), true
	case p.framework == litgpt && s.number("processes") > 1:
		p.stage = 3
	case mentions(names, "deepspeed"):
		p.stage, p.deepspeed = 2, true
		p.assume("ZeRO stage 2, since DeepSpeed's config was not read", (*Plan).shardAll, func(p *Plan) { p.stage = 1 })
		return
	case p.gpus > 1 && p.tensor*p.pipeline == 1 && s["distributed"] == "":
		p.assume("a whole model on each GPU, as in DDP", (*Plan).shardAll, unchanged)
	}
	if s[keyShardingFile] != "" && p.stage > 0 {
		p.assume("no more offloading than the name of its launcher's config says", (*Plan).shardAll, unchanged)
	}
}

// shardAll spreads the job as thinly as any launcher could.
func (p *Plan) shardAll() {
	p.stage, p.offloadOptimiser = 3, true
}

// replicas returns how many copies of the model the job's GPUs make up.
func (p *Plan) replicas() float64 { return max(1, p.gpus/p.tensor/p.pipeline) }

// shards returns among how many GPUs something is divided that ZeRO shards from that stage on.
func (p *Plan) shards(fromStage int) float64 {
	if p.stage >= fromStage {
		return p.tensor * p.pipeline * p.replicas()
	}
	return p.tensor * p.pipeline
}
