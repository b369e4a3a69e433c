package placement_test

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
)

const requestBytes = 400

func jobWithRequest(id string, gpus int32) *schemas.Job {
	j := job(id, gpus, 0)
	j.MemRequestBytes = new(int64(requestBytes))
	return j
}

func memSizing(confidence string, recommendedBytes *int64) *schemas.Sizing {
	return &schemas.Sizing{Mem: &schemas.Estimate{BoundBytes: 50, LimitBytes: new(int64(requestBytes)), RecommendedBytes: recommendedBytes, Confidence: confidence}}
}

func (r *rig) expectMem(id string, sizing *schemas.Sizing, needBytes int64) {
	r.t.Helper()
	want := &schemas.Request{LimitBytes: new(int64(requestBytes)), RecommendedBytes: sizing.Mem.RecommendedBytes, Confidence: sizing.Mem.Confidence}
	if p := r.last(id); !proto.Equal(p.Mem, want) || p.Need.GetMemBytes() != needBytes {
		r.t.Errorf("job %s: got %v with a need of %d, want %v with a need of %d", id, p.Mem, p.Need.GetMemBytes(), want, needBytes)
	}
}

func TestARequestCarriesTheRecommendationAndItsConfidence(t *testing.T) {
	for name, c := range map[string]struct {
		sizing    *schemas.Sizing
		needBytes int64
	}{
		"a cut":          {memSizing(schemas.ConfidenceInferred, new(int64(100))), 100},
		"right as it is": {memSizing(schemas.ConfidenceMeasured, new(int64(requestBytes))), requestBytes},
		"a raise":        {memSizing(schemas.ConfidenceMeasured, new(int64(600))), 600},
		"a guess":        {memSizing(schemas.ConfidenceUnknown, nil), requestBytes},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, defaults, node("n", 1, "a100"))
			r.sizings["1"] = c.sizing
			r.submit(jobWithRequest("1", 1), "n[0]")
			r.expectMem("1", c.sizing, c.needBytes)
		})
	}
}

func TestNoGPUIsSharedOnAGuess(t *testing.T) {
	r := newRig(t, sharing, node("n", 1, "a100"))
	r.sizings["1"] = light(10_000, 0.1)
	r.sizings["1"].Vram.Confidence = schemas.ConfidenceUnknown
	r.submit(job("1", 1, 0), "n[0]")
	if p := r.last("1"); p.Need.Shared || p.Vram.RecommendedBytes != nil {
		t.Errorf("got %v", p)
	}
}

func TestAWaitingJobIsAdvisedAgainWhenASiblingsEndRevisesItsSizing(t *testing.T) {
	r := newRig(t, defaults, node("n", 2, "a100"))
	sibling := r.run(job("1", 1, 0), "n[0]")
	r.run(job("2", 1, 0), "n[1]")
	r.sizings["3"] = memSizing(schemas.ConfidenceUnknown, nil)
	r.submit(jobWithRequest("3", 2), "wait")

	revised := memSizing(schemas.ConfidenceMeasured, new(int64(100)))
	revised.Id = r.last("3").Id
	r.revised = revised
	r.end(sibling)
	r.expect("3", "wait")
	r.expectMem("3", revised, 100)
}
