package knobs

import (
	"strconv"
	"strings"
)

// code reads a text that is not shell: inline Python, or a configuration in a
// here-document. A value takes the name that it is assigned to. A number in a call
// takes the names of the line's target and of the function: "fields range".
func (r *reader) code(text string) {
	uses := map[string]int{}
	for line := range strings.Lines(text) {
		tokens := split(line)
		var target string
		var calls []string
		for i, token := range tokens {
			at := func(offset int) string {
				if j := i + offset; j >= 0 && j < len(tokens) {
					return tokens[j]
				}
				return ""
			}
			_, number := Number(token)
			switch {
			case token == "(" || token == "[":
				calls = append(calls, at(-1))
			case token == ")" || token == "]":
				calls = calls[:max(0, len(calls)-1)]
			case !isWord(token):
			case at(1) == "=" || (at(1) == ":" && at(2) != ""):
				if target == "" {
					target = token
				}
			case at(1) == "(":
				r.add("", token)
			case (at(-1) == "=" || at(-1) == ":") && isWord(at(-2)):
				r.add(at(-2), token)
			case number:
				name := spell(target)
				if len(calls) > 0 {
					name += " " + spell(calls[len(calls)-1])
				}
				uses[name]++
				if uses[name] > 1 {
					name += " " + strconv.Itoa(uses[name])
				}
				r.add(name, token)
			case len(token) > 2:
				r.add("", token)
			}
		}
	}
}

func isWord(token string) bool {
	return len(token) > 1 || (token != "" && (isLetter(token[0]) || isDigit(token[0])))
}

// split cuts a line, up to its comment, into words, strings without their quotes, and single marks.
func split(line string) []string {
	var tokens []string
	for i := 0; i < len(line) && line[i] != '#'; {
		end := i + 1
		switch c := line[i]; {
		case c == '"' || c == '\'':
			if length := strings.IndexByte(line[end:], c); length >= 0 {
				tokens, end = append(tokens, line[end:end+length]), end+length+1
			}
		case inWord(c):
			// A minus belongs to an exponent or a name, as in 3e-4 and gpt2-large.
			for end < len(line) && (inWord(line[end]) || (line[end] == '-' && end+1 < len(line) && inWord(line[end+1]))) {
				end++
			}
			tokens = append(tokens, line[i:end])
		case c > ' ':
			tokens = append(tokens, line[i:end])
		}
		i = end
	}
	return tokens
}

func inWord(c byte) bool { return isLetter(c) || isDigit(c) || c == '_' || c == '.' }
