package main

import (
	"testing"

	"gpucast/internal/testkit/reference"
)

func TestTheReferenceIsCurrent(t *testing.T) {
	page := "# The node agent\n\n" + reference.Commands(newRoot(nil)) + "## Settings\n\n" + reference.Settings(newRoot(nil))
	if err := reference.Check("../../docs/reference/agent.md", page); err != nil {
		t.Error(err)
	}
}
