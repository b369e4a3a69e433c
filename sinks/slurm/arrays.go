package slurm

import (
	"fmt"
	"strings"
)

// mostAtOnce bounds the tasks in one update, each of which becomes a record of its own in the controller.
const mostAtOnce = 200

func (j job) inArray() bool { return strings.Contains(j.name, "_") }

// indexes returns the first indexes of a row such as "12_[1-9:2,15]" or "12_3", up to a number. It stops at what it cannot read.
func (j job) indexes(most int) []string {
	_, list, _ := strings.Cut(j.name, "_")
	var indexes []string
	for item := range strings.SplitSeq(strings.Trim(list, "[]"), ",") {
		span, step, _ := strings.Cut(item, ":")
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		if first == "" || last == "" || strings.Trim(first+last, "0123456789") != "" {
			break
		}
		for index := number(first); index <= number(last) && len(indexes) < most; index += max(1, number(step)) {
			indexes = append(indexes, fmt.Sprint(index))
		}
	}
	return indexes
}

// unendedCuts counts, by array, the tasks that have been cut and have yet to end.
func unendedCuts(jobs []job, entries trail) map[string]int {
	counts := map[string]int{}
	for _, j := range jobs {
		if _, ended := outcomes[j.state]; j.inArray() && !ended && j.state != "CANCELLED" && j.hasCut(entries.change(j)) {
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
