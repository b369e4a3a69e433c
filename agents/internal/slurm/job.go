package slurm

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/schemas"
)

var (
	arrayTask  = regexp.MustCompile(`^(\d+)_\d+$`)
	arrayRange = regexp.MustCompile(`^(\d+)_\[([-\d,:]*?)[-,:]?(\.\.\.)?(?:%(\d+))?(\]?)$`)
	duration   = regexp.MustCompile(`^(?:(\d{1,6})-)?(\d{1,9})(?::(\d{1,2}))?(?::(\d{1,2}))?(?:\.\d+)?$`)
)

// SetArray fills in the array fields that the job's id implies. It returns true
// when Slurm cut the id's range short, so that the array has more tasks than shown.
func SetArray(job *schemas.Job) (cut bool, err error) {
	// An id that is too long is refused with the job.
	if !strings.Contains(job.JobId, "_") || len(job.JobId) > maxNameBytes {
		return false, nil
	}
	if m := arrayTask.FindStringSubmatch(job.JobId); m != nil {
		job.ArrayId = m[1]
		return false, nil
	}
	m := arrayRange.FindStringSubmatch(job.JobId)
	if m == nil {
		return false, nil
	}
	job.ArrayId, cut = m[1], m[3] != "" || m[5] == ""
	tasks := 0
	parts := strings.Split(m[2], ",")
	for i, part := range parts {
		span, stepText, _ := strings.Cut(part, ":")
		first, last, err := parseRange(span)
		if err != nil && (!cut || i < len(parts)-1) {
			return false, err
		}
		step, _ := strconv.Atoi(stepText)
		tasks += (last-first)/max(1, step) + 1
	}
	if job.ArrayTasks == nil {
		job.ArrayTasks = new(int32(min(tasks, 1<<30)))
	}
	if limit, _ := strconv.ParseInt(m[4], 10, 32); limit > 0 {
		job.ArrayLimit = new(int32(limit))
	}
	return cut, nil
}

// HetPart reads an id such as "123+1": the job is part 1 of the heterogeneous job whose first part, the leader, has the raw id 123.
func HetPart(job *schemas.Job) (leaderID string, part int, isPart bool) {
	component := job.Component()
	if component == nil {
		return "", 0, false
	}
	leaderID, _, _ = strings.Cut(job.JobId, "+")
	return leaderID, int(*component), true
}

// Seconds reads a duration: minutes, MM:SS, HH:MM:SS, D-HH, D-HH:MM or D-HH:MM:SS.
// It returns nil for no limit or the partition's.
func Seconds(text string) (*int64, error) {
	upper := strings.ToUpper(text)
	if scan.Missing(text) || upper == "UNLIMITED" || upper == "INFINITE" || upper == "INVALID" || strings.HasPrefix(upper, "PARTITION") {
		return nil, nil
	}
	m := duration.FindStringSubmatch(text)
	if m == nil {
		return nil, fmt.Errorf("%s is not a duration like 1-12:00:00", scan.Quote(text))
	}
	scales := []int64{86400, 3600, 60, 1}
	if m[1] == "" && m[4] == "" {
		scales = []int64{0, 60, 1, 0}
	}
	var seconds int64
	for i, scale := range scales {
		n, _ := strconv.ParseInt(m[i+1], 10, 64)
		seconds += n * scale
	}
	return &seconds, nil
}

var baseStates = []string{
	schemas.StatePending, schemas.StateRunning, "SUSPENDED", schemas.StateCompleted, schemas.StateCancelled, schemas.StateFailed, schemas.StateTimeout,
	"NODE_FAIL", schemas.StatePreempted, "BOOT_FAIL", "DEADLINE", schemas.StateOutOfMemory,
}

// State returns the base state and the flags among Slurm's words for a job, which
// are separated by commas. It reads "CANCELLED by 1001", mends "OUT_OF_ME+", and keeps unknown words.
func State(words string) (state string, flags []string) {
	for text := range strings.SplitSeq(words, ",") {
		word, _, _ := strings.Cut(strings.ToUpper(strings.TrimSpace(text)), " BY ")
		word = strings.ReplaceAll(word, " ", "_")
		if start, cut := strings.CutSuffix(word, "+"); cut {
			word = start
			if i := slices.IndexFunc(baseStates, func(s string) bool { return strings.HasPrefix(s, start) || strings.HasPrefix(start, s) }); i >= 0 {
				word = baseStates[i]
			}
		}
		if state == "" && slices.Contains(baseStates, word) {
			state = word
		} else if !scan.Missing(word) {
			flags = append(flags, word)
		}
	}
	if state == "" && len(flags) > 0 {
		return flags[0], slices.Clip(flags[1:])
	}
	return state, flags
}

// Active reports whether a job in this state is still to end.
func Active(state string) bool {
	switch state {
	case schemas.StatePending, schemas.StateRunning, "SUSPENDED", "CONFIGURING", "COMPLETING", "STOPPED", "REQUEUE_HOLD":
		return true
	}
	return false
}

// A Block is what a pending reason says about why a job did not run.
type Block int

// The blocks.
const (
	// Unblocked jobs wait for resources, and are demand.
	Unblocked Block = iota
	// Deferred jobs wait for a time, another job or their array; the eligible time says until when.
	Deferred
	// Held jobs wait for a person. Once they have started, the eligible time says until when.
	Held
	// Throttled jobs are eligible, but over a limit. Nothing says until when.
	Throttled
)

// BlockOf classifies a job by Slurm's reason code.
func BlockOf(job *schemas.Job) Block {
	reason := strings.ToLower(job.PendingReason)
	starts := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(reason, prefix) })
	}
	switch {
	case job.ArrayLimit != nil && reason == "jobarraytasklimit":
		return Unblocked // The array's limit says how many of its tasks count.
	case starts("jobheld", "jobhold", "dependencynever", "job_requeued_in_held", "job requeued in held", "launch_failed", "launch failed"):
		return Held
	case starts("dependency", "begintime", "jobarrayta"):
		return Deferred
	case starts("qos", "assoc", "max", "account", "invalid", "badconstraints", "partition"):
		return Throttled
	}
	return Unblocked
}
