// Package transformer works out the memory of a job that trains, runs or serves a transformer, from its command and its config alone.
//
// [Read] finds a job's settings, [NewPlan] makes sense of them, and [Plan.Estimate] does the arithmetic. It does no I/O.
package transformer

import (
	"cmp"
	"errors"
	"math"
	"strings"

	"gpucast/internal/knobs"
)

// A Shape is the sizes of a model that its memory depends on.
type Shape struct {
	Layers, Hidden float64
	// Heads and KVHeads count the heads of queries, and of keys and values.
	Heads, KVHeads, HeadSize float64
	// Inner is the width of the feed-forward block, or of one expert's.
	Inner, Vocabulary float64
	// Context is the longest sequence that it takes.
	Context float64
	// Experts is 0 in a dense model. ActiveExperts is how many of them a token goes through.
	Experts, ActiveExperts float64
	// Gated is set if the feed-forward block has three matrices, as Llama's has, and not two, as GPT-2's has.
	Gated bool
	// Tied is set if the output layer shares its weights with the embedding.
	Tied bool
	// Encoder is set for a model like BERT, which has no KV cache and is mostly used without its output layer.
	Encoder bool
}

func (s Shape) matrices() float64 {
	if s.Gated {
		return 3
	}
	return 2
}

// kvWidth is the width of the keys, and of the values.
func (s Shape) kvWidth() float64 { return s.KVHeads * s.HeadSize }

func (s Shape) queryWidth() float64 { return s.Heads * s.HeadSize }

// activeInner is the width of the feed-forward blocks that one token goes through.
func (s Shape) activeInner() float64 { return s.Inner * max(1, s.ActiveExperts) }

func (s Shape) layerParameters() float64 {
	attention := 2 * s.Hidden * (s.queryWidth() + s.kvWidth())
	feedForward := s.matrices() * s.Hidden * s.Inner * max(1, s.Experts)
	return attention + feedForward
}

func (s Shape) embeddingParameters() float64 {
	if s.Tied {
		return s.Vocabulary * s.Hidden
	}
	return 2 * s.Vocabulary * s.Hidden
}

// Parameters returns the number of weights. Biases and norms are too few to count.
func (s Shape) Parameters() float64 { return s.Layers*s.layerParameters() + s.embeddingParameters() }

// ConfigKeys are the keys of a model's config.json that [ShapeOf] and the reader use.
var ConfigKeys = strings.Fields(`model_type num_hidden_layers n_layer n_layers hidden_size n_embd d_model dim num_attention_heads n_head n_heads
	num_key_value_heads num_kv_heads multi_query head_dim intermediate_size n_inner ffn_dim hidden_dim moe_intermediate_size vocab_size
	max_position_embeddings n_positions num_local_experts num_experts n_routed_experts num_experts_per_tok tie_word_embeddings
	is_encoder_decoder quant_method bits`)

// The model types of transformers that differ from the usual decoder of today, which is gated and has an output layer of its own.
var (
	encoderTypes = words("bert roberta xlm-roberta distilbert deberta deberta-v2 electra esm camembert mpnet")
	ungatedTypes = words("gpt2 gpt_neo gpt_neox gptj gpt_bigcode opt bloom falcon mpt phi starcoder2 codegen nemotron")
	tiedTypes    = words("gpt2 gpt_neo gpt_bigcode opt bloom falcon mpt starcoder2 gemma gemma2 gemma3 gemma3_text cohere cohere2")
)

func words(list string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

// mostSize keeps a config's figures to those that a model could have.
const mostSize = 1 << 24

// ShapeOf reads a shape from the keys of a Hugging Face config.json.
func ShapeOf(config map[string]string) (Shape, error) {
	first := func(keys ...string) float64 {
		for _, key := range keys {
			if n, ok := knobs.Number(config[key]); ok && n >= 1 && n <= mostSize {
				return n
			}
		}
		return 0
	}
	kind := config["model_type"]
	s := Shape{
		Layers: first("num_hidden_layers", "n_layer", "n_layers"), Hidden: first("hidden_size", "n_embd", "d_model", "dim"),
		Heads: first("num_attention_heads", "n_head", "n_heads"), Vocabulary: first("vocab_size"),
		Experts: first("num_local_experts", "num_experts", "n_routed_experts"), Encoder: encoderTypes[kind],
	}
	if config["is_encoder_decoder"] == "true" {
		return Shape{}, errors.New("an encoder-decoder model is not supported")
	}
	if s.Layers == 0 || s.Hidden == 0 || s.Heads == 0 || s.Vocabulary == 0 {
		return Shape{}, errors.New("it needs num_hidden_layers, hidden_size, num_attention_heads and vocab_size")
	}
	s.HeadSize = cmp.Or(first("head_dim"), s.Hidden/s.Heads)
	s.KVHeads = cmp.Or(first("num_key_value_heads", "num_kv_heads"), s.Heads)
	if config["multi_query"] == "true" && first("num_kv_heads") == 0 {
		s.KVHeads = 1
	}
	s.Inner = cmp.Or(first("moe_intermediate_size", "intermediate_size", "n_inner", "ffn_dim", "hidden_dim"), 4*s.Hidden)
	s.Context = cmp.Or(first("max_position_embeddings", "n_positions"), usualContext)
	if s.Experts > 0 {
		s.ActiveExperts = cmp.Or(first("num_experts_per_tok"), 2)
	}
	s.Gated = !s.Encoder && !ungatedTypes[kind]
	s.Tied = s.Encoder || tiedTypes[kind]
	if tied, given := config["tie_word_embeddings"]; given {
		s.Tied = tied == "true"
	}
	return s, nil
}

// usualContext and usualVocabulary stand in where a model's own are unknown.
const (
	usualContext    = 8192
	usualVocabulary = 128_000
)

// guessShape returns the shape that a decoder of today has at a number of parameters.
func guessShape(parameters float64) Shape {
	// Width and depth grow together, at about 128 units to a layer.
	const aspect, innerRatio = 128, 3.5
	hidden := aspect * math.Max(4, math.Round(math.Cbrt(parameters/13*aspect)/aspect))
	s := Shape{
		Hidden: hidden, Heads: hidden / 128, KVHeads: min(8, hidden/128), HeadSize: 128, Inner: innerRatio * hidden,
		Context: usualContext, Gated: true, Tied: parameters < 5e9,
	}
	// A small model cannot be mostly its vocabulary.
	s.Vocabulary = min(usualVocabulary, math.Round(parameters/3/hidden))
	s.Layers = max(1, (parameters-s.embeddingParameters())/s.layerParameters())
	return s
}
