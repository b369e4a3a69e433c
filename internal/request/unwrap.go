package request

import (
	"regexp"
	"slices"
	"strings"
)

var (
	fence = regexp.MustCompile("^\\s*(```|~~~)[\\w-]*\\s*$")
	// manifestKey matches a line that starts with a key which a manifest may start with. Pods in flow style and JSON have a brace first.
	manifestKey = regexp.MustCompile(`^\s*(\{\s*)?"?(apiVersion|kind|metadata|spec)"?\s*:`)
	kindKey     = regexp.MustCompile(`(?m)(^|[{,])\s*"?kind"?\s*:`)
	// runsManifest matches what shows that a manifest is only the input of a script.
	runsManifest = regexp.MustCompile(`<<|^#!|^#SBATCH|^#PBS|^#BSUB`)
)

// unwrap sets the document's syntax, and returns its lines less any title or Markdown that was copied with them.
func (d *Document) unwrap() []line {
	lines := d.text.lines
	if startsAsManifest(lines) {
		d.Syntax = Pod
		return lines
	}
	if len(lines) == 0 || strings.HasPrefix(lines[0].text, "#!") {
		return lines
	}
	body := d.fenced()
	if body == nil {
		body = d.underTitle()
	}
	if body == nil {
		return lines
	}
	d.fault("only lines %d to %d were read: what is around them is no part of the request, and must go before it is submitted", body[0].number, body[len(body)-1].number)
	return body
}

// startsAsManifest goes by the first line that is no comment, since a script may hold a manifest.
func startsAsManifest(lines []line) bool {
	for _, l := range lines {
		trimmed := strings.TrimSpace(l.text)
		if trimmed != "" && trimmed != "{" && trimmed[0] != '#' && trimmed[0] != '%' && !strings.HasPrefix(trimmed, "---") {
			return manifestKey.MatchString(l.text)
		}
	}
	return false
}

// fenced returns the first fenced block that is a manifest or a batch script, or nil.
func (d *Document) fenced() []line {
	isFence := func(l line) bool { return fence.MatchString(l.text) }
	rest := d.text.lines
	for {
		opening := slices.IndexFunc(rest, isFence)
		if opening < 0 {
			return nil
		}
		block := rest[opening+1:]
		rest = nil
		if closing := slices.IndexFunc(block, isFence); closing >= 0 {
			block, rest = block[:closing], block[closing+1:]
		}
		if startsAsManifest(block) {
			d.Syntax = Pod
			return block
		}
		if strings.Contains(joinLines(block), "#SBATCH") {
			return block
		}
	}
}

// underTitle returns the lines from the start of a manifest or from a "#!" that other text comes before, or nil.
func (d *Document) underTitle() []line {
	lines := d.text.lines
	for i, l := range lines {
		switch {
		case strings.HasPrefix(l.text, "#!"):
			return lines[i:]
		case runsManifest.MatchString(l.text):
			return nil
		case manifestKey.MatchString(l.text):
			if !kindKey.MatchString(joinLines(lines[i:])) {
				return nil
			}
			if i > 0 && strings.TrimSpace(lines[i-1].text) == "{" {
				i--
			}
			d.Syntax = Pod
			return lines[i:]
		}
	}
	return nil
}
