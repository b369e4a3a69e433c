// Package slurm reads the notations that Slurm's commands share: host lists,
// resources, durations, job ids, states and reasons.
package slurm

import (
	"fmt"
	"strconv"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/schemas"
)

// Hosts expands a host list such as "r[0-1]n[01-04],login". It returns nil for a
// job that has no nodes, and an error past the most nodes that a job may have.
func Hosts(list string) ([]string, error) {
	if scan.Missing(list) || list == "None assigned" {
		return nil, nil
	}
	// Each comma adds at least one host.
	if strings.Count(list, ",") >= schemas.MaxJobNodes {
		return nil, fmt.Errorf("host list %s: %w", scan.Quote(list), errTooManyHosts)
	}
	var hosts []string
	for _, pattern := range splitPatterns(list) {
		expanded, err := expand(strings.TrimSpace(pattern), schemas.MaxJobNodes-len(hosts))
		if err != nil {
			return nil, fmt.Errorf("host list %s: %w", scan.Quote(list), err)
		}
		hosts = append(hosts, expanded...)
	}
	return hosts, nil
}

// HostsIn is [Hosts] for a list that is kept from a file. Many long ranges fail the file.
func HostsIn(f *scan.File, list string) ([]string, error) {
	hosts, err := Hosts(list)
	size := 0
	for i, host := range hosts {
		hosts[i], size = f.Keep(host), size+hostOverheadBytes+len(host)
	}
	f.Spend(size, "its host lists name too many hosts")
	return hosts, err
}

const maxNameBytes, hostOverheadBytes = 255, 24

var (
	errTooManyHosts = fmt.Errorf("it has over %d hosts", schemas.MaxJobNodes)
	errLongName     = fmt.Errorf("a name is over %d bytes", maxNameBytes)
)

func expand(pattern string, limit int) ([]string, error) {
	const maxPatternBytes = 64 << 10
	if pattern == "" || len(pattern) > maxPatternBytes {
		return nil, fmt.Errorf("a name is empty or over %d bytes", maxPatternBytes)
	}
	hosts := []string{""}
	for pattern != "" {
		prefix, rest, bracketed := strings.Cut(pattern, "[")
		numbers := []string{""}
		pattern = rest
		if bracketed {
			ranges, after, closed := strings.Cut(rest, "]")
			if !closed {
				return nil, fmt.Errorf("%s is not closed", scan.Quote("["+rest))
			}
			var err error
			numbers, err = expandRanges(ranges, limit)
			if err != nil {
				return nil, err
			}
			pattern = after
		}
		if len(hosts)*len(numbers) > limit {
			return nil, errTooManyHosts
		}
		// This stops a list of long names before it is made.
		if len(hosts[0])+len(prefix)+len(numbers[0]) > maxNameBytes {
			return nil, errLongName
		}
		longer := make([]string, 0, len(hosts)*len(numbers))
		for _, host := range hosts {
			for _, number := range numbers {
				longer = append(longer, host+prefix+number)
			}
		}
		hosts = longer
	}
	return hosts, nil
}

func expandRanges(ranges string, limit int) ([]string, error) {
	var numbers []string
	for part := range strings.SplitSeq(ranges, ",") {
		first, last, err := parseRange(part)
		if err != nil {
			return nil, err
		}
		if last-first >= limit-len(numbers) {
			return nil, errTooManyHosts
		}
		// The first number's zeros set the width.
		digits, _, _ := strings.Cut(part, "-")
		if len(digits) > maxNameBytes {
			return nil, errLongName
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(digits), n))
		}
	}
	return numbers, nil
}

// parseRange reads "7" or "3-9".
func parseRange(text string) (first, last int, err error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	a, errFrom := strconv.ParseUint(from, 10, 31)
	b, errTo := strconv.ParseUint(to, 10, 31)
	if errFrom != nil || errTo != nil || b < a {
		return 0, 0, fmt.Errorf("%s is not a range", scan.Quote(text))
	}
	return int(a), int(b), nil
}

// splitPatterns splits a host list at the commas that are not in brackets.
func splitPatterns(text string) []string {
	var parts []string
	depth, start := 0, 0
	for i := range len(text) {
		switch text[i] {
		case '[':
			depth++
		case ']':
			depth--
		case ',':
			if depth == 0 {
				parts, start = append(parts, text[start:i]), i+1
			}
		}
	}
	return append(parts, text[start:])
}
