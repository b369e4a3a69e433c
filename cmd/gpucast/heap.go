package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A pace is the most that the heap may grow between collections, in percent of what is live.
// Go's 100 is slow for a small input, and too much for a large one.
type pace uint64

const (
	filesPace   pace = 400
	servicePace pace = 100
	// The usage stage makes little garbage, and nothing waits for it.
	usagePace pace = 50
)

// keep has the garbage collector keep the pace, and stay under 2 GB while that leaves it room. The user's own settings come first.
func (p pace) keep() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	const slackBytes, ceilingBytes = 256 << 20, 1850e6
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := max(1, sample[0].Value.Uint64())
	debug.SetGCPercent(int(min(uint64(p), 100+100*slackBytes/live)))
	debug.SetMemoryLimit(int64(max(ceilingBytes, live+live*3/10)))
	// The next collection frees this, and so calls again.
	runtime.AddCleanup(new([32]byte), pace.keep, p)
}
