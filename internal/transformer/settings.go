package transformer

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"gpucast/internal/knobs"
)

// Settings are what one command and its configs say of its memory, each under one key however it was spelled.
// They are stored with a workload, so a key keeps its meaning.
type Settings map[string]string

// The keys of [Settings]. Those of a model's config.json have [ModelConfig] before them.
const (
	keyFramework = "framework"
	keyProgram   = "program"
	keyTask      = "task"
	keyModel     = "model"
	// keyUnread names a config that was not read.
	keyUnread = "unread"
	// keyShardingFile is the flag and the name of a launcher config that was not read.
	keyShardingFile = "sharding file"
)

// ModelConfig starts the name of each setting that comes from the model's own config.json.
const ModelConfig = "model_config."

// aliases gives the names that the frameworks have for each setting, as [knobs.Name] spells them. The most telling comes first.
var aliases = map[string]string{
	keyModel: "model name or path, pretrained model name or path, base model, model name, model id, model path, pretrained, model, " +
		"backbone, arch, model component, checkpoint dir, model dir, llm, pretrain, base model path, hf model, checkpoint, ckpt",
	"batch": "per device train batch size, micro batch size, train micro batch size per gpu, micro batch, per gpu batch size, per device batch size, " +
		"batch size training, batch size, train batch size, batch, bs, bsz, b, per device eval batch size, eval batch size",
	"length": "max seq length, max seq len, max model len, context length, cutoff len, sequence len, model max length, max length, max len, " +
		"block size, seq length, seq len, sequence length, context len, context, ctx, window, max input length, max prompt length",
	"new tokens":    "max new tokens, max completion length, max gen len, max tokens",
	"weights type":  "torch dtype, model dtype, infer dtype",
	"precision":     "precision, dtype, mixed precision",
	"bf16":          "bf16, bf16 enabled",
	"fp16":          "fp16, fp16 enabled",
	"pure bf16":     "pure bf16",
	"4 bit":         "load in 4bit, use 4bit, use 4bit quantization, load 4bit, 4bit, qlora",
	"8 bit":         "load in 8bit, use 8bit, use 8bit quantization, load 8bit, 8bit",
	"quantisation":  "quantization bit, quantization, quantize, bits, quant",
	"lora":          "use peft, use lora, lora, lora enable, use peft lora, lora enabled",
	"method":        "finetuning type, adapter, peft method, peft type, peft, train type",
	"lora rank":     "lora r, lora rank, lora dim, r",
	"checkpointing": "gradient checkpointing, grad ckpt, grad checkpoint, grad checkpointing, gradient checkpoint, activation checkpointing, enable activation checkpointing, fsdp activation checkpointing, use gradient checkpointing",
	"no checkpoint": "disable gradient checkpointing, no gradient checkpointing",
	"attention":     "attn implementation, attention implementation, attn impl, flash attn",
	"fused loss":    "use liger kernel, use liger, enable liger kernel, liger fused linear cross entropy, cut cross entropy, use unsloth",
	"optimiser":     "optim, optimizer, optimizer type, optimizer name, optimizer component, optimizer target, opt",
	"step in pass":  "optimizer in bwd",
	"fsdp":          "fsdp sharding strategy, sharding strategy, fsdp, use fsdp, enable fsdp, fsdp version",
	"distributed":   "distributed type, strategy",
	"zero":          "zero stage, zero optimization stage",
	"offload":       "offload optimizer device, offload optimizer, adam offload",
	"offload all":   "offload param device, fsdp offload params, fsdp cpu offload, offload params",
	"lean loading":  "fsdp cpu ram efficient loading, low cpu mem usage",
	"device map":    "device map, parallelize",
	"processes":     "num processes, nproc per node, num gpus, devices",
	"tensor":        "tensor parallel size, tensor model parallel size, tensor parallel dim, tp size, tp",
	"pipeline":      "pipeline parallel size, pipeline model parallel size, pp size, pp",
	"share":         "gpu memory utilization, mem fraction static",
	"cache type":    "kv cache dtype",
	"stage":         "stage, rl",
	"trains":        "do train",
	"deepspeed":     "deepspeed, deepspeed config, deepspeed config file",
	"device":        "device",
	"remote":        "base url, api base, api url, api key, endpoint, server url, url",
}

