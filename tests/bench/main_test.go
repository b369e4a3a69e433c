//go:build integration

// Package bench holds the benchmarks of docs/performance.md.
package bench

import (
	"testing"

	"gpucast/tests/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
