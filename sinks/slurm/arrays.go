package slurm

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"gpucast/schemas"
)

// mostAtOnce bounds the tasks in one update, each of which becomes a record of its own in the controller.
const mostAtOnce = 200

func (j job) inArray() bool { return strings.Contains(j.name, "_") }

// indexRange matches "3", "1-9" or "1-9:2", with numbers too short to overflow.
var indexRange = regexp.MustCompile(`^(\d{1,9})(?:-(\d{1,9}))?(?::(\d{1,9}))?$`)

// indexes returns the first indexes of a row such as "12_[1-9:2,15]" or "12_3", up to a number. It stops at what it cannot read.
func (j job) indexes(most int) []string {
	_, list, _ := strings.Cut(j.name, "_")
	var indexes []string
	for item := range strings.SplitSeq(strings.Trim(list, "[]"), ",") {
		match := indexRange.FindStringSubmatch(item)
		if match == nil {
			break
		}
		first := number(match[1])
		last := number(cmp.Or(match[2], match[1]))
		step := max(1, number(match[3]))
		for index := first; index <= last && len(indexes) < most; index += step {
			indexes = append(indexes, fmt.Sprint(index))
		}
	}
	return indexes
}

// unendedCuts counts, by array, the tasks that have been cut and have yet to end.
func unendedCuts(jobs []job, entries trail) map[string]int {
	counts := map[string]int{}
	for _, j := range jobs {
		_, hasOutcome := outcomes[j.state]
		ended := hasOutcome || j.state == schemas.StateCancelled
		if j.inArray() && !ended && j.hasCut(entries.change(j)) {
			counts[j.arrayID] += len(j.indexes(mostAtOnce))
		}
	}
	return counts
}

// firstTasks returns a row of an array narrowed to its first tasks, which Slurm starts first, and how many they are.
func (j job) firstTasks(room int) (narrowed job, count int) {
	indexes := j.indexes(min(room, mostAtOnce))
	if strings.Contains(j.name, "[") {
		j.name = fmt.Sprintf("%s_[%s]", j.arrayID, strings.Join(indexes, ","))
	}
	return j, len(indexes)
}
