package advice

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpucast/internal/plain"
	"gpucast/internal/request"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// A page is text for a terminal. Each line is made plain, since it may quote a script.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(plain.Text(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) list(indent string, lines []string) {
	for _, text := range lines {
		p.line("%s%s", indent, text)
	}
}

func seconds(s int64) string { return units.Duration(s * schemas.SecondMs) }

// Text returns the answer for a terminal.
func (a Answer) Text() string {
	var p page
	a.heading(&p)
	for _, part := range a.each {
		p.line("")
		p.line("%s: %s", cmp.Or(part.Part, "Request"), part.Request)
		part.predictions(&p, "")
		p.line("")
		for _, edit := range part.Edits {
			p.line("%s:", Instruction(edit))
			p.list("", edit.New)
		}
		if len(part.Edits) == 0 && len(part.Lines) > 0 {
			p.line("Use:")
			p.list("", part.Lines)
		}
		part.rest(&p)
	}
	return p.String()
}

// heading tells whose job it is, and the warnings.
func (a Advice) heading(p *page) {
	if a.User == "" {
		p.line("%s", a.Name)
	} else {
		p.line("%s, for %s", a.Name, a.User)
	}
	p.list("Warning: ", a.Warnings)
}

// Remarks returns what must be said beside the bare edits: the warnings, the confidence, and what is not changed.
func (a Answer) Remarks() []string {
	var remarks []string
	for _, warning := range a.Warnings {
		remarks = append(remarks, "warning: "+warning)
	}
	for _, part := range a.each {
		own := slices.Clone(part.Unchanged)
		if verdict := part.Verdict(); verdict != "" {
			own = append(own, verdict)
		}
		if len(part.Edits) > 0 && part.Confidence != "" {
			own = append(own, "Confidence: "+part.Confidence)
		}
		remarks = append(remarks, part.labelled(own)...)
	}
	return remarks
}

// Instruction says where an edit's new lines go.
func Instruction(edit request.Edit) string {
	var text string
	switch {
	case edit.Action == request.Replace:
		text = fmt.Sprintf("Replace line %d with", edit.Line)
	case edit.Line == 0:
		text = "Add at the top"
	default:
		text = fmt.Sprintf("Add after line %d", edit.Line)
	}
	if edit.Container != "" {
		return "In container " + edit.Container + ", " + strings.ToLower(text)
	}
	return text
}

// Verdict says why there is nothing to change. It is empty if there is, or if [Advice.Unchanged] says why not.
func (a Advice) Verdict() string {
	switch {
	case len(a.Lines)+len(a.Unchanged) > 0:
		return ""
	case len(a.Misfits) > 0:
		return "No edit is offered: the job must first be made to fit the cluster"
	case (a.Mem == nil || !a.Mem.Known()) && a.VRAM != nil && a.VRAM.Known():
		return "No edit is offered: its RAM and its time need one measured run"
	case a.Mem == nil || !a.Mem.Known():
		return "No edit is offered: too little is known of this work"
	case a.Mem.RecommendedBytes == nil:
		return "Leave the request as it is: the evidence is not enough to change it"
	}
	return "Leave the request as it is: it suits this work"
}

// rest tells what is not changed, and why.
func (a Advice) rest(p *page) {
	for _, text := range a.Unchanged {
		p.line("%s.", text)
	}
	if verdict := a.Verdict(); verdict != "" {
		p.line("%s.", verdict)
	}
}

// predict tells one prediction: its figures unless they are only guesses, and its reasons.
func (p *page) predict(indent, title string, basis Basis, estimate, bound, limit string) {
	switch {
	case !basis.Known():
		p.line("%s%s: unknown%s", indent, title, limit)
	case basis.Confidence == "":
		p.line("%s%s: about %s, seldom over %s%s", indent, title, estimate, bound, limit)
	default:
		p.line("%s%s, %s: about %s, seldom over %s%s", indent, title, basis.Confidence, estimate, bound, limit)
	}
	p.list(indent+"  ", basis.Reasons)
}

func (a Advice) predictions(p *page, indent string) {
	memory := func(title, limit string, m *Memory) {
		if m == nil {
			m = &Memory{Basis: Basis{Confidence: schemas.ConfidenceUnknown, Reasons: []string{"no earlier run like this one was measured"}}}
		}
		var given string
		if m.RequestBytes != nil {
			given = fmt.Sprintf(" (%s %s)", limit, units.Bytes(*m.RequestBytes))
		}
		p.predict(indent, title, m.Basis, units.Bytes(m.EstimateBytes), units.Bytes(m.BoundBytes), given)
	}
	memory("RAM per node", "it asks for", a.Mem)
	if (a.Request.GPUs != nil && *a.Request.GPUs > 0) || a.VRAM != nil {
		memory("VRAM per GPU", "the card has", a.VRAM)
	}
	if t := a.RunTime; t != nil {
		var given string
		if t.RequestS != nil {
			given = fmt.Sprintf(" (it asks for %s)", seconds(*t.RequestS))
		}
		p.predict(indent, "Run time", t.Basis, seconds(t.EstimateS), seconds(t.BoundS), given)
	}
	if c := a.CPUs; c != nil {
		var given string
		if c.Request != nil {
			given = fmt.Sprintf(" (it asks for %s)", units.Number(*c.Request))
		}
		p.predict(indent, "CPUs kept busy", c.Basis, units.Number(c.Estimate), units.Number(c.Bound), given)
	}
	if busy := a.KnownGPUBusy(); busy != nil {
		p.line("%sGPU busy: about %.0f%% of the time", indent, 100**busy)
	}
	if a.GPU != nil {
		p.line("%sSmallest GPU that fits: %s", indent, a.GPU.describe())
	}
	switch {
	case a.Wait != nil && a.Wait.AsOf != nil:
		p.line("%sExpected wait, not now but when the history ends (%s): %s", indent, a.Wait.AsOf.Format(timeLayout), a.Wait)
	case a.Wait != nil:
		p.line("%sExpected wait: %s", indent, a.Wait)
	case len(a.OtherWaits) > 0:
		p.line("%sExpected wait: unknown", indent)
	}
	for _, other := range a.OtherWaits {
		p.line("%s  or %s", indent, other)
	}
	if len(a.Remedies) > 0 {
		p.line("%s%s:", indent, a.RemediesTitle())
		p.list(indent+"  ", a.Remedies)
	}
}