// An alias is one name of a setting. Of several, that with the lowest rank wins.
type alias struct {
	key  string
	rank int
}

var aliasOf = func() map[string]alias {
	all := map[string]alias{}
	for key, names := range aliases {
		for rank, name := range strings.Split(names, ", ") {
			all[name] = alias{key, rank}
		}
	}
	return all
}()

// A Config is what was read of the files that a script names.
type Config struct {
	// Files are their names, without folders, and Settings their contents, by dotted name.
	Files    []string
	Settings map[string]string
}

// mostValue bounds a setting's value. The end of a long path is the telling part.
const mostValue = 200

// launchers are programs that only start another. fileHandlers may name a model, but never load it on a GPU.
var (
	launchers    = words("srun torchrun deepspeed accelerate mpirun python python3 uv poetry pixi conda mamba apptainer singularity docker podman time env exec nohup timeout stdbuf")
	fileHandlers = words("echo printf cp mv rm ls cat mkdir rsync scp tar git pip wget curl huggingface-cli hf sbatch test [ cd ln du")
)

// Read returns the settings of each of a script's commands that seems to train, run or serve a model.
func Read(script string, config Config) (all []Settings) {
	for _, commands := range knobs.Commands(script) {
		for _, command := range commands {
			s := readCommand(command, config)
			if s != nil && !slices.ContainsFunc(all, func(other Settings) bool { return maps.Equal(s, other) }) {
				all = append(all, s)
			}
		}
	}
	return all
}

func readCommand(command knobs.Command, config Config) Settings {
	if fileHandlers[path.Base(command.Words[0])] {
		return nil
	}
	flags, others := command.Flags()
	entry := entryOf(flags, others)
	if entry.framework == "" {
		return nil
	}
	s := Settings{keyFramework: entry.framework, keyProgram: entry.program}
	// A config is laid down first, since the command line overrides it.
	if namesConfig(flags, others, config) {
		s.take(settingsOf(config))
	}
	for name, value := range config.Settings {
		if strings.HasPrefix(name, ModelConfig) {
			s[name] = value
		}
	}
	s.take(withoutGroups(flags, command.Words, config))
	s.noteUnread(flags, others, config.Files)
	if entry.model != "" {
		s[keyModel] = entry.model
	}
	s[keyTask] = entry.taskWith(s)
	if s[keyModel] == "" || s[keyTask] == "" || s["device"] == "cpu" || (s["remote"] != "" && s[keyTask] != serving) {
		return nil
	}
	return s
}

// namesConfig reports whether the config may be this command's. Hydra's is named inside the program, so any Python program's may be.
func namesConfig(flags []knobs.Knob, others []string, config Config) bool {
	isConfigOrProgram := func(word string) bool { return knobs.WasRead(word, config.Files) || strings.HasSuffix(word, ".py") }
	return slices.ContainsFunc(others, isConfigOrProgram) ||
		slices.ContainsFunc(flags, func(flag knobs.Knob) bool { return isConfigOrProgram(flag.Value) || flag.Name == "m" })
}

// withoutGroups leaves out Hydra's choices of a config, such as model=large, since the config already has what they choose.
func withoutGroups(flags []knobs.Knob, words []string, config Config) []knobs.Knob {
	return slices.DeleteFunc(slices.Clone(flags), func(flag knobs.Knob) bool {
		inGroup := func(dotted string) bool { return strings.HasPrefix(dotted, flag.Name+".") }
		isOverride := func(word string) bool { return strings.TrimLeft(word, "+") == flag.Name+"="+flag.Value }
		return slices.ContainsFunc(words, isOverride) && slices.ContainsFunc(slices.Collect(maps.Keys(config.Settings)), inGroup)
	})
}

