package session

import (
	"time"

	"gpucast/internal/config"
	"gpucast/schemas"
)

// CheckPollEvery checks the time between looks at a cluster.
func CheckPollEvery(every config.Duration) error {
	if time.Duration(every) < 100*time.Millisecond || time.Duration(every) > 2*time.Minute {
		return Usagef("--poll-every must be from 100ms to 2m")
	}
	return nil
}

// CheckCluster checks a cluster's name as the stages will.
func CheckCluster(name string) error {
	if err := schemas.CheckCluster(name); err != nil {
		return Usagef("--cluster: %w", err)
	}
	return nil
}
