package slurm

import (
	"fmt"
	"regexp"
	"strconv"

	"gpucast/agents/internal/scan"
)

var cpuTime = regexp.MustCompile(`^(?:(\d{1,9})-)?(?:(\d{1,9}):)?(\d{1,9}):(\d\d(?:\.\d{1,9})?)$`)

// CPUSeconds reads a CPU time in sacct's form, [DD-][HH:]MM:SS[.mmm]. A site that gathers no usage prints zero, so that is unknown.
func CPUSeconds(text string) (*float64, error) {
	if scan.Missing(text) || text == "INVALID" {
		return nil, nil
	}
	match := cpuTime.FindStringSubmatch(text)
	if match == nil {
		return nil, fmt.Errorf("%s is not a CPU time such as 1-02:03:04 or 03:04.567", scan.Quote(text))
	}
	var total float64
	for i, unitS := range []float64{24 * 3600, 3600, 60, 1} {
		// A part that is left out fails to parse, and counts as 0.
		part, _ := strconv.ParseFloat(match[i+1], 64)
		total += part * unitS
	}
	if total == 0 {
		return nil, nil
	}
	return &total, nil
}
