package main

import (
	"testing"

	"gpucast/internal/testkit/reference"
)

func TestTheReferenceIsCurrent(t *testing.T) {
	for name, page := range map[string]string{
		"commands.md": "# Commands\n\nThe node agent has [a page of its own](agent.md). " + reference.Commands(newRoot()),
		"settings.md": "# Settings\n\nThe node agent's are on [its own page](agent.md#settings). " + reference.Settings(newRoot()),
	} {
		if err := reference.Check("../../docs/reference/"+name, page); err != nil {
			t.Error(err)
		}
	}
}
