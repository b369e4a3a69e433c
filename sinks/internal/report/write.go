package report

import (
	"embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"strings"

	"gpucast/internal/plain"
	"gpucast/internal/units"
	"gpucast/sinks/internal/chart"
)

var (
	//go:embed *.html
	pages embed.FS
	//go:embed report.css
	style string
)

// WriteHTML writes the page. It loads nothing and runs nothing.
func (r *Report) WriteHTML(w io.Writer) error { return render(w, "report.html", r) }

func render(w io.Writer, page string, data any) error {
	t, err := template.New("report").Funcs(template.FuncMap{
		"style":   func() template.CSS { return template.CSS(chart.Style + style) },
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
	}).Parse(chart.Templates)
	if err == nil {
		t, err = t.ParseFS(pages, "*.html")
	}
	if err != nil {
		return err
	}
	return t.ExecuteTemplate(w, page, data)
}

// width returns part as a percentage of the largest of all.
func width(part float64, all ...float64) float64 {
	largest := part
	for _, value := range all {
		largest = max(largest, value)
	}
	return math.Round(1000*part/largest) / 10
}

// A lineWriter adds a line to the summary.
type lineWriter func(format string, args ...any)

// Text returns a summary for a terminal.
func (r *Report) Text() string {
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString(plain.Text(fmt.Sprintf(format, args...)) + "\n") }
	if r.About != "" {
		line("%s", r.About)
		line("")
	}
	line("%s", r.Headline())
	r.demandText(line)
	r.memoryText(line)
	r.costText(line)
	r.placementText(line)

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
