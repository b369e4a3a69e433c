package files

import (
	"io"

	"gpucast/internal/results"
	"gpucast/sinks/internal/report"
)

// SimulationNames returns the files that WriteSimulation writes, the report first.
func SimulationNames() []string { return []string{"report.html", "simulation.csv"} }

// WriteSimulation is like Write, for a simulation.
func WriteSimulation(dir string, simulation *results.Simulation, options Options) (summary string, err error) {
	r := report.NewSimulation(simulation, options)
	return r.Text(), writeAll(dir, SimulationNames(), []func(io.Writer) error{r.WriteHTML, simulation.WriteCSV})
}
