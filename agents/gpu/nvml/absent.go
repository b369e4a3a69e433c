//go:build !linux || !cgo

// Package nvml is the driver for NVIDIA's GPUs. This build has none.
package nvml

import (
	"errors"

	"gpucast/agents/gpu"
)

var errAbsent = errors.New("this build cannot load NVIDIA's driver; build it on Linux with a C compiler")

type driver struct{}

// New returns a driver that always fails.
func New() gpu.Driver { return driver{} }

func (driver) Count() (int, error)        { return 0, errAbsent }
func (driver) Release() error             { return nil }
func (driver) Open(int) (gpu.Card, error) { return nil, errAbsent }
