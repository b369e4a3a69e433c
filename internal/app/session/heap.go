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

// TuneGC sets the GC percent to at most maxPercent, and lowers it towards 100 as the live heap grows. It also
// keeps the heap under 2 GB while that leaves room to work. GOGC and GOMEMLIMIT, if set, come first.
func TuneGC(maxPercent uint64) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	const slackBytes, ceilingBytes = 256 << 20, 1850e6
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := max(1, sample[0].Value.Uint64())
	debug.SetGCPercent(int(min(maxPercent, 100+100*slackBytes/live)))
	debug.SetMemoryLimit(int64(max(ceilingBytes, live+live*3/10)))
	// The next collection frees this array, and so tunes again.
	runtime.AddCleanup(new([32]byte), TuneGC, maxPercent)
}
