package request

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
)

// An Edit is a change to a document's lines. Its JSON is that of `gpucast advise --json`.
type Edit struct {
	// Part is the label of the part that it is for.
	Part string `json:"part,omitempty"`
	// Container is set where a pod has several that state amounts.
	Container string `json:"container,omitempty"`
	// Action is "replace" or "add".
	Action string `json:"action"`
	// Line counts from 1, in the document as it is. New takes its place, or is added after it; 0 is the top.
	Line int      `json:"line"`
	Old  string   `json:"old,omitempty"`
	New  []string `json:"new"`
}

// The actions of an [Edit].
const (
	Replace = "replace"
	Add     = "add"
)

// A span is a stretch of a text within one line. The zero value is of something that is not in the text.
type span struct{ start, end int }

// A splice puts text in place of a span.
type splice struct {
	span
	text string
	// lines says that text is whole lines, which go before the line that starts at the span.
	lines bool
	// container names the one that it is in, where a pod has several.
	container string
}

// addLines returns the splice that adds lines at the start of a line, or at the end of the text.
func addLines(offset int, lines ...string) splice {
	return splice{span: span{offset, offset}, text: strings.Join(lines, "\n"), lines: true}
}

func sorted(splices []splice) []splice {
	return slices.SortedStableFunc(slices.Values(splices), func(a, b splice) int { return cmp.Compare(a.start, b.start) })
}

// editsOf tells splices line by line.
func (d *Document) editsOf(splices []splice, label string) []Edit {
	var edits []Edit
	for rest := sorted(splices); len(rest) > 0; {
		first := rest[0]
		count := 1
		for count < len(rest) && d.sameEdit(first, rest[count]) {
			count++
		}
		edit := d.editOf(rest[:count])
		edit.Part, edit.Container = label, first.container
		edits = append(edits, edit)
		rest = rest[count:]
	}
	return edits
}

func (d *Document) sameEdit(a, b splice) bool {
	if a.lines || b.lines {
		return a.lines == b.lines && a.start == b.start
	}
	return d.text.lineAt(a.start) == d.text.lineAt(b.start)
}

func (d *Document) editOf(splices []splice) Edit {
	first := splices[0]
	if first.lines {
		edit := Edit{Action: Add}
		if first.start > 0 {
			edit.Line = d.text.lineAt(first.start - 1).number
		}
		for _, s := range splices {
			edit.New = append(edit.New, strings.Split(s.text, "\n")...)
		}
		return edit
	}
	old := d.text.lineAt(first.start)
	changed := old.text
	for _, s := range slices.Backward(splices) {
		changed = changed[:s.start-old.offset] + s.text + changed[s.end-old.offset:]
	}
	return Edit{Action: Replace, Line: old.number, Old: old.text, New: strings.Split(changed, "\n")}
}

// Apply returns the file with the plans' edits. Every other byte is as it was.
func (d *Document) Apply(plans []Plan) []byte {
	var splices []splice
	for _, p := range plans {
		splices = append(splices, p.splices...)
	}
	t := d.text
	var edited []byte
	copied := 0
	for _, s := range sorted(splices) {
		added := s.text
		switch unended := s.start > 0 && t.string[s.start-1] != '\n'; {
		case s.lines && unended:
			added = "\n" + added
		case s.lines:
			added += "\n"
		}
		edited = append(edited, t.file[copied:t.fileOffset(s.start)]...)
		edited = append(edited, t.encode(added)...)
		copied = t.fileOffset(s.end)
	}
	return append(edited, t.file[copied:]...)
}

// Diff returns the plans' edits as a unified diff of the file with that name. It is empty if there are none.
func (d *Document) Diff(name string, plans []Plan) ([]byte, error) {
	hunks := diff.Diff("old", d.text.file, "new", d.Apply(plans))
	if len(hunks) == 0 {
		return nil, nil
	}
	if d.text.utf16 != nil {
		return nil, errors.New("it is in UTF-16, which patch cannot read; --write can edit it")
	}
	// patch takes a name to end at a space, unless a tab follows it.
	if strings.Contains(name, " ") {
		name += "\t"
	}
	header := fmt.Appendf(nil, "--- %s\n+++ %s\n", name, name)
	return append(header, hunks[max(0, bytes.Index(hunks, []byte("@@"))):]...), nil
}
