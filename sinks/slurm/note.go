package slurm

import (
	"fmt"
	"regexp"
	"strings"

	"gpucast/internal/units"
	"gpucast/schemas/public"
	"gpucast/sinks/adapt"
)

const (
	// optOut in a job's comment keeps the adapter from touching the job.
	optOut = "gpucast=off"
	// changedMark starts the note on a job whose memory was changed.
	changedMark = "[gpucast: --mem was "
	// maxCommentBytes is Slurm's limit.
	maxCommentBytes = 1024
)

var ownNote = regexp.MustCompile(` ?\[gpucast: [^\]]*\]`)

// withNote puts a note after the owner's words, in place of an earlier one. Where there is no room it leaves the comment alone.
func withNote(comment, note string) string {
	noted := ownNote.ReplaceAllString(comment, "")
	if noted != "" && note != "" {
		noted += " "
	}
	if noted += note; len(noted) > maxCommentBytes {
		return comment
	}
	return noted
}

// noteOn spells the parts of some advice that seldom change, since each new note is a call to the controller.
func noteOn(p public.Placement) string {
	var parts []string
	if limit, advised := p.Mem.LimitBytes, p.Mem.RecommendedBytes; limit != nil && advised != nil {
		mib := (*advised + units.MiB - 1) / units.MiB
		if *advised > *limit {
			parts = append(parts, fmt.Sprintf("may need --mem=%dM", mib))
		} else if (adapt.Policy{MaxCut: 1}).Cut(*limit, *advised) > 0 {
			parts = append(parts, fmt.Sprintf("--mem=%dM would do", mib))
		}
	}
	if advised := p.VRAM.RecommendedBytes; advised != nil {
		parts = append(parts, "needs "+units.Bytes(*advised)+" of VRAM")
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

func changedNote(fromMiB, toMiB int64) string {
	return fmt.Sprintf("%s%dM, now %dM; --comment=%s prevents this]", changedMark, fromMiB, toMiB, optOut)
}
