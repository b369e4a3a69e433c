package simulate_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"gpucast/internal/app/simulate"
	"gpucast/internal/results"
	"gpucast/internal/testkit/streamtest"
	"gpucast/internal/units"
	"gpucast/operators/placement"
	"gpucast/schemas"
)

const hour = schemas.HourMs

// job arrives at a time, and runs for all of its limit. Both are in hours.
func job(arrival, length float64, gpus int32) *schemas.Job {
	at := streamtest.At(int64(arrival * float64(hour)))
	return &schemas.Job{
		JobId: fmt.Sprint(arrival), User: "ann", Script: "train", SubmitMs: at, StartMs: at, EndMs: new(*at + int64(length*float64(hour))),
		State: schemas.StateCompleted, Gpus: &gpus, TimeLimitS: new(int64(length * 3600)), MemRequestBytes: new(32 * units.GiB),
		GpuCapacityBytes: new(80 * units.GiB), PeakMem: &schemas.Peak{Bytes: units.GiB}, PeakVram: &schemas.Peak{Bytes: 4 * units.GiB},
	}
}

func specs(t *testing.T, texts ...string) (all []simulate.NodeSpec) {
	t.Helper()
	for _, text := range texts {
		spec, err := simulate.ParseNodeSpec(text)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, spec)
	}
	return all
}

func run(t *testing.T, jobs []*schemas.Job, options simulate.Options) *results.Simulation {
	t.Helper()
	plan, err := simulate.NewPlan(jobs, nil, options)
	if err != nil {
		t.Fatal(err)
	}
	simulation, err := plan.Run(t.Context(), func() {})
	if err != nil {
		t.Fatal(err)
	}
	return simulation
}

// expectWaits holds the sum of all waits against want, in hours by row.
func expectWaits(t *testing.T, s *results.Simulation, want ...float64) {
	t.Helper()
	var got []float64
	for _, row := range s.Rows {
		got = append(got, float64((row.Wait.MeanMs*int64(s.Jobs)+500)/1000)/3600)
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the waits add up to %v hours, want %v", got, want)
	}
}

func TestThePoliciesDifferAsWorkedOutByHand(t *testing.T) {
	// The second needs both GPUs, and so waits for the first. The third ends in time to go before it. The fourth does not.
	jobs := []*schemas.Job{job(0, 4, 1), job(1, 1, 2), job(2, 1, 1), job(3, 10, 1)}
	s := run(t, jobs, simulate.Options{Nodes: specs(t, "1x2"), Policies: simulate.Policies()})
	expectWaits(t, s, 3+3+2, 3+0+2, 12+0+0, 3+0+2, 3+0+2)
	fcfs := s.Rows[0]
	if *fcfs.Completion != (results.Times{MeanMs: 6 * hour, P95Ms: 12 * hour, MaxMs: 12 * hour}) || fcfs.Wait.MaxMs != 3*hour ||
		fcfs.GPUHours != 17 || *fcfs.JobsPerHour != 4.0/15 || *fcfs.Utilisation != 17.0/30 || fcfs.UrgentWait != nil {
		t.Errorf("got %+v, with %+v", fcfs, fcfs.Completion)
	}
}

func TestSmallJobsGoFirstUnlessOrderingIsOff(t *testing.T) {
	jobs := []*schemas.Job{job(0, 4, 1), job(1, 3, 1), job(2, 1, 1)}
	options := simulate.Options{Nodes: specs(t, "1x1"), Policies: []string{simulate.TrueSizes}}
	expectWaits(t, run(t, jobs, options), 4+2)
	options.Policies, options.Without = []string{simulate.Gpucast}, []placement.Part{placement.Ordering}
	expectWaits(t, run(t, jobs, options), 4+2, 3+5)
}

func TestAddedNodesAreLikeTheOthers(t *testing.T) {
	jobs := []*schemas.Job{job(0, 4, 2), job(1, 1, 2), job(2, 1, 3)}
	s := run(t, jobs, simulate.Options{Nodes: specs(t, "1x2"), AddNodes: specs(t, "1"), Policies: []string{simulate.FCFS}})
	expectWaits(t, s, 3, 0)
	if s.Rows[1].Cluster != "2 nodes with 4 GPUs" || s.Rows[1].Purchase == nil || !strings.HasPrefix(s.Notes[0], "left out 1 job") {
		t.Errorf("got %+v", s)
	}
}