// elsewhere matches the sections of a config whose settings are not the model's own, though they may have the same names.
var elsewhere = regexp.MustCompile(`(?i)^` + ModelConfig + `|(^|\.)(eval|evaluation|val|validation|test|wandb|logger|teacher|reward)\.`)

func settingsOf(config Config) (all []knobs.Knob) {
	for _, dotted := range slices.Sorted(maps.Keys(config.Settings)) {
		if !elsewhere.MatchString(dotted) {
			all = append(all, knobs.Knob{Name: knobs.Name(dotted), Value: config.Settings[dotted]})
		}
	}
	return all
}

// take adds settings from one source, over those that are there.
func (s Settings) take(given []knobs.Knob) {
	ranks := map[string]int{}
	for _, k := range slices.Concat(given, listedIn(given)) {
		a, known := aliasOf[k.Name]
		if !known || k.Value == "" || k.Value == "null" || (k.Value == "auto" && (a.key == "batch" || a.key == "length")) {
			continue
		}
		rank := a.rank
		if a.key == keyModel && !namesModel(k.Value) {
			// Another flag may name it better, as beside lm_eval's `--model hf`.
			rank += len(aliasOf)
		}
		if best, seen := ranks[a.key]; !seen || rank <= best {
			ranks[a.key] = rank
			s[a.key] = strings.ToValidUTF8(k.Value[max(0, len(k.Value)-mostValue):], "")
		}
	}
}

func namesModel(value string) bool {
	_, _, found := Shapes(nil).find(value)
	return found || strings.Contains(value, "/")
}

// listedIn returns the settings inside lm_eval's --model_args.
func listedIn(flags []knobs.Knob) (listed []knobs.Knob) {
	for _, flag := range flags {
		if flag.Name != "model args" {
			continue
		}
		for setting := range strings.SplitSeq(flag.Value, ",") {
			name, value, _ := strings.Cut(setting, "=")
			listed = append(listed, knobs.Knob{Name: knobs.Name(name), Value: value})
		}
	}
	return listed
}

// noteUnread notes the configs that the command names and that were not read. A launcher's holds only how the work is spread.
func (s Settings) noteUnread(flags []knobs.Knob, others, filesRead []string) {
	for _, other := range others {
		flags = append(flags, knobs.Knob{Value: other})
	}
	for _, flag := range flags {
		switch {
		case knobs.WasRead(flag.Value, filesRead):
		case slices.Contains([]string{"deepspeed", "deepspeed config", "deepspeed config file", "config file"}, flag.Name):
			s[keyShardingFile] = flag.Name + " " + path.Base(flag.Value)
		case knobs.IsConfig(flag.Name, flag.Value):
			s[keyUnread] = path.Base(flag.Value)
		}
	}
}

// Model returns the name or the folder of the model.
func (s Settings) Model() string { return s[keyModel] }

// isOn reports whether a setting is given, and not as a word for no.
func (s Settings) isOn(key string) bool {
	return !slices.Contains([]string{"", "0", "false", "no", "none", "off"}, strings.ToLower(s[key]))
}

// number returns a setting's value if it is a positive number within reason, and otherwise 0.
func (s Settings) number(key string) float64 {
	n, ok := knobs.Number(s[key])
	if !ok || n <= 0 || n > mostSize {
		return 0
	}
	return n
}

// has reports whether a setting's value holds one of some words.
func (s Settings) has(key string, parts ...string) bool { return mentions(s[key], parts...) }

// mentions reports whether a text, in any case, holds one of some words in lower case.
func mentions(text string, parts ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// modelConfig returns the keys of the model's config.json.
func (s Settings) modelConfig() map[string]string {
	config := map[string]string{}
	for name, value := range s {
		if key, isOwn := strings.CutPrefix(name, ModelConfig); isOwn {
			config[key] = value
		}
	}
	return config
}
