//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"gpucast/internal/testkit/encodertest"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

func TestARevisionFollowsTheBuiltInAnswer(t *testing.T) {
	d := rig.NewDeployment(t)
	endpoint := encodertest.Start(t, encodertest.Failing(http.StatusServiceUnavailable, "loading the model"))
	d.Serve("--encode-requests").AwaitReady()
	d.Start("encoder", "--encoder-url", endpoint.URL).Await("loading the model")

	const script = "python train.py --batch-size 64"
	nowMs := time.Now().UnixMilli()
	ran, edited := kit.LiveJob("1", nowMs-kit.Minute), kit.LiveJob("2", nowMs)
	past, job := ran.GetJobEvent().Job, edited.GetJobEvent().Job
	ran.GetJobEvent().Unsampled = true
	past.SubmitMs, past.StartMs, past.EndMs, past.State = new(nowMs-kit.Hour), new(nowMs-kit.Hour), new(nowMs-kit.Minute), schemas.StateCompleted
	past.Script, past.MemRequestBytes, past.PeakMem = script, new(64*units.GiB), &schemas.Peak{Bytes: 2 * units.GiB}
	job.Script, job.MemRequestBytes = script+" --compile", past.MemRequestBytes
	kit.Send(t, d.Broker, kit.Heartbeat(nowMs-kit.Minute), ran, kit.Heartbeat(nowMs), edited)
	answers := func() []*schemas.Sizing {
		return slices.DeleteFunc(kit.Only(kit.CommittedResults(d.Broker), (*schemas.Record).GetSizing), func(s *schemas.Sizing) bool { return s.JobId != "2" })
	}
	first := answers()
	if len(first) != 1 || first[0].Mem.Route != schemas.RouteEncoder {
		t.Fatalf("while the endpoint is down, the job has %v", first)
	}

	endpoint.Set(encodertest.Behaviour{Model: "m", Peaks: func(string) (int64, int64) { return 16 * units.GiB, 16 * units.GiB }})
	var last *schemas.Sizing
	kafkatest.Eventually(t, func() error {
		all := answers()
		last = all[len(all)-1]
		if last.Mem.Route != schemas.RouteLanguageModel {
			return fmt.Errorf("the job has %v", all)
		}
		return nil
	})
	if last.Id != first[0].Id || last.Revision != first[0].Revision+1 || last.Mem.BoundBytes <= first[0].Mem.BoundBytes {
		t.Errorf("%v was revised to %v", first[0], last)
	}
	if !slices.Contains(slices.Concat(endpoint.Calls()...), job.Script) {
		t.Errorf("the endpoint was sent %q", endpoint.Calls())
	}
	d.Settle(rig.AllGroups...)
	d.ExpectSQL("SELECT mem_route, mem_bound_bytes FROM sizings WHERE job_id = '2'", last.Mem.Route, last.Mem.BoundBytes)
}
