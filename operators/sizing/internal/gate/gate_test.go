package gate_test

import (
	"math"
	"slices"
	"testing"

	"gpucast/operators/sizing/internal/gate"
)

func caseOf(amounts ...float64) *gate.Case {
	var runs []gate.Run
	for i, amount := range amounts {
		runs = append(runs, gate.Run{Amount: amount, AgeHours: 168 * float64(i)})
	}
	return &gate.Case{History: gate.Summarise(runs), Limit: 1000, Noise: 0.05, Exact: true, Confined: true}
}

func TestTheExperts(t *testing.T) {
	c := caseOf(10, 80, 20, 160, 320)
	// The mean's weights are 1, 1/2, 1/4, 1/8 and 1/16.
	for i, want := range []float64{10, 20, 80, 95 / 1.9375} {
		if got := math.Exp(c.Experts[i]); math.Abs(got-want) > 1e-9 {
			t.Errorf("expert %d gives %v, want %v", i, got, want)
		}
	}
	if math.Abs(c.MAD-70) > 1e-9 {
		t.Errorf("MAD is %v", c.MAD)
	}
}

func TestABlendStaysInTheTrustRegion(t *testing.T) {
	far := gate.Answer{Log: math.Log(900)}
	for want, c := range map[float64]*gate.Case{125: caseOf(100), 145: caseOf(100, 90, 110), 200: caseOf(100, 10, 190)} {
		if got := math.Exp(gate.Blend(gate.New(), c, far)); math.Abs(got-want) > 1e-6 {
			t.Errorf("got %v, want %v", got, want)
		}
		c.Confined = false
		if math.Exp(gate.Blend(gate.New(), c, far)) < 300 {
			t.Error("it is held back without a region")
		}
	}
}

func TestSelectionFollowsWhicheverIsRight(t *testing.T) {
	for _, historyIsRight := range []bool{true, false} {
		g := gate.New()
		c := caseOf(100, 100)
		answer := gate.Answer{Log: math.Log(120)}
		value := map[bool]float64{true: math.Log(100), false: answer.Log}[historyIsRight]
		for ms := range int64(200) {
			gate.Learn(g, c, answer, value, 2*ms+1, 2*ms+2)
		}
		if gate.Trusts(g, c) != historyIsRight {
			t.Errorf("history is right: %v; the gate is %v", historyIsRight, g)
		}
	}
}

func TestAttemptsThatStraddleAFreezeDoNotSelect(t *testing.T) {
	g, c := gate.New(), caseOf(100)
	for ms := int64(1); g.FrozenMs == 0; ms++ {
		gate.Learn(g, c, gate.Answer{}, 1, ms, ms+1000)
	}
	candidate, fitting := slices.Clone(g.Candidate), slices.Clone(g.Fitting.Values)
	gate.Learn(g, c, gate.Answer{}, 1, g.FrozenMs, g.FrozenMs+1)
	if g.Trials != 0 || !slices.Equal(candidate, g.Candidate) || slices.Equal(fitting, g.Fitting.Values) {
		t.Errorf("got %v", g)
	}
	gate.Learn(g, c, gate.Answer{}, 1, g.FrozenMs+1, g.FrozenMs+2)
	if g.Trials != 1 {
		t.Errorf("%d trials", g.Trials)
	}
}
