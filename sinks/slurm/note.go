package slurm

import (
	"regexp"
	"strings"

	"gpucast/internal/cutnote"
	"gpucast/internal/request"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/schemas/public"
	"gpucast/sinks/adapt"
)

// maxCommentBytes is Slurm's limit.
const maxCommentBytes = 1024

var ownNote = regexp.MustCompile(` ?\[gpucast: [^\]]*\]`)

// optedOut reports whether the owner has asked to be left alone. The adapter's own note spells the same words.
func optedOut(comment string) bool {
	return strings.Contains(ownNote.ReplaceAllString(comment, ""), cutnote.OptOut)
}

// withNote puts a note after the owner's words, in place of an earlier one. Where there is no room it leaves the comment alone.
func withNote(comment, note string) string {
	noted := ownNote.ReplaceAllString(comment, "")
	if noted != "" && note != "" {
		noted += " "
	}
	noted += note
	if len(noted) > maxCommentBytes {
		return comment
	}
	return noted
}

// noteOn spells the parts of some advice that seldom change, since each new note is a call to the controller.
// Every login can read a comment, so the note never holds the advice's reasons, which may quote a script or name other jobs.
func noteOn(j job, p public.Placement, perCPU bool) string {
	var parts []string
	if limit, advised := p.Mem.LimitBytes, p.Mem.RecommendedBytes; limit != nil && advised != nil && p.Mem.Confidence != schemas.ConfidenceUnknown {
		option := j.optionFor(*advised, perCPU)
		if *advised > *limit {
			parts = append(parts, "may need "+option+inBrackets(p.Mem.Confidence))
		} else if adapt.WorthCutting(*limit, *advised) {
			parts = append(parts, option+" would do"+inBrackets(p.Mem.Confidence))
		}
	}
	if advised := p.VRAM.RecommendedBytes; advised != nil && p.VRAM.Confidence != schemas.ConfidenceUnknown {
		parts = append(parts, "needs "+units.Bytes(*advised)+" of VRAM"+inBrackets(p.VRAM.Confidence))
	}
	switch {
	case p.Verdict == "never_fits":
		parts = append(parts, "fits no node")
	case len(p.Slots) == 1:
		parts = append(parts, "best on "+p.Slots[0].Node)
	}
	if len(parts) == 0 {
		return ""
	}
	return "[gpucast: " + strings.ReplaceAll(strings.Join(parts, "; "), "]", ")") + "]"
}

// optionFor spells an amount per node in the job's own kind of request, as `gpucast advise` does.
func (j job) optionFor(nodeBytes int64, perCPU bool) string {
	if j.memGPUs > 0 {
		return "--mem-per-gpu=" + request.Size((nodeBytes*max(1, j.nodes)+j.memGPUs-1)/j.memGPUs)
	}
	return cutnote.Option(perCPU) + "=" + request.Size(j.inOwnKind((nodeBytes+units.MiB-1)/units.MiB)*units.MiB)
}

// inBrackets spells a confidence. What release 0.1 published has none.
func inBrackets(confidence string) string {
	if confidence == "" {
		return ""
	}
	return " (" + confidence + ")"
}
