package transformer

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

const gib = 1 << 30

func planOf(script string, gpus int) *Plan {
	all := Read(script, Config{})
	if len(all) == 0 {
		return nil
	}
	return NewPlan(all[len(all)-1], nil, gpus, 1)
}

func TestEachFamilyHasTheSizeInItsName(t *testing.T) {
	for _, s := range spellings {
		name := strings.Join(s.words, "-")
		if size, _ := sizeIn(s.words); !agrees(size, s.shape) {
			t.Errorf("%s has %.3g parameters", name, s.shape.Parameters())
		}
		if found, guessed, _ := Shapes(nil).find("org/" + name + "-Instruct"); guessed || found != s.shape {
			t.Errorf("%s is taken for %+v", name, found)
		}
	}
	// These counts are the published ones.
	for name, want := range map[string]float64{
		"meta-llama/Meta-Llama-3.1-8B": 8.03e9, "Qwen/Qwen2.5-Coder-1.5B-Instruct": 1.54e9, "mistralai/Mixtral-8x7B-v0.1": 46.7e9, "gpt2": 124e6,
		"Qwen/Qwen3-30B-A3B": 30.5e9, "google/gemma-2-9b-it": 9.24e9, "/scratch/llama3_1/8B/checkpoint-500": 8.03e9, "microsoft/phi-1_5": 1.42e9,
		"acme/Zorp-13B": 13e9, "ai/gpt2-13b": 13e9, "Llama-3_8B": 8.03e9,
	} {
		shape, _, _ := Shapes(nil).find(name)
		if math.Abs(shape.Parameters()/want-1) > 0.01 {
			t.Errorf("%s has %.4g parameters, not %.4g", name, shape.Parameters(), want)
		}
	}
}

func TestAJobThatOnlyMentionsAModelIsUnknown(t *testing.T) {
	for _, script := range []string{
		"huggingface-cli download meta-llama/Llama-3.1-70B",
		"hf download Qwen/Qwen2.5-72B --local-dir m; python train.py --model resnet50 --batch-size 64",
		"python download_model.py --model meta-llama/Llama-3.1-70B",
		"python tokenize_train_set.py --model_name meta-llama/Llama-3.1-8B --max_length 2048 --batch_size 1000",
		"python train_bpe.py --tokenizer meta-llama/Llama-3.1-8B",
		"python generate.py --model Qwen/Qwen2.5-72B --base-url http://gpu7:8000/v1",
		"python ask.py --model meta-llama/Llama-3.1-70B --max_tokens 200",
		"python eval.py --model gpt-4o-2024-08-06",
		"python merge_lora.py --base_model meta-llama/Llama-2-7b-hf",
		"python train_grpo.py --model Qwen/Qwen2.5-7B --per_device_train_batch_size 2",
		"python generate.py --model Qwen/Qwen2.5-7B --device cpu",
		"python train.py --model google/flan-t5-3b", "python generate.py --model Wan-AI/Wan2.1-T2V-14B",
		"litgpt download meta-llama/Llama-2-7b-hf", "tune download meta-llama/Llama-3.1-8B", "vllm bench serve --model Qwen/Qwen3-8B",
		"echo python train.py --model Qwen/Qwen3-8B", "# python train.py --model Qwen/Qwen3-8B",
		"python train.py --config unread.yaml --model Qwen/Qwen3-8B",
		"lm_eval --model local-completions --model_args pretrained=Qwen/Qwen3-8B,base_url=http://gpu7:8000",
	} {
		if plan := planOf(script, 1); plan != nil {
			t.Errorf("%s: %s", script, plan)
		}
	}
}

func TestLaunchersAndFlagsAreRead(t *testing.T) {
	for script, want := range map[string]string{
		"accelerate launch --use_fsdp sft.py --model_name_or_path Qwen/Qwen3-8B --torch_dtype bfloat16 --per_device_train_batch_size 2 --max_length 512": "it trains all of Qwen3-8B (8.2B parameters, 16-bit) on batches of 2 × 512 tokens, with FSDP on 4 GPUs",
		"CMD='train.py --model Qwen/Qwen3-8B --bf16 --deepspeed ds_z2.json --bs 1'\nsrun bash -c \"torchrun --nproc_per_node 2 $CMD\"":                   "16-bit) on batches of 1 × 1,024 tokens, with ZeRO stage 2 on 2 GPUs",
		"trl sft --model_name_or_path Qwen/Qwen3-8B --use_peft --load_in_4bit":                                                                           "LoRA adapters for Qwen3-8B (8.2B parameters, 4-bit)",
		"trl sft --model_name_or_path Qwen/Qwen3-8B --lora_r 8":                                                                                          "it trains all of",
		"llamafactory-cli train --model_name_or_path Qwen/Qwen3-8B --cutoff_len 512":                                                                     "trains LoRA adapters",
		"llamafactory-cli train --model_name_or_path Qwen/Qwen3-8B --finetuning_type lora --cutoff_len 2048 --quantization_bit 8":                        "8-bit) on batches of 8 × 2,048 tokens, with checkpointing",
		"tune run lora_finetune_single_device --config llama3_2/3B_qlora_single_device batch_size=1":                                                     "(3.2B parameters, 4-bit) on batches of 1 ×",
		"litgpt finetune microsoft/phi-2 --train.micro_batch_size 4":                                                                                     "LoRA adapters for phi-2 (2.8B parameters, 16-bit) on batches of 4",
		"python -m vllm.entrypoints.openai.api_server --model Qwen/Qwen3-32B-AWQ -tp 2 --max-model-len 8192":                                             "4-bit), up to 8,192 tokens, split over 2 GPUs",
		"srun --exclusive vllm serve Qwen/Qwen3-8B":                                                                                                      "vLLM serves Qwen3-8B",
		"python -m sglang.launch_server --model-path Qwen/Qwen3-8B --tp 4":                                                                               "SGLang serves",
		"B=(2 4 16)\npython infer.py --model gpt2 --batch-size ${B[$SLURM_ARRAY_TASK_ID]} --max-length 64":                                               "batches of 16 × 64",
		"A=(--model gpt2 --batch-size 3)\npython infer.py \"${A[@]}\"":                                                                                   "batches of 3 ×",
	} {
		if got := fmt.Sprint(planOf(script, 4)); !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", script, got, want)
		}
	}
}

