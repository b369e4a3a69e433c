package transformer

// A family is a model whose shape is known. Its fine-tunes and quantised copies have its name within theirs, and share the shape.
type family struct {
	// names are the ways in which it is spelled, separated by commas. Each is words, as [nameWords] gives them.
	names string
	Shape
}

// The kinds of model in the table.
const (
	gated = 1 << iota
	tied
	encoder
)

func dense(kind int, layers, hidden, heads, kvHeads, headSize, inner, vocabulary, context float64) Shape {
	return Shape{
		Layers: layers, Hidden: hidden, Heads: heads, KVHeads: kvHeads, HeadSize: headSize, Inner: inner, Vocabulary: vocabulary, Context: context,
		Gated: kind&gated != 0, Tied: kind&tied != 0, Encoder: kind&encoder != 0,
	}
}

func (s Shape) withExperts(all, active float64) Shape {
	s.Experts, s.ActiveExperts = all, active
	return s
}

// families holds the figures of each model's published config.json. In order: layers, hidden size, heads, key-value heads,
// head size, feed-forward width, vocabulary and context. A test holds each to the number of parameters in its name.
var families = []family{
	{"llama 7b, llama 2 7b, vicuna 7b, llava 1.5 7b", dense(gated, 32, 4096, 32, 32, 128, 11008, 32000, 4096)},
	{"llama 13b, llama 2 13b, vicuna 13b", dense(gated, 40, 5120, 40, 40, 128, 13824, 32000, 4096)},
	{"llama 2 70b", dense(gated, 80, 8192, 64, 8, 128, 28672, 32000, 4096)},
	{"codellama 7b", dense(gated, 32, 4096, 32, 32, 128, 11008, 32016, 16384)},
	{"codellama 13b", dense(gated, 40, 5120, 40, 40, 128, 13824, 32016, 16384)},
	{"codellama 34b", dense(gated, 48, 8192, 64, 8, 128, 22016, 32000, 16384)},
	{"llama 3 8b", dense(gated, 32, 4096, 32, 8, 128, 14336, 128256, 8192)},
	{"llama 3 70b", dense(gated, 80, 8192, 64, 8, 128, 28672, 128256, 8192)},
	{"llama 3.1 8b, llama 8b, tulu 3 8b", dense(gated, 32, 4096, 32, 8, 128, 14336, 128256, 131072)},
	{"llama 3.1 70b, llama 3.3 70b, llama 70b", dense(gated, 80, 8192, 64, 8, 128, 28672, 128256, 131072)},
	{"llama 3.1 405b", dense(gated, 126, 16384, 128, 8, 128, 53248, 128256, 131072)},
	{"llama 3.2 1b", dense(gated|tied, 16, 2048, 32, 8, 64, 8192, 128256, 131072)},
	{"llama 3.2 3b", dense(gated|tied, 28, 3072, 24, 8, 128, 8192, 128256, 131072)},
	{"tinyllama 1.1b, tiny llama 1.1b, tinyllama", dense(gated, 22, 2048, 32, 4, 64, 5632, 32000, 2048)},
	{"open llama 3b", dense(gated, 26, 3200, 32, 32, 100, 8640, 32000, 2048)},

	{"mistral 7b, zephyr 7b", dense(gated, 32, 4096, 32, 8, 128, 14336, 32000, 32768)},
	{"mistral nemo 12b, mistral nemo", dense(gated, 40, 5120, 32, 8, 128, 14336, 131072, 131072)},
	{"mistral small 24b, mistral 24b", dense(gated, 40, 5120, 32, 8, 128, 32768, 131072, 32768)},
	{"mixtral 8x7b", dense(gated, 32, 4096, 32, 8, 128, 14336, 32000, 32768).withExperts(8, 2)},
	{"mixtral 8x22b", dense(gated, 56, 6144, 48, 8, 128, 16384, 32768, 65536).withExperts(8, 2)},

	{"qwen 2.5 0.5b, qwen 2 0.5b", dense(gated|tied, 24, 896, 14, 2, 64, 4864, 151936, 32768)},
	{"qwen 2.5 1.5b, qwen 2 1.5b, qwen 1.5b", dense(gated|tied, 28, 1536, 12, 2, 128, 8960, 151936, 32768)},
	{"qwen 2.5 3b", dense(gated|tied, 36, 2048, 16, 2, 128, 11008, 151936, 32768)},
	{"qwen 2.5 7b, qwen 2 7b, distill qwen 7b", dense(gated, 28, 3584, 28, 4, 128, 18944, 152064, 32768)},
	{"qwen 2.5 14b, distill qwen 14b", dense(gated, 48, 5120, 40, 8, 128, 13824, 152064, 32768)},
	{"qwen 2.5 32b, distill qwen 32b, qwq 32b", dense(gated, 64, 5120, 40, 8, 128, 27648, 152064, 32768)},
	{"qwen 2.5 72b, qwen 2 72b", dense(gated, 80, 8192, 64, 8, 128, 29568, 152064, 32768)},
	{"qwen 3 0.6b", dense(gated|tied, 28, 1024, 16, 8, 128, 3072, 151936, 40960)},
	{"qwen 3 1.7b", dense(gated|tied, 28, 2048, 16, 8, 128, 6144, 151936, 40960)},
	{"qwen 3 4b", dense(gated|tied, 36, 2560, 32, 8, 128, 9728, 151936, 40960)},
	{"qwen 3 8b", dense(gated, 36, 4096, 32, 8, 128, 12288, 151936, 40960)},
	{"qwen 3 14b", dense(gated, 40, 5120, 40, 8, 128, 17408, 151936, 40960)},
	{"qwen 3 32b", dense(gated, 64, 5120, 64, 8, 128, 25600, 151936, 40960)},
	{"qwen 3 30b", dense(gated, 48, 2048, 32, 4, 128, 768, 151936, 40960).withExperts(128, 8)},
	{"qwen 3 235b", dense(gated, 94, 4096, 64, 4, 128, 1536, 151936, 40960).withExperts(128, 8)},

	{"gemma 2b", dense(gated|tied, 18, 2048, 8, 1, 256, 16384, 256000, 8192)},
	{"gemma 7b", dense(gated|tied, 28, 3072, 16, 16, 256, 24576, 256000, 8192)},
	{"gemma 2 2b", dense(gated|tied, 26, 2304, 8, 4, 256, 9216, 256000, 8192)},
	{"gemma 2 9b", dense(gated|tied, 42, 3584, 16, 8, 256, 14336, 256000, 8192)},
	{"gemma 2 27b", dense(gated|tied, 46, 4608, 32, 16, 128, 36864, 256000, 8192)},
	{"gemma 3 1b", dense(gated|tied, 26, 1152, 4, 1, 256, 6912, 262144, 32768)},
	{"gemma 3 4b", dense(gated|tied, 34, 2560, 8, 4, 256, 10240, 262208, 131072)},
	{"gemma 3 12b", dense(gated|tied, 48, 3840, 16, 8, 256, 15360, 262208, 131072)},
	{"gemma 3 27b", dense(gated|tied, 62, 5376, 32, 16, 128, 21504, 262208, 131072)},

	{"phi 1.5", dense(0, 24, 2048, 32, 32, 64, 8192, 51200, 2048)},
	{"phi 2", dense(0, 32, 2560, 32, 32, 80, 10240, 51200, 2048)},
	{"phi 3 mini, phi 3.5 mini", dense(gated, 32, 3072, 32, 32, 96, 8192, 32064, 4096)},
	{"phi 4 mini", dense(gated|tied, 32, 3072, 24, 8, 128, 8192, 200064, 131072)},
	{"phi 4", dense(gated, 40, 5120, 40, 10, 128, 17920, 100352, 16384)},

	{"smollm 135m, smollm 2 135m", dense(gated|tied, 30, 576, 9, 3, 64, 1536, 49152, 8192)},
	{"smollm 360m, smollm 2 360m", dense(gated|tied, 32, 960, 15, 5, 64, 2560, 49152, 8192)},
	{"smollm 1.7b, smollm 2 1.7b", dense(gated|tied, 24, 2048, 32, 32, 64, 8192, 49152, 8192)},
	{"smollm 3 3b", dense(gated|tied, 36, 2048, 16, 4, 128, 11008, 128256, 65536)},
	{"olmo 2 7b", dense(gated, 32, 4096, 32, 32, 128, 11008, 100352, 4096)},
	{"granite 8b", dense(gated|tied, 40, 4096, 32, 8, 128, 12800, 49155, 131072)},
	{"granite 2b", dense(gated|tied, 40, 2048, 32, 8, 64, 8192, 49155, 131072)},
	{"yi 34b", dense(gated, 60, 7168, 56, 8, 128, 20480, 64000, 4096)},
	{"deepseek coder 6.7b", dense(gated, 32, 4096, 32, 32, 128, 11008, 32256, 16384)},
	{"stablelm 3b", dense(gated, 32, 2560, 32, 32, 80, 6912, 50304, 4096)},
	{"stablelm alpha 3b", dense(0, 16, 4096, 32, 32, 128, 16384, 50688, 4096)},
	{"falcon 7b", dense(tied, 32, 4544, 71, 1, 64, 18176, 65024, 2048)},
	{"falcon 40b", dense(tied, 60, 8192, 128, 8, 64, 32768, 65024, 2048)},
	{"santacoder", dense(tied, 24, 2048, 16, 1, 128, 8192, 49280, 2048)},
	{"starcoder 2 3b", dense(tied, 30, 3072, 24, 2, 128, 12288, 49152, 16384)},
	{"starcoder 2 7b", dense(tied, 32, 4608, 36, 4, 128, 18432, 49152, 16384)},
	{"starcoder 2 15b", dense(0, 40, 6144, 48, 4, 128, 24576, 49152, 16384)},

	{"distilgpt 2", dense(tied, 6, 768, 12, 12, 64, 3072, 50257, 1024)},
	{"gpt 2", dense(tied, 12, 768, 12, 12, 64, 3072, 50257, 1024)},
	{"gpt 2 medium", dense(tied, 24, 1024, 16, 16, 64, 4096, 50257, 1024)},
	{"gpt 2 large", dense(tied, 36, 1280, 20, 20, 64, 5120, 50257, 1024)},
	{"gpt 2 xl", dense(tied, 48, 1600, 25, 25, 64, 6400, 50257, 1024)},
	{"gpt j 6b", dense(0, 28, 4096, 16, 16, 256, 16384, 50400, 2048)},
	{"gpt neox 20b", dense(0, 44, 6144, 64, 64, 96, 24576, 50432, 2048)},
	{"pythia 160m", dense(0, 12, 768, 12, 12, 64, 3072, 50304, 2048)},
	{"pythia 410m", dense(0, 24, 1024, 16, 16, 64, 4096, 50304, 2048)},
	{"pythia 1b", dense(0, 16, 2048, 8, 8, 256, 8192, 50304, 2048)},
	{"pythia 1.4b", dense(0, 24, 2048, 16, 16, 128, 8192, 50304, 2048)},
	{"pythia 2.8b", dense(0, 32, 2560, 32, 32, 80, 10240, 50304, 2048)},
	{"pythia 6.9b", dense(0, 32, 4096, 32, 32, 128, 16384, 50432, 2048)},
	{"pythia 12b", dense(0, 36, 5120, 40, 40, 128, 20480, 50688, 2048)},
	{"opt 125m", dense(tied, 12, 768, 12, 12, 64, 3072, 50272, 2048)},
	{"opt 350m", dense(tied, 24, 1024, 16, 16, 64, 4096, 50272, 2048)},
	{"opt 1.3b", dense(tied, 24, 2048, 32, 32, 64, 8192, 50272, 2048)},
	{"opt 2.7b", dense(tied, 32, 2560, 32, 32, 80, 10240, 50272, 2048)},
	{"opt 6.7b", dense(tied, 32, 4096, 32, 32, 128, 16384, 50272, 2048)},
	{"bloom 560m", dense(tied, 24, 1024, 16, 16, 64, 4096, 250880, 2048)},

	{"distilbert base", dense(encoder|tied, 6, 768, 12, 12, 64, 3072, 30522, 512)},
	{"bert base", dense(encoder|tied, 12, 768, 12, 12, 64, 3072, 30522, 512)},
	{"bert base multilingual", dense(encoder|tied, 12, 768, 12, 12, 64, 3072, 119547, 512)},
	{"bert large", dense(encoder|tied, 24, 1024, 16, 16, 64, 4096, 30522, 512)},
	{"roberta base", dense(encoder|tied, 12, 768, 12, 12, 64, 3072, 50265, 512)},
	{"roberta large", dense(encoder|tied, 24, 1024, 16, 16, 64, 4096, 50265, 512)},
	{"xlm roberta base", dense(encoder|tied, 12, 768, 12, 12, 64, 3072, 250002, 512)},
	{"xlm roberta large", dense(encoder|tied, 24, 1024, 16, 16, 64, 4096, 250002, 512)},
}
