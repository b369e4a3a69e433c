// Package knobs reads the settings out of a batch script, without running it. It
// knows syntax only. Which settings bear on memory is for others to learn.
package knobs

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"sync" //nolint:depguard // Only for a pool of buffers, which changes no result.

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxKnobs bounds a script's knobs, and so the cost of comparing two scripts.
	maxKnobs = 96
	// maxText bounds a name or value, and maxWord what a word may expand to.
	maxText = 64
	maxWord = 4096
)

// A Knob is one setting, such as a flag or a variable with its value, or a bare word.
type Knob struct {
	// Name is in lower case, with spaces between its words: "batch size". A bare word has none.
	Name, Value string
}

// Read returns a script's knobs in the order in which it has them, without repeats.
// Comments are left out. Of a script with too many, those with names are kept first.
func Read(script string) []Knob {
	r := readers.Get().(*reader)
	defer r.release()
	r.shell(script, 0)
	for _, v := range r.order {
		// One that was passed on is already there, under its flag's name.
		if !v.passed {
			r.add(v.name, v.value)
		}
	}
	all := slices.Concat(r.named, r.bare)
	return all[:min(len(all), maxKnobs)]
}

type reader struct {
	variables   map[string]*variable
	order       []*variable
	named, bare []Knob
	parser      *syntax.Parser
	// pass is set while the script is read for its commands.
	pass *commandPass
}

// readers keeps their buffers for the next script.
var readers = sync.Pool{New: func() any { return &reader{variables: map[string]*variable{}, parser: syntax.NewParser()} }}

func (r *reader) clear() {
	clear(r.variables)
	r.order = r.order[:0]
	r.named = r.named[:0]
	r.bare = r.bare[:0]
	r.pass = nil
}

func (r *reader) release() {
	r.clear()
	readers.Put(r)
}

type variable struct {
	name, value string
	passed      bool
	// loops is set if a loop gives it each word of its value in turn.
	loops bool
}

func (r *reader) add(name, value string) {
	k := Knob{cut(spell(name)), cut(value)}
	list := &r.named
	if k.Name == "" {
		list = &r.bare
	}
	if k.Value != "" && len(*list) < maxKnobs && !slices.Contains(*list, k) {
		*list = append(*list, k)
	}
}

// cut keeps the end of a long text, which is the telling part of a path.
func cut(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[len(text)-maxText:], "")
}

// spell makes one name of --batch-size, BATCH_SIZE, batchSize and train.batch_size.
func spell(name string) string {
	name = name[strings.LastIndexByte(name, '.')+1:]
	out := make([]byte, 0, maxText)
	gap := false
	for i := range len(name) {
		c := name[i]
		if !isLetter(c) && !isDigit(c) {
			gap = true
			continue
		}
		if c >= 'A' && c <= 'Z' {
			gap = gap || (i > 0 && name[i-1] >= 'a' && name[i-1] <= 'z')
			c += 'a' - 'A'
		}
		if gap && len(out) > 0 {
			out = append(out, ' ')
		}
		out, gap = append(out, c), false
	}
	return string(out)
}

// Number reads a value such as 128, 3e-4, 50_000 or 8G.
func Number(value string) (float64, bool) {
	if value == "" || (!isDigit(value[0]) && value[0] != '.' && value[0] != '-') || strings.HasPrefix(value, "--") {
		return 0, false
	}
	end := len(value)
	for end > 0 && isLetter(value[end-1]) {
		end--
	}
	n, err := strconv.ParseFloat(strings.ReplaceAll(value[:end], "_", ""), 64)
	if end < len(value) {
		n *= multiple(value[end:])
	}
	return n, err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
}

// multiple returns what a suffix stands for, or NaN. A lone B is a billion, as in a model's name.
func multiple(suffix string) float64 {
	suffix = strings.ToLower(suffix)
	if suffix == "b" {
		return 1e9
	}
	if i := strings.IndexByte("kmgt", suffix[0]); i >= 0 && slices.Contains([]string{"", "i", "b", "ib"}, suffix[1:]) {
		return math.Pow(1000, float64(i+1))
	}
	return math.NaN()
}

// Shape returns a value in lower case with # for each number, and the last of those
// numbers: "resnet#" and 50, or "llama-#-#" and 8e9 for "Llama-3-8B". It returns false if there is none.
func Shape(value string) (shape string, last float64, ok bool) {
	out := make([]byte, 0, maxText)
	for i := 0; i < len(value); {
		if !isDigit(value[i]) {
			out, i = append(out, value[i]), i+1
			continue
		}
		digits := i
		for digits < len(value) && (isDigit(value[digits]) || (value[digits] == '.' && digits+1 < len(value) && isDigit(value[digits+1]))) {
			digits++
		}
		end := digits
		for end < len(value) && isLetter(value[end]) {
			end++
		}
		n, sized := Number(value[i:end])
		if !sized {
			end = digits
			n, _ = Number(value[i:end])
		}
		out = append(out, '#')
		last = n
		ok = true
		i = end
	}
	return strings.ToLower(string(out)), last, ok
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

// isLetter takes every byte outside ASCII for part of a letter.
func isLetter(c byte) bool { return (c|0x20 >= 'a' && c|0x20 <= 'z') || c >= 0x80 }
