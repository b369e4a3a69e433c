package slurm

import (
	"fmt"
	"strconv"
	"strings"

	"gpucast/agents/internal/scan"
)

// maxCPUSeconds is a million CPUs for three years. Slurm prints far more when its counter has overflowed.
const maxCPUSeconds = 1e14

// CPUSeconds reads a CPU time in sacct's form, [DD-][HH:]MM:SS[.mmm], or a plain number of seconds.
// It returns 0 for an unknown one, which is also what Slurm prints at a site that gathers no usage.
func CPUSeconds(text string) (float64, error) {
	if scan.Missing(text) || text == "INVALID" {
		return 0, nil
	}
	days, clock, hasDays := strings.Cut(text, "-")
	if !hasDays {
		days, clock = "0", text
	}
	isValid := strings.Count(clock, ":") <= 2
	number := func(digits string) float64 {
		n, err := strconv.ParseFloat(strings.Replace(digits, ",", ".", 1), 64)
		isValid = isValid && err == nil && n >= 0
		return n
	}
	var seconds float64
	for part := range strings.SplitSeq(clock, ":") {
		seconds = 60*seconds + number(part)
	}
	seconds += 24 * 3600 * number(days)
	if !isValid || seconds > maxCPUSeconds {
		return 0, fmt.Errorf("%s is not a CPU time like 1-02:03:04 or 03:04.567", scan.Quote(text))
	}
	return seconds, nil
}
