package slurmcli

import (
	"context"
	"strings"
	"testing"

	"gpucast/internal/health"
)

func TestUsersSettingsAndTextDoNotReachTheCommand(t *testing.T) {
	t.Setenv("SQUEUE_STATES", "R")
	t.Setenv("SLURM_TIME_FORMAT", "relative")
	if got, err := Run(t.Context(), "sh", "-c", `echo "$SQUEUE_STATES/$SLURM_TIME_FORMAT/$1"`, "sh", "$(id)"); got != "/%s/$(id)\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	if _, err := Run(t.Context(), "no-such-squeue"); !health.IsPermanent(err) || !strings.Contains(err.Error(), "not on the PATH") {
		t.Error(err)
	}
	if _, err := Run(t.Context(), "sh", "-c", "echo sh: Access denied >&2; exit 1"); health.IsPermanent(err) || err.Error() != "sh: Access denied" {
		t.Error(err)
	}
	wrapper := Runner(func(context.Context, string, ...string) (string, error) { return "Welcome to the cluster\n", nil })
	if _, err := wrapper.Queue(t.Context(), []string{"JobID"}); err == nil || !strings.Contains(err.Error(), "wrapper") || strings.Contains(err.Error(), "Welcome") {
		t.Error(err)
	}
}
