package kit

import (
	"fmt"
	"testing"

	"gpucast/agents/files"
	"gpucast/internal/testkit/streamtest"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// FleetPrices go with [Followers].
const FleetPrices = "large=4,small=1,cpu=0.5,mem=0.25G"

// Saved is what a fleet's users know that they did, worked out from their jobs alone.
type Saved struct {
	ByHand, ByAdapter, Killed                         int
	RAMGiBHours, CPUHours, GPUHours, Cost, KilledCost float64
}

// Followers returns a fleet whose users each run one 2-hour job a day, and some of whom take the advice on it from the tenth day on:
// ann on RAM, bob on CPUs and cat on the card. An adapter cuts dan's RAM. eve takes the advice on RAM and then outgrows it.
// fay ignores it, and gus halves his request for reasons of his own.
func Followers(t testing.TB) (*files.Input, Saved) {
	const days, firstFollowed, hours = 16, 10, 2
	const asked, large, small = 64 * units.GiB, 80 * units.GiB, 20 * units.GiB
	var saved Saved
	in := &files.Input{}
	for i, model := range []string{"large", "small"} {
		bytes := []int64{large, small}[i]
		node := &schemas.Node{Name: model, Cpus: new(256.0), MemBytes: new(1024 * units.GiB)}
		for range 8 {
			node.Gpus = append(node.Gpus, &schemas.Gpu{Model: model, CapacityBytes: &bytes})
		}
		in.Nodes = append(in.Nodes, node)
	}
	advice := map[string]*schemas.Sizing{}
	for day := range int64(days) {
		if day == firstFollowed {
			for _, sizing := range Only(Run(t, in), (*schemas.Record).GetSizing) {
				advice[sizing.JobId[:3]] = sizing
			}
		}
		for i, user := range []string{"ann", "bob", "cat", "dan", "eve", "fay", "gus"} {
			submitMs := day*schemas.DayMs + int64(i)*Minute
			job := &schemas.Job{
				JobId: fmt.Sprint(user, day), User: user, Account: []string{"vision", "nlp"}[i%2], Name: "train", Script: "python " + user + ".py", State: schemas.StateCompleted,
				SubmitMs: streamtest.At(submitMs), StartMs: streamtest.At(submitMs + Minute), EndMs: streamtest.At(submitMs + Minute + hours*Hour),
				Cpus: new(16.0), Gpus: new(int32(1)), GpuModelsWanted: []string{"large"}, GpuModel: "large", GpuCapacityBytes: new(large), MemRequestBytes: new(asked),
				PeakMem: &schemas.Peak{Bytes: 4 * units.GiB}, PeakVram: &schemas.Peak{Bytes: 5 * units.GiB}, CpuTimeS: new(2.0 * hours * 3600), GpuBusy: new(0.5), GpuEnergyJ: new(3.6e6),
			}
			in.Jobs = append(in.Jobs, job)
			if day >= firstFollowed {
				saved.follow(job, advice[user], day == days-1)
			}
		}
	}
	return in, saved
}

// follow changes a job as its user would, and keeps the account.
func (s *Saved) follow(job *schemas.Job, advice *schemas.Sizing, isLast bool) {
	const hours = 2
	asked := *job.MemRequestBytes
	// People round up to whole GiB.
	ram := schemas.Ceil(advice.Mem.GetRecommendedBytes(), units.GiB)
	freedRAM := float64((asked-ram)/units.GiB) * hours
	switch job.User {
	case "ann", "eve":
		s.ByHand++
		job.MemRequestBytes = &ram
		if job.User == "eve" && isLast {
			job.State, job.PeakMem.Bytes = schemas.StateOutOfMemory, ram
			s.Killed++
			s.KilledCost += hours * (4 + 16*0.5 + float64(ram/units.GiB)*0.25)
			return
		}
		s.RAMGiBHours += freedRAM
		s.Cost += freedRAM * 0.25
	case "bob":
		s.ByHand++
		job.Cpus = new(float64(advice.Cpus.GetRecommended()))
		s.CPUHours += (16 - *job.Cpus) * hours
		s.Cost += (16 - *job.Cpus) * hours * 0.5
	case "cat":
		s.ByHand++
		card := advice.SmallestGpu
		job.GpuModelsWanted, job.GpuModel, job.GpuCapacityBytes = []string{card.RequestName}, card.Model, &card.CapacityBytes
		s.GPUHours += 0.75 * hours
		s.Cost += (4 - 1) * hours
	case "dan":
		s.ByAdapter++
		job.Cut, job.MemRequestBytes = &schemas.Cut{FromBytes: asked, ToBytes: ram}, &ram
		s.RAMGiBHours += freedRAM
		s.Cost += freedRAM * 0.25
	case "gus":
		job.MemRequestBytes = new(asked / 2)
	}
}
