package transformer

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"gpucast/internal/knobs"
)

// The tasks.
const (
	training   = "training"
	generating = "generating"
	// scoring keeps the logits of every token, as a measure of perplexity must.
	scoring = "scoring"
	serving = "serving"
)

// The frameworks. Any other Python program is taken to use transformers, with its defaults.
const (
	transformers = "transformers"
	trl          = "TRL"
	litgpt       = "litgpt"
	torchtune    = "torchtune"
	axolotl      = "axolotl"
	llamaFactory = "LLaMA-Factory"
	vllm         = "vLLM"
	sglang       = "SGLang"
	lmEval       = "lm-eval"
)

// frameworks gives each one's program, or the start of its module's name.
var frameworks = map[string]string{
	"trl": trl, "litgpt": litgpt, "tune": torchtune, "axolotl": axolotl, "llamafactory-cli": llamaFactory, "lmf": llamaFactory,
	"llamafactory": llamaFactory, "vllm": vllm, "sglang": sglang, "lm_eval": lmEval, "lm-eval": lmEval,
}

// An entry is the program that a command runs, once its launchers are taken off.
type entry struct {
	framework string
	// program is a file's name, or a framework's with its subcommand: "sft.py", "litgpt finetune_lora".
	program string
	// model is set where the model is given without a flag.
	model string
}

func entryOf(flags []knobs.Knob, others []string) entry {
	for _, flag := range flags {
		if (flag.Name == "m" || flag.Name == "module") && !strings.HasPrefix(flag.Value, "torch.distributed") && !strings.HasPrefix(flag.Value, "accelerate") {
			top, _, _ := strings.Cut(flag.Value, ".")
			return entry{framework: cmp.Or(frameworks[top], transformers), program: flag.Value}
		}
	}
	for i, word := range others {
		name := path.Base(word)
		if strings.HasSuffix(name, ".py") {
			return entry{framework: transformers, program: name}
		}
		if framework := frameworks[name]; framework != "" {
			return commandOf(framework, others[i+1:], flags)
		}
	}
	// A launcher's flag may have taken the program for its value, as in `srun --exclusive vllm serve`.
	for _, flag := range flags {
		if framework := frameworks[flag.Value]; framework != "" && len(others) > 1 && launchers[path.Base(others[0])] {
			return commandOf(framework, others[1:], flags)
		}
	}
	return entry{}
}

// commandOf reads the words after a framework's own program.
func commandOf(framework string, rest []string, flags []knobs.Knob) entry {
	e := entry{framework: framework, program: framework}
	if framework == torchtune && len(rest) > 0 && rest[0] == "run" {
		rest = rest[1:]
	}
	if len(rest) == 0 {
		return e
	}
	e.program += " " + rest[0]
	if len(rest) > 1 && (framework == litgpt || framework == vllm) {
		e.model = rest[1]
	}
	// torchtune's own configs are named for their models, as llama3_1/8B_lora is.
	at := slices.IndexFunc(flags, func(flag knobs.Knob) bool { return flag.Name == "config" })
	if framework == torchtune && at >= 0 && path.Ext(flags[at].Value) == "" {
		e.model = flags[at].Value
		e.program += " " + path.Base(e.model)
	}
	return e
}

// What a program's name says of its task.
var (
	// Reinforcement learning holds several models and a generator at once, and distillation two models. Neither is worked out here.
	unmodelled = regexp.MustCompile(`download|tokeni[sz]|convert|merge|export|quanti[sz]|prepar|preproc|upload|push|client|api_call|request|bench|plot|count|` +
		`grpo|ppo|rloo|distill|(^|[^a-z])(cp|ls|kd|rl|api|webui)($|[^a-z])`)
	trains    = regexp.MustCompile(`train|fine_?-?tun|sft|dpo|kto|orpo|lora|run_(clm|mlm|glue|ner|qa)|reward`)
	scores    = regexp.MustCompile(`perplexity|ppl|lm.eval`)
	generates = regexp.MustCompile(`generat|infer|eval|predict|chat|sampl|embed`)
	// pairs matches the methods that see a chosen and a rejected answer for each prompt.
	pairs = regexp.MustCompile(`dpo|kto|orpo|reward|^rm$`)
)

// taskWith returns the entry's task, or "" if that is not plain.
func (e entry) taskWith(s Settings) string {
	name := strings.ToLower(e.program)
	switch {
	case e.framework == vllm || e.framework == sglang:
		if strings.Contains(name, "serve") && !strings.Contains(name, "bench") {
			return serving
		}
		return ""
	case e.framework == lmEval && s["share"] != "":
		return serving
	case unmodelled.MatchString(name) || unmodelled.MatchString(s["stage"]) || s["share"] != "":
		return ""
	case scores.MatchString(name):
		return scoring
	case generates.MatchString(name) && !s.isOn("trains"):
		return generating
	case trains.MatchString(name) || s.isOn("trains"):
		return training
	case s["batch"] != "" && s["length"] != "" && (s["optimiser"] != "" || s["checkpointing"] != "" || s["lora rank"] != ""):
		return training
	case s["new tokens"] != "" && (s["precision"] != "" || s["weights type"] != "" || s["batch"] != ""):
		// An API's client has a limit on tokens too, but no precision or batch.
		return generating
	}
	return ""
}