func TestSharingSlowsJobsByTheStatedModel(t *testing.T) {
	second := job(0, 1, 1)
	second.JobId = "second"
	s := run(t, []*schemas.Job{job(0, 1, 1), second}, simulate.Options{Nodes: specs(t, "1x1"), Policies: []string{simulate.TrueSizes}, Busy: []float64{0.3, 0.6, 1}})
	for i, want := range []int64{hour * 3 / 2, hour * 11 / 10, hour * 132 / 100, hour * 3 / 2} {
		if got := s.Rows[i].Completion.MeanMs; got != want {
			t.Errorf("%s: %d ms, want %d", s.Rows[i].Name(), got, want)
		}
	}
}

func TestAJobThatOutgrowsItsRoomDiesAndRunsAgain(t *testing.T) {
	for name, grow := range map[string]func(*schemas.Job){
		"RAM":  func(j *schemas.Job) { j.PeakMem.Bytes = 30 * units.GiB },
		"VRAM": func(j *schemas.Job) { j.PeakVram.Bytes = 70 * units.GiB },
	} {
		var jobs []*schemas.Job
		for i := range 60 {
			jobs = append(jobs, job(float64(2*i), 1, 1))
		}
		grow(jobs[len(jobs)-1])
		s := run(t, jobs, simulate.Options{Nodes: specs(t, "1x1"), Policies: []string{simulate.Backfill, simulate.Gpucast, simulate.TrueSizes}, Busy: []float64{0.3}})
		for _, row := range s.Rows {
			kills, fromSharing := 0, 0
			// Only a policy that cannot see the future is caught out.
			if row.Policy == simulate.Gpucast && name == "RAM" {
				kills = 1
			} else if row.Policy == simulate.Gpucast && row.Sharing {
				kills, fromSharing = 1, 1
			}
			if row.Kills != kills || row.SharingKills != fromSharing || row.Completion.MaxMs != hour+int64(kills)*hour/2 {
				t.Errorf("%s: got %+v, with %+v", name, row, row.Completion)
			}
		}
	}
}

func TestNoPolicyPutsAJobOnACardThatItCannotFit(t *testing.T) {
	large := job(0, 2, 1)
	large.PeakVram.Bytes = 50 * units.GiB
	// The cards have no models to tell them apart.
	for _, row := range run(t, []*schemas.Job{large}, simulate.Options{Nodes: specs(t, "1x1,vram=40G", "1x1"), Policies: simulate.Policies()}).Rows {
		if row.Kills != 0 || row.Completion.MeanMs != 2*hour {
			t.Errorf("got %+v", row)
		}
	}
}

func TestPurchasesAreHeldToTheirMemoryAndSpeed(t *testing.T) {
	first, second := job(0, 4, 1), job(0, 2, 1)
	second.JobId, second.TimeLimitS, second.PeakVram.Bytes = "second", new(int64(5*3600)), 20*units.GiB
	s := run(t, []*schemas.Job{first, second}, simulate.Options{Nodes: specs(t, "1x1"), Policies: []string{simulate.Backfill}, Purchases: [][]simulate.NodeSpec{
		specs(t, "1x1,model=k80,speed=1"), specs(t, "1x1,vram=24G,speed=0.25"), specs(t, "1x1,vram=40G"), specs(t, "1x2,speed=2,price=100"),
	}})
	// With no purchase, with a card that is too small, and with one too slow for its limit, the second job ends after 6 hours.
	var hours []float64
	for _, row := range s.Rows {
		if row.Policy == simulate.Backfill {
			hours = append(hours, float64(2*row.Completion.MeanMs)/float64(hour)-4)
		}
	}
	last := s.Rows[len(s.Rows)-1].Purchase
	if !reflect.DeepEqual(hours, []float64{6, 6, 6, 4, 1}) || *last.Price != 200 || !strings.Contains(s.Assumptions[2], "0.5 times the speed of the present cards, which is a guess") {
		t.Errorf("it ends after %v hours, for %v; %q", hours, *last.Price, s.Assumptions)
	}
}

