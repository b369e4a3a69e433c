package request

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A word is an argument in a directive, less its quotes and backslashes.
type word struct {
	text string
	// line is 0 on a command line. Otherwise offsets has the place of each byte in the document's text.
	line    int
	offsets []int
}

// cut returns the bytes from start to end.
func (w word) cut(start, end int) word {
	w.text = w.text[start:end]
	if w.offsets != nil {
		w.offsets = w.offsets[start:end]
	}
	return w
}

func (w word) from(start int) word { return w.cut(start, len(w.text)) }

// span returns where the word stands, unless it is on a command line or broken up by quotes.
func (w word) span() span {
	if len(w.offsets) == 0 {
		return span{}
	}
	at := span{w.offsets[0], w.offsets[len(w.offsets)-1] + 1}
	if at.end-at.start != len(w.text) {
		return span{}
	}
	return at
}

func (w word) where() string {
	if w.line == 0 {
		return "the command line"
	}
	return fmt.Sprint("line ", w.line)
}

func (w word) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s", w.where(), fmt.Sprintf(format, args...))
}

// wordsOf splits a line from a byte on. sbatch knows quotes, backslashes and comments, but none of the shell's other syntax.
func wordsOf(l line, from int) ([]word, error) {
	var words []word
	var letters []byte
	var offsets []int
	endWord := func() {
		if len(letters) > 0 {
			words = append(words, word{string(letters), l.number, offsets})
		}
		letters, offsets = nil, nil
	}
	var quote byte
	for i := from; i < len(l.text) && (quote != 0 || l.text[i] != '#'); i++ {
		c := l.text[i]
		switch {
		case c == '\\' && i+1 < len(l.text):
			i++
		case c == quote:
			quote = 0
			continue
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
			continue
		case c == ' ' || c == '\t':
			endWord()
			continue
		}
		letters = append(letters, l.text[i])
		if l.number > 0 {
			offsets = append(offsets, l.offset+i)
		}
	}
	if quote != 0 {
		return nil, word{line: l.number}.errorf("a quote is never closed")
	}
	endWord()
	return words, nil
}

// A grammar lists options as getopt does: ":" after a name says that it takes a value, and "::" that it may have one joined to it.
type grammar struct {
	long []string
	// later are long options of later releases. They are not abbreviated, so that they make no abbreviation ambiguous.
	later []string
	short map[byte]string
}

// sbatchGrammar is that of Slurm 22.05.
var sbatchGrammar = grammar{
	long: strings.Fields(`account: acctg-freq: array: batch: bb: bbf: begin: chdir: cluster: cluster-constraint: clusters: comment: constraint:
		container: context: contiguous core-spec: cores-per-socket: cpu-freq: cpus-per-gpu: cpus-per-task: deadline: delay-boot: dependency:
		distribution: error: exclude: exclusive:: export: export-file: extra-node-info: get-user-env:: gid: gpu-bind: gpu-freq: gpus: gpus-per-node:
		gpus-per-socket: gpus-per-task: gres: gres-flags: help hint: hold ignore-pbs input: job-name: kill-on-invalid-dep: licenses: mail-type:
		mail-user: mcs-label: mem: mem-bind: mem-per-cpu: mem-per-gpu: mincpus: network: nice:: no-kill:: no-requeue nodefile: nodelist: nodes:
		ntasks: ntasks-per-core: ntasks-per-gpu: ntasks-per-node: ntasks-per-socket: ntasks-per-tres: open-mode: output: overcommit oversubscribe
		parsable partition: power: prefer: priority: profile: propagate:: qos: quiet reboot requeue reservation: signal: sockets-per-node: spread-job
		switches: tasks-per-node: test-only thread-spec: threads-per-core: time: time-min: tmp: uid: usage use-min-nodes verbose version wait
		wait-all-nodes: wckey: wrap:`),
	later: strings.Fields("container-id: extra: oom-kill-step:: resv-ports:: segment: stepmgr tres-bind: tres-per-task:"),
	short: map[byte]string{
		'A': "account:", 'a': "array:", 'B': "extra-node-info:", 'b': "begin:", 'C': "constraint:", 'c': "cpus-per-task:", 'D': "chdir:",
		'd': "dependency:", 'e': "error:", 'F': "nodefile:", 'G': "gpus:", 'H': "hold", 'h': "help", 'i': "input:", 'J': "job-name:",
		'k': "no-kill::", 'L': "licenses:", 'M': "clusters:", 'm': "distribution:", 'N': "nodes:", 'n': "ntasks:", 'O': "overcommit",
		'o': "output:", 'p': "partition:", 'Q': "quiet", 'q': "qos:", 'S': "core-spec:", 's': "oversubscribe", 't': "time:", 'V': "version",
		'v': "verbose", 'W': "wait", 'w': "nodelist:", 'x': "exclude:",
	},
}