func TestThePartsAreTheTextbooks(t *testing.T) {
	const n = 6.738e9
	const common = " --model_name_or_path meta-llama/Llama-2-7b-hf --per_device_train_batch_size 1 --max_length 4096 --gradient_checkpointing"
	for _, c := range []struct {
		script string
		gpus   int
		part   string
		want   float64
	}{
		{"python train.py --bf16 --optim adamw_torch_fused" + common, 1, "weights", 4 * n},
		{"python train.py --bf16 --optim adamw_torch_fused" + common, 1, "optimiser", 8 * n},
		{"python train.py --bf16 --optim adamw_8bit" + common, 1, "optimiser", 2 * n},
		{"deepspeed train.py --bf16 --zero_stage 1" + common, 8, "gradients", 2 * n},
		{"deepspeed train.py --bf16 --zero_stage 2" + common, 8, "gradients", 2 * n / 8},
		{"deepspeed train.py --bf16 --zero_stage 2" + common, 8, "optimiser", 16 * n / 8},
		{"vllm serve meta-llama/Llama-2-7b-hf", 1, "KV cache", 2 * gib},
		{"vllm serve meta-llama/Llama-2-7b-hf --kv-cache-dtype fp8 --pipeline-parallel-size 2", 2, "KV cache", gib / 2},
		{"vllm serve mistralai/Mixtral-8x7B-v0.1 -tp 2", 2, "weights", 46.7e9},
	} {
		got := 0.0
		for _, part := range planOf(c.script, c.gpus).Estimate().Parts {
			if part.Name == c.part {
				got = part.Bytes
			}
		}
		if math.Abs(got/c.want-1) > 0.01 {
			t.Errorf("%s: %s is %.4g, not %.4g", c.script, c.part, got, c.want)
		}
	}
	offloaded := planOf("deepspeed train.py --bf16 --deepspeed zero3_offload.json"+common, 2)
	if got := offloaded.HostBytes(); got < 16*n || got > 17*n {
		t.Errorf("an offloaded optimiser takes %.4g of RAM", got)
	}
}

func TestLargerJobsNeedMoreAndRemediesFit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	models := []string{"Qwen2.5-0.5B", "Qwen2.5-7B", "Qwen2.5-72B"}
	remedied := 0
	for range 200 {
		rest := pick("train.py", "generate.py") + pick("", " --bf16", " --load_in_4bit") + pick("", " --lora_r 8") + pick("", " --fsdp full_shard")
		model, batch, length, gpus := random.IntN(2), 1+random.IntN(16), 128<<random.IntN(6), 1<<random.IntN(3)
		plan := func(model, batch, length int) *Plan {
			return planOf(fmt.Sprintf("python %s --model Qwen/%s --batch-size %d --max-length %d", rest, models[model], batch, length), gpus)
		}
		base := plan(model, batch, length)
		e := base.Estimate()
		if e.Least > e.Bytes || e.Most < e.Bytes {
			t.Fatalf("%s: %+v", base, e)
		}
		for _, larger := range []*Plan{plan(model+1, batch, length), plan(model, batch+1, length), plan(model, batch, 2*length)} {
			if larger.Bytes() <= e.Bytes {
				t.Fatalf("%s needs no more than %s", larger, base)
			}
		}
		if e.Bytes < 30*gib {
			continue
		}
		for _, remedy := range base.Remedies(1.25, 30*gib, 8) {
			var figure float64
			if _, err := fmt.Sscanf(remedy[strings.LastIndexByte(remedy, '('):], "(about %f GiB)", &figure); err != nil || figure > 24 {
				t.Fatalf("%s: %s", base, remedy)
			}
			remedied++
		}
	}
	if remedied < 50 {
		t.Errorf("only %d remedies were given", remedied)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("for b in 1 2; do torchrun --nproc_per_node 2 sft.py --model Qwen/Qwen3-8B --bs $b --tp 3; done", 2)
	f.Add("deepspeed sft.py --model llama-2-7b --deepspeed z3_offload.json --load_in_4bit --max_length 1e9", 8)
	f.Add("vllm serve x/y-99999999999b --gpu-memory-utilization 0.001", 1)
	f.Fuzz(func(t *testing.T, script string, gpus int) {
		if plan := planOf(script, 1+gpus&63); plan != nil {
			if e := plan.Estimate(); !(e.Least > 0 && e.Most < 1e40) {
				t.Errorf("%+v", e)
			}
			plan.Remedies(1, 40*gib, 8)
		}
	})
}
