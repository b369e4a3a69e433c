//go:build integration

// Package integration tests the built commands on real Kafka, ClickHouse, Slurm, Kubernetes and Chromium.
// It is one package so that its tests share one Kafka and one ClickHouse.
package integration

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
