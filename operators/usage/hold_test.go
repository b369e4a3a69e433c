package usage_test

import (
	"fmt"
	"testing"

	"gpucast/internal/testkit/streamtest"
	"gpucast/operators/usage"
	"gpucast/schemas"
)

// reportedAfter returns how many seconds after its end a node's first window comes.
func reportedAfter(t *testing.T, node string, intervalS int64) int64 {
	rig := streamtest.New(t, usage.New())
	for s := int64(300); ; s += intervalS {
		sample := &schemas.Sample{Node: node, IntervalMs: intervalS * second, Gpus: gpuA(0.5)}
		rig.Send(s*second, &schemas.Record{CompleteThroughMs: streamtest.At(s * second), Body: &schemas.Record_Sample{Sample: sample}})
		if windows := streamtest.All(rig, (*schemas.Record).GetNodeWindow); len(windows) > 0 {
			if len(windows) != 1 || windows[0].Gpus[0].MeasuredMs != intervalS*second {
				t.Fatalf("got %v", windows)
			}
			return s - 300
		}
	}
}

func TestWindowsAreSpreadOutButComeWithinAMinute(t *testing.T) {
	counts := map[int64]int{}
	for i := range 200 {
		node := fmt.Sprint("node", i)
		counts[reportedAfter(t, node, 10)]++
		if after := reportedAfter(t, node, 30); after != 30 {
			t.Fatalf("with samples every 30 s, the window of %s came after %d s", node, after)
		}
	}
	for after := int64(10); after <= 40; after += 10 {
		if counts[after] < 30 || len(counts) != 4 {
			t.Fatalf("the windows came after %v seconds", counts)
		}
	}
}

func TestAHeartbeatReleasesAWindow(t *testing.T) {
	rig := streamtest.New(t, usage.New())
	send(rig, 300, gpuA(0.5))
	send(rig, 301, gpuA(0.5))
	held := len(streamtest.All(rig, (*schemas.Record).GetNodeWindow))
	rig.Advance(302 * second)
	if held != 0 || len(streamtest.All(rig, (*schemas.Record).GetNodeWindow)) != 1 {
		t.Errorf("%d windows came before the heartbeat, and then %v", held, streamtest.All(rig, (*schemas.Record).GetNodeWindow))
	}
}
