// Package gpu reads a node's GPUs through a driver that may hang or fail at any call.
package gpu

import (
	"errors"

	"gpucast/schemas"
)

// ErrLost is the error of a card that has fallen off the bus.
var ErrLost = errors.New("the GPU is lost")

// A Driver opens cards. Any call on it or on a card may block for ever.
type Driver interface {
	// Count returns the number of cards. It is the first call, and is repeated from time to time.
	Count() (int, error)
	// Open describes a card as it is now. Its index may change between boots.
	Open(index int) (Card, error)
}

// A Card is one physical GPU. Only one goroutine at a time uses it.
type Card interface {
	// Devices returns the card itself, and after it any MIG slices.
	Devices() []*schemas.Gpu
	// Read returns a reading for each device. With thorough it also reads what changes slowly.
	Read(thorough bool) ([]Reading, error)
}

// A Reading is one device at one moment. Whatever could not be read is unset.
type Reading struct {
	*schemas.GpuSample
	// Processes has each process once.
	Processes []Process
}

// A Process is one that computes on a device.
type Process struct {
	PID       int
	VRAMBytes *int64
}
