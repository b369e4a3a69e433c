package transformer

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"gpucast/internal/knobs"
)

// Shapes are a site's own models, by name. They are looked at before the built-in table.
type Shapes map[string]Shape

var (
	// A version's point is often typed as an underscore, as in llama3_1 and qwen2_5. In Llama-3_8B it is none.
	versionPoint = regexp.MustCompile(`(\d)_(\d)($|[^\dbmx.])`)
	nameWord     = regexp.MustCompile(`\d+x\d+b|\d+(?:\.\d+)?(?:[bm]\b)?|[a-z]+`)
	sizeWord     = regexp.MustCompile(`^(?:(\d+)x)?(\d+(?:\.\d+)?[bm])$`)
)

// nameWords splits a model's name or path: Meta-Llama-3.1-8B and llama3_1/8B both have "llama", "3.1" and "8b".
func nameWords(name string) []string {
	name = versionPoint.ReplaceAllString(strings.ToLower(name), "$1.$2$3")
	return nameWord.FindAllString(strings.ReplaceAll(name, "_", "-"), -1)
}

// holds reports whether a name has all of a family's words, in order. Others may come between, as in Qwen2.5-Coder-7B,
// but a version must follow its word at once: gpt-4o-2 is no GPT-2.
func holds(name, family []string) bool {
	at := -1
	for i, word := range family {
		next := slices.Index(name[at+1:], word)
		isVersion := i > 0 && word[0] <= '9' && !sizeWord.MatchString(word)
		if next < 0 || (isVersion && next > 0) {
			return false
		}
		at += next + 1
	}
	return true
}

// Only a number between these in a name is taken for its size.
const leastParameters, mostParameters = 5e7, 1e13

// sizeIn returns the first size among a name's words, and the word. For 8x7b that is all eight experts, a little more than the model has.
func sizeIn(name []string) (parameters float64, word string) {
	for _, word := range name {
		match := sizeWord.FindStringSubmatch(word)
		if match == nil {
			continue
		}
		size, _ := knobs.Number(match[2])
		experts, _ := knobs.Number(match[1])
		if size >= leastParameters && size*max(1, experts) <= mostParameters {
			return size * max(1, experts), word
		}
	}
	return 0, ""
}

// otherModels are words in the names of models that are not text transformers of one stack, or that another program runs.
var otherModels = words("whisper diffusion flux sdxl wan t mt vit clip siglip dino dinov wav mms mamba rwkv gguf ggml tokenizer nllb bart sam")

// A spelling is one name of a family, as words.
type spelling struct {
	words []string
	shape Shape
}

var spellings = func() (all []spelling) {
	for _, f := range families {
		for name := range strings.SplitSeq(f.names, ",") {
			all = append(all, spelling{strings.Fields(name), f.Shape})
		}
	}
	return all
}()

// find returns the shape of a named model. If only its size is known, the shape is guessed. It returns false if not even that is.
func (site Shapes) find(name string) (shape Shape, guessed, found bool) {
	// The model's own folder says most. Its parents are tried for such paths as llama-3-8b/checkpoint-500.
	parts := strings.Split(path.Clean(name), "/")
	const mostParts = 4
	for from := len(parts) - 1; from >= max(0, len(parts)-mostParts); from-- {
		name := nameWords(strings.Join(parts[from:], "/"))
		if isOtherModel(name) {
			return Shape{}, false, false
		}
		if shape, found := site.match(name); found {
			return shape, false, true
		}
		// A size alone may be half of a name, as in llama3/8B.
		size, word := sizeIn(name)
		if size > 0 && (name[0] != word || from == 0) {
			return guessShape(size), true, true
		}
	}
	return Shape{}, false, false
}

func isOtherModel(name []string) bool {
	for i, word := range name {
		// T5 and mT5 split into a letter and a number.
		if otherModels[word] && (len(word) > 2 || slices.Index(name[i:], "5") == 1) {
			return true
		}
	}
	return false
}

// match returns the shape of the family that has the most words in common with a name.
func (site Shapes) match(name []string) (Shape, bool) {
	var own []spelling
	for _, known := range slices.Sorted(maps.Keys(site)) {
		own = append(own, spelling{nameWords(path.Base(known)), site[known]})
	}
	size, _ := sizeIn(name)
	for _, table := range [][]spelling{own, spellings} {
		var best spelling
		for _, s := range table {
			if len(s.words) > len(best.words) && holds(name, s.words) && agrees(size, s.shape) {
				best = s
			}
		}
		if best.words != nil {
			return best.shape, true
		}
	}
	return Shape{}, false
}

// agrees reports whether the size in a name, which may be 0, could be a shape's. So gpt2-13b is not taken for GPT-2.
func agrees(size float64, shape Shape) bool {
	const slack = 1.4
	return size == 0 || (size < slack*shape.Parameters() && shape.Parameters() < slack*size)
}
