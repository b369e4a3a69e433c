package knobs

import (
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxDepth bounds scripts within scripts, as in bash -c "...".
const maxDepth = 3

// maxNesting bounds the brackets that may be open at once, since the parser recurses on them.
const maxNesting = 200

func (r *reader) shell(script string, depth int) {
	var file *syntax.File
	if nesting(script) <= maxNesting {
		parsed, err := r.parser.Parse(strings.NewReader(strings.ReplaceAll(script, "\r\n", "\n")), "")
		if err == nil {
			file = parsed
		}
	}
	if file == nil {
		r.code(script)
		return
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Assign:
			r.assign(n)
		case *syntax.WordIter:
			r.set(n.Name.Value, strings.Join(r.words(n.Items), " "))
			r.variables[n.Name.Value].loops = true
		case *syntax.CallExpr:
			for _, a := range n.Assigns {
				r.assign(a)
			}
			r.command(r.words(n.Args), depth)
			return false
		case *syntax.Redirect:
			if n.Hdoc != nil {
				r.code(r.expand(n.Hdoc.Parts))
			}
			return false
		}
		return true
	})
}

func nesting(script string) int {
	open, most := 0, 0
	for i := range len(script) {
		switch script[i] {
		case '(', '{':
			open++
		case ')', '}':
			open = max(0, open-1)
		}
		most = max(most, open)
	}
	return most
}

func (r *reader) assign(a *syntax.Assign) {
	var words []string
	switch {
	case a.Name == nil:
		return
	case a.Value != nil:
		words = []string{r.expand(a.Value.Parts)}
	case a.Array != nil:
		for _, element := range a.Array.Elems {
			if element.Value != nil {
				words = append(words, r.expand(element.Value.Parts))
			}
		}
	default:
		return
	}
	if old := r.variables[a.Name.Value]; a.Append && old != nil {
		words = append([]string{old.value}, words...)
	}
	r.set(a.Name.Value, strings.Join(words, " "))
}

func (r *reader) set(name, value string) {
	v := r.variables[name]
	if v == nil {
		v = &variable{name: name}
		r.variables[name], r.order = v, append(r.order, v)
	}
	v.value = value[:min(len(value), maxWord)]
	v.passed, v.loops = false, false
}

// words expands a command's words. As in the shell, a variable that is not in quotes may give several.
func (r *reader) words(args []*syntax.Word) []string {
	words := make([]string, 0, len(args))
	for _, arg := range args {
		text := r.expand(arg.Parts)
		_, bare := arg.Parts[0].(*syntax.ParamExp)
		if bare || strings.HasPrefix(text, "-") {
			words = append(words, strings.Fields(text)...)
		} else {
			words = append(words, text)
		}
	}
	return words
}

// expand puts in the variables that the script sets. Others stay as their names.
func (r *reader) expand(parts []syntax.WordPart) string {
	var text string
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			text += p.Value
		case *syntax.SglQuoted:
			text += p.Value
		case *syntax.DblQuoted:
			text += r.expand(p.Parts)
		case *syntax.ParamExp:
			text += r.parameter(p)
		case *syntax.ArithmExp:
			if n, ok := r.compute(p.X); ok {
				text += strconv.FormatInt(n, 10)
			}
		}
		if len(text) > maxWord {
			break
		}
	}
	return text
}

func (r *reader) parameter(p *syntax.ParamExp) string {
	if p.Param == nil {
		return ""
	}
	if v := r.variables[p.Param.Value]; v != nil {
		v.passed = true
		if r.pass != nil {
			return r.pass.choose(v, p)
		}
		return v.value
	}
	if p.Exp != nil && p.Exp.Word != nil {
		switch p.Exp.Op {
		case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull:
			return r.expand(p.Exp.Word.Parts)
		default:
		}
	}
	return "$" + p.Param.Value
}

// compute works out the four basic operations of $((...)).
func (r *reader) compute(expression syntax.ArithmExpr) (int64, bool) {
	switch e := expression.(type) {
	case *syntax.Word:
		text := r.expand(e.Parts)
		if v := r.variables[text]; v != nil {
			text, v.passed = v.value, true
		}
		n, err := strconv.ParseInt(text, 10, 64)
		return n, err == nil
	case *syntax.ParenArithm:
		return r.compute(e.X)
	case *syntax.BinaryArithm:
		x, okX := r.compute(e.X)
		y, okY := r.compute(e.Y)
		switch {
		case !okX || !okY:
		case e.Op == syntax.Add:
			return x + y, true
		case e.Op == syntax.Sub:
			return x - y, true
		case e.Op == syntax.Mul:
			return x * y, true
		case e.Op == syntax.Quo && y != 0:
			return x / y, true
		}
	}
	return 0, false
}

// SwitchedOn is the value of a flag that has none.
const SwitchedOn = "on"

func (r *reader) command(words []string, depth int) {
	if r.pass != nil {
		r.keepCommand(words)
	}
	for i := 0; i < len(words); i++ {
		word := words[i]
		name, value, assigns := strings.Cut(word, "=")
		digit := strings.IndexFunc(word, func(c rune) bool { return c >= '0' && c <= '9' })
		switch {
		case word == "-c" && i > 0 && i+1 < len(words) && strings.ContainsAny(words[i+1], " \n;"):
			i++
			if strings.HasSuffix(words[i-2], "sh") && depth < maxDepth {
				r.shell(words[i], depth+1)
			} else {
				r.code(words[i])
			}
		case assigns && !strings.ContainsAny(name, " \n"):
			r.add(name, value)
		case !isFlag(word):
			r.add("", word)
		case word[1] != '-' && digit > 1:
			// As in -j8 and -Xmx4g.
			r.add(word[:digit], word[digit:])
		case i+1 < len(words) && !isFlag(words[i+1]) && !strings.Contains(words[i+1], "="):
			i++
			r.add(word, words[i])
		default:
			r.add(word, SwitchedOn)
		}
	}
}

func isFlag(word string) bool {
	if len(word) < 2 || word[0] != '-' {
		return false
	}
	_, number := Number(word)
	return !number
}