func TestGrowthAddsOrTakesAwayJobs(t *testing.T) {
	for growth, want := range map[float64]int{0.5: 60, 2: 120, -0.25: 30} {
		var jobs []*schemas.Job
		for i := range 40 {
			jobs = append(jobs, job(float64(12*i), 1, 1))
		}
		if s := run(t, jobs, simulate.Options{Nodes: specs(t, "1x1"), Policies: []string{simulate.Gpucast}, Growth: growth}); s.Jobs != want || s.Rows[0].GPUHours != float64(want) {
			t.Errorf("%v gives %d jobs and %v hours", growth, s.Jobs, s.Rows[0].GPUHours)
		}
	}
}

func randomJobs(seed uint64, n int) (jobs []*schemas.Job) {
	r := rand.New(rand.NewPCG(seed, 1))
	for i := range n {
		kind := r.IntN(6)
		j := job(float64(i)/4, float64(r.IntN(8))/2, []int32{0, 1, 1, 1, 2, 4}[kind])
		j.Script, j.Cpus, j.TimeLimitS = fmt.Sprint(kind), new(float64(1+r.IntN(8))), []*int64{nil, new(int64(3600)), new(int64(86400))}[r.IntN(3)]
		j.PeakMem.Bytes, j.PeakVram.Bytes = (1+r.Int64N(4))*units.GiB, int64(1+r.ExpFloat64()*10)*units.GiB
		j.Partition, j.LatencySensitive, j.Deferrable = []string{"a", "b", "a,b"}[r.IntN(3)], r.IntN(8) == 0, r.IntN(8) == 0
		switch r.IntN(10) {
		case 0:
			j.Nodes = new(int32(2))
		case 1:
			j.GpuShare = new(0.3)
		case 2:
			j.MemRequestBytes, j.MemWholeNode = nil, true
		case 3:
			j.GpuModelsWanted = []string{"S"}
		}
		jobs = append(jobs, j)
	}
	return jobs
}

// The engine fails a run in which a job is sent where it does not fit, or is never started.
func TestEveryPolicyFinishesRandomJobsWithinCapacity(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	for seed := range uint64(2) {
		options := simulate.Options{
			Nodes:    specs(t, "1x4,cpus=16,mem=100G,model=l", "2x2,cpus=12,mem=64G,model=s,vram=40G,partition=b", "1x2,partition=a,model=l"),
			Policies: simulate.Policies(), Busy: []float64{0.4}, Without: placement.Parts()[4*seed : 4*seed+4],
		}
		s := run(t, randomJobs(seed, 80), options)
		for _, row := range s.Rows {
			if row.Wait.MeanMs == 0 || *row.Utilisation > 1 || row.UrgentWait == nil {
				t.Errorf("seed %d: got %+v", seed, row)
			}
		}
		options.Policies, options.Without = []string{simulate.TrueSizes}, nil
		if !reflect.DeepEqual(s.Rows[len(s.Rows)-2:], run(t, randomJobs(seed, 80), options).Rows) {
			t.Errorf("seed %d: a second run differs", seed)
		}
	}
}

func TestBadSpecsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"": "must start with", "x4": "must start with", "0x4": "1 to 100000 nodes", "1x999": "at most 256 GPUs", "1,mem=512": "with M, G or T",
		"1,mem=0G": "above 0", "1,cpus=-1": "above 0", "1,cpus=NaN": "above 0", "1,speed=0": "a factor", "1,price=free": "above 0", "1,disk=1T": "the keys are", "1,model=": "no value",
	} {
		if _, err := simulate.ParseNodeSpec(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAWorkloadKeyKeepsLargerWorkFromACut(t *testing.T) {
	var jobs []*schemas.Job
	for i := range 10 {
		jobs = append(jobs, job(float64(2*i), 1, 1))
	}
	large := job(20, 1, 1)
	large.PeakMem.Bytes = 30 * units.GiB
	jobs = append(jobs, large)
	for key, want := range map[string]int{"": 1, "large": 0} {
		large.WorkloadKey = key
		s := run(t, jobs, simulate.Options{Nodes: specs(t, "1x1"), Policies: []string{simulate.Gpucast}})
		if kills := s.Rows[0].Kills; kills != want {
			t.Errorf("with the key %q, %d jobs were killed, want %d", key, kills, want)
		}
	}
}
