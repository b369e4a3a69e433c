package knobs

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxCommands bounds the commands that are kept of one pass over a script.
	maxCommands = 256
	// maxPasses bounds the passes over a script that loops over values. The last pass always has each loop's last value.
	maxPasses = 8
)

// A Command is one that a script runs.
type Command struct {
	// Words have the script's own variables put in. Any other stays as $NAME.
	Words []string
	// Variables are the script's at that point, and those set for this command alone.
	Variables map[string]string
}

// Commands returns what a script runs, in order. A variable that a loop or an array's index chooses has one value
// in each pass, so a sweep gives several passes: one with the first values, one with the second, and so on.
func Commands(script string) (passes [][]Command) {
	r := readers.Get().(*reader)
	defer r.release()
	for pass := range maxPasses {
		r.clear()
		r.pass = &commandPass{choice: pass}
		if pass == maxPasses-1 {
			r.pass.choice = maxWord
		}
		r.shell(script, 0)
		passes = append(passes, r.pass.commands)
		if !r.pass.hasMore {
			break
		}
	}
	return passes
}

// A commandPass is the state of one pass of [Commands].
type commandPass struct {
	choice int
	// hasMore is set if some variable had a value after the one that was chosen.
	hasMore  bool
	commands []Command
}

// choose returns the pass's value of a loop's variable, or of an array that is indexed.
func (p *commandPass) choose(v *variable, use *syntax.ParamExp) string {
	values := strings.Fields(v.value)
	index, _ := use.Index.(*syntax.Word)
	isWhole := use.Index == nil || (index != nil && slices.Contains([]string{"@", "*"}, index.Lit()))
	if len(values) == 0 || (isWhole && !v.loops) {
		return v.value
	}
	p.hasMore = p.hasMore || p.choice < len(values)-1
	return values[min(p.choice, len(values)-1)]
}

func (r *reader) keepCommand(words []string) {
	if len(words) == 0 || len(r.pass.commands) == maxCommands {
		return
	}
	variables := make(map[string]string, len(r.order))
	for _, v := range r.order[:min(len(r.order), maxCommands)] {
		variables[v.name] = v.value
	}
	r.pass.commands = append(r.pass.commands, Command{words, variables})
}

// Flags returns a command's settings, each spelled as [Name] does, and its other words.
// A flag with no value has [SwitchedOn]. So has one that is followed by a program, as in `--use_fsdp train.py`.
func (c Command) Flags() (flags []Knob, others []string) {
	words := c.Words
	for i := 0; i < len(words); i++ {
		word := words[i]
		name, value, assigns := strings.Cut(word, "=")
		switch {
		case assigns && !strings.ContainsAny(name, " \n"):
			flags = append(flags, Knob{Name(name), value})
		case !isFlag(word):
			others = append(others, word)
		case i+1 < len(words) && isValue(words[i+1]):
			i++
			flags = append(flags, Knob{Name(word), words[i]})
		default:
			flags = append(flags, Knob{Name(word), SwitchedOn})
		}
	}
	return flags, others
}

func isValue(word string) bool {
	name, _, assigns := strings.Cut(word, "=")
	// A list of settings is one value, as in lm_eval's `--model_args pretrained=NAME,dtype=float16`.
	isSetting := assigns && name != "pretrained" && !strings.Contains(word, ",")
	return !isFlag(word) && !isSetting && !program.MatchString(word)
}

// vague are the last parts of dotted names that mean little without the part before.
var vague = []string{"name", "path", "type", "component", "target", "stage", "device", "enabled", "r", "rank", "id"}

// Name spells the name of a flag or of a config's key as a knob's is spelled. Of a dotted name
// it keeps the last part, and the one before if that is needed: "batch size", but "model name".
func Name(dotted string) string {
	name := spell(dotted)
	if dot := strings.LastIndexByte(dotted, '.'); dot > 0 && slices.Contains(vague, name) {
		return strings.TrimSpace(spell(dotted[:dot]) + " " + name)
	}
	return name
}

// OfSettings returns the knobs of a config's settings, which are given by their dotted names.
// Of too many, numbers are kept first, since sizes are what moves memory most.
func OfSettings(settings map[string]string) []Knob {
	var numbers, others []Knob
	for _, dotted := range slices.Sorted(maps.Keys(settings)) {
		k := Knob{cut(Name(dotted)), cut(settings[dotted])}
		_, isNumber := Number(k.Value)
		switch {
		case k.Name == "" || k.Value == "":
		case isNumber || strings.Contains(k.Name, "model"):
			numbers = append(numbers, k)
		default:
			others = append(others, k)
		}
	}
	all := slices.Concat(numbers, others)
	return all[:min(len(all), maxKnobs)]
}
