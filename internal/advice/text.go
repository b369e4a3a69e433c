package advice

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"gpucast/internal/plain"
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

// Text returns the advice on the job for a terminal.
func (a Advice) Text(job *schemas.Job) string {
	var p page
	if a.User == "" {
		p.line("%s", a.Name)
	} else {
		p.line("%s, for %s", a.Name, a.User)
	}
	p.line("")
	a.predictions(&p, "", job)
	p.line("")
	p.list("Warning: ", a.Warnings)
	if len(a.Lines) == 0 {
		p.line("Leave the request as it is.")
	} else {
		p.line("Use:")
		p.list("", a.Lines)
	}
	return p.String()
}

func (a Advice) predictions(p *page, indent string, job *schemas.Job) {
	memory := func(title, limit string, m *Memory) {
		if m == nil {
			p.line("%s%s: unknown", indent, title)
			p.line("%s  no earlier run like this one was measured", indent)
			return
		}
		var given string
		if m.RequestBytes != nil {
			given = fmt.Sprintf(" (%s %s)", limit, units.Bytes(*m.RequestBytes))
		}
		p.line("%s%s: about %s, bound %s%s", indent, title, units.Bytes(m.EstimateBytes), units.Bytes(m.BoundBytes), given)
		p.list(indent+"  ", m.Reasons)
	}
	memory("RAM per node", "it asks for", a.Mem)
	if job.GetGpus() > 0 || a.VRAM != nil {
		memory("VRAM per GPU", "the card has", a.VRAM)
	}
	if t := a.RunTime; t != nil {
		var given string
		if t.RequestS != nil {
			given = fmt.Sprintf(" (it asks for %s)", seconds(*t.RequestS))
		}
		p.line("%sRun time: about %s, bound %s%s", indent, seconds(t.EstimateS), seconds(t.BoundS), given)
		p.list(indent+"  ", t.Reasons)
	}
	if a.GPUBusy != nil {
		p.line("%sGPU busy: about %.0f%% of the time", indent, 100**a.GPUBusy)
	}
	if a.GPU != nil {
		p.line("%sSmallest GPU that fits: %s", indent, a.GPU.describe())
	}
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
	p.line("%s, submitted %s", title, time.UnixMilli(job.ArrivalMs()).UTC().Format("2006-01-02 15:04 UTC"))
	p.line("Request:  %s", request(job))
	advised := strings.Join(s.Advice.Options, " ")
	if lines := s.Advice.Lines; SyntaxOf(job) == Pod && len(lines) > 0 {
		advised = strings.TrimSpace(lines[len(lines)-1])
	}
	p.line("Advice:   %s", cmp.Or(advised, "leave the request as it is"))
	s.Advice.predictions(&p, "  ", job)
	p.list("  Warning: ", s.Advice.Warnings)
	p.list("  Placement: ", s.Placement)
	switch {
	case s.Followed == nil:
		p.line("Followed: there was nothing to change")
	case *s.Followed:
		p.line("Followed: yes")
	case job.MemRequestBytes == nil:
		p.line("Followed: no")
	default:
		p.line("Followed: no, it asked for %s where %s was advised", units.Bytes(*job.MemRequestBytes), units.Bytes(*s.Advice.Mem.RecommendedBytes))
	}
	if len(job.NodeList) > 0 {
		p.line("Ran on:   %s", strings.Join(job.NodeList, ", "))
	}
	if job.EndMs != nil {
		p.line("Used:     %s", s.used())
	}
	p.list("Warning:  ", s.Warnings)
	p.line("Outcome:  %s", s.Ending)
	if s.ResubmitGPU != nil {
		p.line("A larger GPU: %s", s.ResubmitGPU.describe())
	}
	if len(s.Resubmit) > 0 {
		p.line("Resubmit with:")
		p.list("", s.Resubmit)
	}
	return p.String()
}

func request(job *schemas.Job) string {
	var parts []string
	if job.Nodes != nil {
		parts = append(parts, units.Count(*job.Nodes, "node"))
	}
	if job.GetCpus() == 1 {
		parts = append(parts, "1 CPU")
	} else if job.Cpus != nil {
		parts = append(parts, units.Number(*job.Cpus)+" CPUs")
	}
	if job.GetGpus() > 0 {
		parts = append(parts, units.Count(*job.Gpus, "GPU"))
	}
	if job.MemRequestBytes != nil {
		parts = append(parts, units.Bytes(*job.MemRequestBytes)+" of RAM per node")
	}
	if job.TimeLimitS != nil {
		parts = append(parts, "up to "+seconds(*job.TimeLimitS))
	}
	return cmp.Or(strings.Join(parts, ", "), "unknown")
}

func (s Story) used() string {
	var parts []string
	peak := func(name string, peak *schemas.Peak, advised *Memory) {
		if peak == nil {
			return
		}
		text := units.Bytes(peak.Bytes) + " of " + name
		if advised != nil && peak.Bytes > advised.BoundBytes {
			text += " (above the bound)"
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
	if s.GPUBusy != nil {
		parts = append(parts, fmt.Sprintf("GPU busy %.0f%% of the time", 100**s.GPUBusy))
	}
	return strings.Join(parts, ", ")
}