// RemediesTitle says what the remedies would make the job fit.
func (a Advice) RemediesTitle() string {
	if !a.knowsCard {
		return "To fit an 80 GB card with room to spare, use one of these"
	}
	return "To fit its card with room to spare, use one of these"
}

// KnownGPUBusy returns the GPUs' busy share, unless it is only a guess. It has no confidence of its own, but comes from the runs that the rest does.
func (a Advice) KnownGPUBusy() *float64 {
	if (a.VRAM != nil && a.VRAM.Known()) || (a.RunTime != nil && a.RunTime.Known()) {
		return a.GPUBusy
	}
	return nil
}

func (g *GPU) describe() string {
	among := "among common models"
	if g.InCluster {
		among = "in this cluster"
	}
	return fmt.Sprintf("%s (%s), %s", g.Model, units.Bytes(g.CapacityBytes), among)
}

// Text returns the story for a terminal.
func (s Story) Text() string {
	var p page
	job := s.job
	title := "Job " + s.JobID
	if job.Name != "" {
		title += " (" + job.Name + ")"
	}
	if job.User != "" {
		title += " of " + job.User
	}
	p.line("%s, submitted %s", title, time.UnixMilli(job.ArrivalMs()).UTC().Format(timeLayout))
	p.line("Request:  %s", s.Advice.Request)
	p.line("Expected before it started:")
	p.list("  Warning: ", s.Advice.Warnings)
	s.Advice.predictions(&p, "  ")
	p.list("  Placement: ", s.Placement)
	switch {
	case s.Followed == nil:
		p.line("Followed: there was nothing to change")
	case *s.Followed:
		p.line("Followed: yes")
	case job.GetMemRequestBytes() > *s.Advice.Mem.RecommendedBytes:
		p.line("Followed: no, it asked for more RAM than was advised")
	case job.MemRequestBytes != nil:
		p.line("Followed: no, it asked for less RAM than was advised")
	default:
		p.line("Followed: no")
	}
	if len(job.NodeList) > 0 {
		p.line("Ran on:   %s", strings.Join(job.NodeList, ", "))
	}
	if job.EndMs != nil {
		p.line("Used:     %s", s.used())
	}
	p.list("Warning:  ", s.Warnings)
	p.line("Outcome:  %s", s.Ending)
	switch {
	case s.Next != nil:
		s.recommendation(&p)
	case s.Unanswered != "":
		p.line("There is no advice on submitting it again: %s", s.Unanswered)
	case job.EndMs == nil && len(s.Advice.Lines) > 0:
		p.line("Advice, given before it started%s:", s.Advice.inBrackets())
		p.list("", s.Advice.Lines)
	}
	return p.String()
}

const timeLayout = "2006-01-02 15:04 UTC"

// inBrackets returns the confidence, to follow some words.
func (a Advice) inBrackets() string {
	if a.Confidence == "" {
		return ""
	}
	return " (" + a.Confidence + ")"
}

func (s Story) recommendation(p *page) {
	next := s.Next
	p.line("Advice, as of %s%s:", s.NextTime.Format(timeLayout), next.inBrackets())
	p.list("  Warning: ", next.Warnings)
	if next.Mem != nil && (next.changes(memOptions) || !next.Mem.Known()) {
		p.list("  ", next.Mem.Reasons)
	}
	if s.ResubmitGPU != nil {
		p.line("A larger GPU: %s", s.ResubmitGPU.describe())
	}
	next.rest(p)
	if len(s.Resubmit) > 0 {
		p.line("Resubmit with:")
		p.list("", s.Resubmit)
	}
}

func (s Story) used() string {
	var parts []string
	peak := func(name string, peak *schemas.Peak, advised *Memory) {
		if peak == nil {
			return
		}
		text := units.Bytes(peak.Bytes) + " of " + name
		if advised != nil && advised.Known() && peak.Bytes > advised.BoundBytes {
			text += " (more than expected)"
		}
		if peak.MayIncludeCache {
			text += " (may include page cache)"
		}
		if peak.Bytes > 0 && !peak.Trusted() {
			text += " (barely sampled)"
		}
		parts = append(parts, text)
	}
	peak("RAM", s.job.PeakMem, s.Advice.Mem)
	peak("VRAM", s.job.PeakVram, s.Advice.VRAM)
	if len(parts) == 0 {
		parts = append(parts, "memory not measured")
	}
	if s.RunTimeS != nil {
		parts = append(parts, seconds(*s.RunTimeS))
	}
	if s.CPUEfficiency != nil {
		parts = append(parts, fmt.Sprintf("CPU efficiency %.0f%%", 100**s.CPUEfficiency))
	}
	if s.GPUBusy != nil {
		parts = append(parts, fmt.Sprintf("GPU busy %.0f%% of the time", 100**s.GPUBusy))
	}
	return strings.Join(parts, ", ")
}
