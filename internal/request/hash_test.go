package request

import (
	"testing"

	"gpucast/internal/plain"
	"gpucast/internal/script"
	"gpucast/schemas"
)

// The editor reads a file's bytes for itself, and a job finds its history by its script's hash.
func TestAScriptHasTheHashThatACollectorGivesIt(t *testing.T) {
	for _, file := range []string{
		"#!/bin/sh\necho café\n",
		"\ufeff#!/bin/sh\r\necho café\r\n",
		"#!/bin/sh\necho caf\xe9\n",
		"#!/bin/sh\necho d\xe9j\xe0\xa0vu \xe2\x82\n",
		"\xff\xfe#\x00!\x00s\x00h\x00\n\x00l\x00s\x00 \x00\xe9\x00\n\x00",
		"\xff\xfe#\x00!\x00s\x00h\x00\n\x00l\x00s\x00 \x00\x00\xd8x\x00\n\x00",
	} {
		var collected schemas.Job
		script.Attach(&collected, plain.Decode(file))
		if got := mustRead(t, file).Parts[0].Job; got.ScriptHash != collected.ScriptHash {
			t.Errorf("%q is read as %q, and collected as %q", file, got.Script, collected.Script)
		}
	}
}
