package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector suits the garbage collector to work on files, unless the user has set it. By default
// the heap may double between collections, which is slow for a small input and too much for a large one.
func paceCollector() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	const slackBytes, leastPercent, mostPercent = 256 << 20, 20, 400
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(mostPercent, max(leastPercent, 100*slackBytes/max(1, live[0].Value.Uint64())))))
	// The next collection frees this, and so calls again.
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}
