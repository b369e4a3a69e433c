package advice

import (
	"fmt"
	"strings"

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
