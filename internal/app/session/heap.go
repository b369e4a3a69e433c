package session

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The highest GC percent for each kind of work. Go's default of 100 is slow for a small input, and takes too much memory for a large one.
const (
	filesGCPercent   = 400
	ServiceGCPercent = 100
	// The usage stage makes little garbage, and no scheduler waits for it.
	UsageGCPercent = 50
)

const (
	// A small heap may grow by slackBytes more than its own size.
	slackBytes = 256 << 20
	// The heap is kept under ceilingBytes for as long as that lets it grow by leastGCPercent.
	ceilingBytes   = 1850_000_000
	leastGCPercent = 30
)

// TuneGC sets the GC percent to at most maxPercent, and lowers it as the live heap grows, so as to keep
// under 2 GB while that leaves room to work. GOGC and GOMEMLIMIT, if set, come first.
func TuneGC(maxPercent int64) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := max(1, int64(sample[0].Value.Uint64()))
	// Garbage leaves holes that only objects of the same size can fill, and those count against the limit too.
	// So it gets half of the room. With all of it, a heap full of holes would be collected without a pause.
	room := max((ceilingBytes-live)/2, live*leastGCPercent/100)
	growth := min(room, live+slackBytes)
	debug.SetGCPercent(int(min(maxPercent, 100*growth/live)))
	debug.SetMemoryLimit(live + 2*room)
	// The next collection frees this array, and so tunes again.
	runtime.AddCleanup(new([32]byte), TuneGC, maxPercent)
}
