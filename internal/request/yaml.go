package request

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A field is a value in a manifest, with the way to it. The zero value is one that is not there.
type field struct {
	node *yaml.Node
	path string
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (f field) is(kind yaml.Kind) bool { return f.node != nil && f.node.Kind == kind }

func (f field) text() string {
	if !f.is(yaml.ScalarNode) {
		return ""
	}
	return f.node.Value
}

// An entry is a mapping's key and its value.
type entry struct {
	key string
	field
}

// entries returns a mapping's own entries, then those that it merges in with "<<" and does not override.
func (f field) entries() []entry {
	if !f.is(yaml.MappingNode) {
		return nil
	}
	var own, merged []entry
	seen := map[string]bool{}
	for i := 0; i+1 < len(f.node.Content); i += 2 {
		key, value := f.node.Content[i], resolved(f.node.Content[i+1])
		if key.Tag != "!!merge" {
			own = append(own, entry{key.Value, field{value, strings.TrimPrefix(f.path+"."+key.Value, ".")}})
			seen[key.Value] = true
			continue
		}
		source := field{value, f.path}
		for _, each := range append(source.items(), source) {
			merged = append(merged, field{each.node, f.path}.entries()...)
		}
	}
	for _, e := range merged {
		if !seen[e.key] {
			own = append(own, e)
			seen[e.key] = true
		}
	}
	return own
}

func (f field) items() []field {
	if !f.is(yaml.SequenceNode) {
		return nil
	}
	items := make([]field, len(f.node.Content))
	for i, item := range f.node.Content {
		items[i] = field{resolved(item), fmt.Sprintf("%s[%d]", f.path, i)}
	}
	return items
}

// at follows some keys.
func (f field) at(keys ...string) field {
	if len(keys) == 0 {
		return f
	}
	for _, e := range f.entries() {
		if e.key == keys[0] {
			return e.at(keys[1:]...)
		}
	}
	return field{}
}

// maxNodes bounds a manifest with its aliases written out, and maxDepth an alias that holds itself.
const (
	maxNodes = 1 << 20
	maxDepth = 200
)

// uses counts the places at which each value stands once aliases are written out. An edit to it shows in all of them.
type uses struct {
	of    map[*yaml.Node]int
	total int
}

func (u *uses) count(node *yaml.Node, depth int) error {
	node = resolved(node)
	u.of[node]++
	u.total++
	if u.total > maxNodes || depth > maxDepth {
		return errors.New("the manifest is too large or too deep once its aliases are written out")
	}
	for _, child := range node.Content {
		if err := u.count(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// offsetOf returns where a node starts in the text. YAML counts columns in characters.
func (t *text) offsetOf(node *yaml.Node) (offset int, found bool) {
	if node.Line < 1 || node.Line > len(t.lines) {
		return 0, false
	}
	l := t.lines[node.Line-1]
	column := 1
	for i := range l.text {
		if column == node.Column {
			return l.offset + i, true
		}
		column++
	}
	return 0, false
}

// replaceScalar returns the splice that gives a scalar another value, in the same quotes.
func (t *text) replaceScalar(node *yaml.Node, value string, inJSON bool) (splice, bool) {
	start, found := t.offsetOf(node)
	if !found || node.Kind != yaml.ScalarNode {
		return splice{}, false
	}
	rest := t.string[start:t.lineAt(start).end()]
	if node.Anchor != "" {
		trimmed := strings.TrimLeft(strings.TrimPrefix(rest, "&"+node.Anchor), " ")
		start += len(rest) - len(trimmed)
		rest = trimmed
	}
	quoted := node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
	if quoted && rest != "" {
		start++
		rest = rest[1:]
	} else if inJSON && countOf(value) == 0 {
		value = `"` + value + `"`
	}
	return splice{span: span{start, start + len(node.Value)}, text: value}, node.Value != "" && strings.HasPrefix(rest, node.Value)
}

// addEntry returns the splice that adds a value to a mapping, under some nested keys.
func (t *text) addEntry(mapping *yaml.Node, keys []string, value string, inJSON bool) (splice, bool) {
	if mapping.Kind != yaml.MappingNode {
		return splice{}, false
	}
	if mapping.Style&yaml.FlowStyle != 0 {
		return t.addFlowEntry(mapping, keys, value, inJSON)
	}
	// It goes before the last key that starts its line. A later place would need the end of a value, which YAML does not tell.
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		start, found := t.offsetOf(mapping.Content[i])
		if !found {
			continue
		}
		l := t.lineAt(start)
		indent := t.string[l.offset:start]
		if strings.Trim(indent, " ") != "" {
			continue
		}
		lines := make([]string, len(keys))
		for depth, key := range keys {
			lines[depth] = indent + strings.Repeat("  ", depth) + key + ":"
		}
		lines[len(keys)-1] += " " + value
		return addLines(l.offset, lines...), true
	}
	return splice{}, false
}

func (t *text) addFlowEntry(mapping *yaml.Node, keys []string, value string, inJSON bool) (splice, bool) {
	start, found := t.offsetOf(mapping)
	if !found || t.string[start] != '{' {
		return splice{}, false
	}
	quote := ""
	if inJSON {
		quote = `"`
	}
	added := quote + strings.Join(keys, quote+": {"+quote) + quote + ": " + quote + value + quote + strings.Repeat("}", len(keys)-1)
	if len(mapping.Content) > 0 {
		added += ","
		if !strings.HasPrefix(t.string[start+1:], "\n") {
			added += " "
		}
	}
	return splice{span: span{start + 1, start + 1}, text: added}, true
}
