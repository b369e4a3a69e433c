//go:build integration

// Package rig runs the real programs for tests and benchmarks: Kafka, ClickHouse, gpucast, the agent and Chromium.
// Its paths are relative to a package directly under tests.
package rig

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
