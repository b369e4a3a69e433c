package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"

	"gpucast/internal/plain"
	"gpucast/internal/units"
	"gpucast/sinks/internal/chart"
)

var (
	//go:embed report.html
	page string
	//go:embed report.css
	style string
)

// WriteHTML writes the page. It loads nothing and runs nothing.
func (r *Report) WriteHTML(w io.Writer) error {
	t, err := template.New("report").Funcs(template.FuncMap{
		"style":   func() template.CSS { return template.CSS(style) },
		"bytes":   units.Bytes,
		"number":  units.Number,
		"whole":   func(n int) string { return units.Number(float64(n)) },
		"count":   units.Count[int],
		"percent": units.Percent,
		"ratio":   func(part, total float64) float64 { return part / total },
		"share":   func(part, total int) float64 { return float64(part) / float64(total) },
		"width":   width,
		"code":    func(text string) []string { return strings.Split(text, "`") },
		"odd":     func(i int) bool { return i%2 == 1 },
	}).Parse(page + chart.Templates)
	if err != nil {
		return err
	}
	return t.Execute(w, r)
}

// width returns part as a percentage of the largest of all.
func width(part float64, all ...float64) float64 {
	largest := part
	for _, value := range all {
		largest = max(largest, value)
	}
	return math.Round(1000*part/largest) / 10
}

// seriesInText bounds the forecasts that the text lists.
const seriesInText = 8

// Text returns a summary for a terminal.
func (r *Report) Text() string {
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString(plain.Text(fmt.Sprintf(format, args...)) + "\n") }
	if r.About != "" {
		line("%s", r.About)
		line("")
	}
	line("%s", r.Headline())

	if len(r.Demand) > 0 {
		b.WriteString("\nForecasts (" + r.Zone.String() + ")\n")
	}
	for i, d := range r.Demand {
		if i == seriesInText {
			line("  and %d more in the report", len(r.Demand)-i)
			break
		}
		line("  %s, %s: %s", d.Name, d.What, d.Outlook)
		if d.Caution != "" {
			line("    %s", d.Caution)
		} else if d.Score.Points > 0 {
			line("    mean error %s; last value %s, yesterday %s", units.Number(d.Score.Model.MAE), units.Number(d.Score.LastValue.MAE), units.Number(d.Score.Yesterday.MAE))
		}
	}

	if slices.ContainsFunc(r.Memory, func(m Memory) bool { return len(m.Labels) > 0 }) {
		b.WriteString("\nSizings\n")
	}
	for _, m := range r.Memory {
		if m.Cases > 0 {
			line("  %s: %s peaked at %s of what they held; the bounds would have %s, and fell short for %s",
				m.Name, units.Count(m.Cases, "job"), units.Percent(m.Used/m.Limit), m.Effect(), units.Percent(float64(m.Short)/float64(m.Cases)))
		} else if len(m.Labels) > 0 {
			line("  %s: no completed job has both a peak and a limit to compare it with", m.Name)
		}
		if m.Cached > 0 {
			line("    %s may include page cache (MaxRSS does from Slurm 23.11), so real use may be lower", units.Count(m.Cached, "peak"))
		}
	}

	if p := r.Placements; p.Advised() > 0 {
		b.WriteString("\nPlacements\n")
		line("  %s placed, %s had to wait, %s can never fit", units.Number(float64(p.Placed)), units.Number(float64(p.Wait)), units.Number(float64(p.NeverFits)))
	}

	if len(r.Lacks) > 0 {
		b.WriteString("\nNot in the input\n")
	}
	for _, lack := range r.Lacks {
		line("  %s: would add %s", lack.What, lack.WouldAdd)
		line("    %s", lack.How)
	}
	return b.String()
}

// Headline says how much the report covers.
func (r *Report) Headline() string {
	text := units.Count(r.Jobs, "job")
	switch {
	case r.Jobs == 0 && len(r.Demand) > 0:
		text = fmt.Sprintf("%d demand series", len(r.Demand))
	case r.Users > 0:
		text += " of " + units.Count(r.Users, "user")
	}
	if r.Period != "" {
		text += ", " + r.Period
	}
	return text
}