// An option is one as it was given, under its full name.
type option struct {
	name  string
	value word
	// unknown is set for a long option that the grammar lacks. A site's plugins add their own.
	unknown bool
}

// typeset matches a word that a word processor or a web page has spoilt.
var typeset = regexp.MustCompile(`^[\x{a0}]*[–—−‐‑]|^\x{a0}|\x{a0}[-–—]|^-[–—]`)

const typesetProblem = "it has a no-break space or a long dash, as text from a web page may; type it again"

// parse reads words as getopt_long does. An option's value may be on the next line.
func (g grammar) parse(words []word) ([]option, error) {
	var options []option
	for len(words) > 0 {
		w, rest := words[0], words[1:]
		var err error
		switch {
		case typeset.MatchString(w.text):
			err = w.errorf(typesetProblem)
		case w.text == "--" && len(rest) == 0:
		case len(w.text) < 2 || w.text[0] != '-' || w.text == "--":
			err = w.errorf("sbatch refuses the stray word %.60q; quote a value that has spaces, and start a comment with #", w.text)
		case w.text[1] == '-':
			var o option
			o, rest, err = g.parseLong(w, rest)
			options = append(options, o)
		default:
			var group []option
			group, rest, err = g.parseShort(w, rest)
			options = append(options, group...)
		}
		if err != nil {
			return nil, err
		}
		words = rest
	}
	return options, nil
}

func (g grammar) parseLong(w word, rest []word) (option, []word, error) {
	given, _, joined := strings.Cut(w.text[2:], "=")
	spec, err := g.expand(given)
	if err != nil {
		return option{}, nil, w.errorf("%v", err)
	}
	o := option{name: strings.TrimRight(spec, ":"), value: w.from(len(w.text))}
	if spec == "" {
		o.name, o.unknown = given, true
	}
	switch {
	case joined && !o.unknown && !strings.HasSuffix(spec, ":"):
		return o, nil, w.errorf("--%s takes no value", o.name)
	case joined:
		o.value = w.from(len("--=") + len(given))
	case o.unknown && len(rest) > 0 && rest[0].line == w.line && rest[0].text[0] != '-', needsValue(spec) && len(rest) > 0:
		o.value, rest = rest[0], rest[1:]
	case needsValue(spec):
		return o, nil, w.errorf("--%s needs a value", o.name)
	}
	return o, rest, nil
}

// parseShort reads a group such as "-Hc4".
func (g grammar) parseShort(w word, rest []word) ([]option, []word, error) {
	var options []option
	for i := 1; i < len(w.text); i++ {
		spec, known := g.short[w.text[i]]
		if !known {
			return nil, nil, w.errorf("sbatch refuses %.60q here: it knows no such option", w.text)
		}
		o := option{name: strings.TrimRight(spec, ":"), value: w.from(i + 1)}
		if !strings.HasSuffix(spec, ":") {
			o.value = w.from(len(w.text))
			options = append(options, o)
			continue
		}
		// "-mem=4G" would be -m with the value "em=4G".
		if name, _, _ := strings.Cut(w.text[1:], "="); len(name) > 2 && slices.Contains(g.long, name+":") {
			return nil, nil, w.errorf("%.60q needs two dashes", w.text)
		}
		if o.value.text == "" && needsValue(spec) {
			if len(rest) == 0 {
				return nil, nil, w.errorf("-%c needs a value", w.text[i])
			}
			o.value, rest = rest[0], rest[1:]
		}
		return append(options, o), rest, nil
	}
	return options, rest, nil
}

func needsValue(spec string) bool {
	return strings.HasSuffix(spec, ":") && !strings.HasSuffix(spec, "::")
}

// expand returns the long option that a name or an abbreviation stands for, or "".
func (g grammar) expand(given string) (string, error) {
	for _, spec := range slices.Concat(g.long, g.later) {
		if strings.TrimRight(spec, ":") == given {
			return spec, nil
		}
	}
	var found string
	var names []string
	for _, spec := range g.long {
		if strings.HasPrefix(spec, given) {
			found = spec
			names = append(names, "--"+strings.TrimRight(spec, ":"))
		}
	}
	if len(names) > 1 {
		return "", errors.New("sbatch refuses --" + given + ", which could be " + strings.Join(names[:min(len(names), 6)], " or "))
	}
	return found, nil
}
