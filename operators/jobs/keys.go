package jobs

import (
	"strconv"
	"strings"

	"gpucast/schemas"
)

const timeDigits, attemptDigits = 13, 8

// padded gives a number, which must not be negative, leading zeros, so that keys sort by it.
func padded(n int64, digits int) string {
	const zeros = "0000000000000"
	text := strconv.FormatInt(n, 10)
	return zeros[:max(0, digits-len(text))] + text
}

func jobPrefix(schedulerID string) string { return schedulerID + "\x00" }

func attemptKey(job *schemas.Job) string {
	return jobPrefix(job.SchedulerID()) + padded(job.ArrivalMs(), timeDigits) + "/" + padded(int64(job.Attempt), attemptDigits)
}

// splitAttemptKey returns what [attemptKey] was given.
func splitAttemptKey(key string) (schedulerID string, arrivalMs int64) {
	end := strings.LastIndexByte(key, 0)
	arrival, _, _ := strings.Cut(key[end+1:], "/")
	arrivalMs, _ = strconv.ParseInt(arrival, 10, 64) // It was written here.
	return key[:end], arrivalMs
}

func runKey(run *schemas.JobUsage) string {
	return jobPrefix(run.JobId) + run.Node + "\x00" + padded(run.FromMs, timeDigits)
}
