package placement

import (
	"math"
	"slices"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	// maxOutlooks bounds the partitions with a forecast. The stalest go first.
	maxOutlooks = 2048
	// minObservedHours is how much a forecast must have learned from to be acted on.
	minObservedHours = 48

	// burstHours is how far ahead a burst is looked for.
	burstHours = 2
	// Room is kept from no job for longer than maxKeepMs, and is at most maxKeptShare of a partition.
	maxKeepMs    = schemas.HourMs
	maxKeptShare = 0.25

	// A deferrable job is put off if demand while it ran would be over busyShare of
	// the capacity, and at another time lower by calmerShare of it.
	busyShare   = 0.8
	calmerShare = 0.1
)

func (o *operator) addForecast(originMs int64, f *schemas.Forecast) {
	partition := f.Series.GetPartition()
	if f.StepMs != schemas.HourMs || f.Series.GetMetric() != schemas.Metric_METRIC_REQUESTED_GPUS || partition == "" ||
		f.ObservedSteps < minObservedHours || originMs < o.outlooks.Get(partition).GetOriginMs() || !o.config.uses(Forecast) {
		return
	}
	o.outlooks.Put(partition, &state.PlacementOutlook{OriginMs: originMs, P50: slices.Clone(f.P50), P90: slices.Clone(f.P90[:min(len(f.P90), 2*burstHours)])})
	o.outlooks.Trim(maxOutlooks, (*state.PlacementOutlook).GetOriginMs)
	if o.mix.urgentShare > 0 && len(o.queues) > 0 {
		o.soon(planTimer)
	}
}

// ahead returns what is left of a forecast's hours, from the present one on.
func (o *operator) ahead(outlook *state.PlacementOutlook, hours []float64) []float64 {
	return hours[min(int64(len(hours)), max(0, o.nowMs-outlook.GetOriginMs())/schemas.HourMs):]
}

// burst returns how many GPUs beyond those in use may soon be asked for in a job's
// partition, or 0 if that is no more than it has.
func (o *operator) burst(j *job) float64 {
	outlook := o.outlooks.Get(j.Job.HomePartition())
	high := o.ahead(outlook, outlook.GetP90())
	if len(high) == 0 {
		return 0
	}
	peak := slices.Max(high[:min(len(high), burstHours)])
	if all, free := o.ledger.GPUs(j.need.Partitions); peak > float64(all) {
		return peak - float64(all-free)
	}
	return 0
}

// keepsRoomFrom reports whether a job would take GPUs that the latency-sensitive part
// of a coming burst will need. A scheduler with an order of its own keeps none.
func (o *operator) keepsRoomFrom(j *job) bool {
	if o.mix.urgentShare == 0 || j.need.Urgent || j.need.GPUs == 0 || j.Job.Priority != nil || o.nowMs >= j.QueuedMs+maxKeepMs ||
		o.config.latestEndMs(j, o.nowMs) <= o.nowMs+schemas.HourMs {
		return false
	}
	all, free := o.ledger.GPUs(j.need.Partitions)
	kept := int(min(math.Round(o.mix.urgentShare*o.burst(j)), maxKeptShare*float64(all)))
	return kept > 0 && free-int(j.Need.Nodes*j.Need.GetGpus()) < kept
}

// quietMs returns when a deferrable job should start, or 0 if it need not wait.
func (o *operator) quietMs(j *job) int64 {
	if !j.Job.Deferrable || j.Need.GetGpus() == 0 || o.config.urgent(j.Job) {
		return 0
	}
	outlook := o.outlooks.Get(j.Job.HomePartition())
	demand := o.ahead(outlook, outlook.GetP50())
	if len(demand) == 0 {
		return 0
	}
	runMs, _ := o.config.runMs(j)
	length := int(min(schemas.Ceil(runMs, schemas.HourMs)/schemas.HourMs, int64(len(demand)+1)/2))
	during := func(from int) (mean float64) {
		for _, value := range demand[from : from+length] {
			mean += value / float64(length)
		}
		return mean
	}
	capacity, _ := o.ledger.GPUs(j.Job.Partition)
	now, lowest := during(0), during(0)
	last := min(len(demand)-length, int(o.config.MaxDelayMs/schemas.HourMs))
	for hour := 1; hour <= last; hour++ {
		lowest = min(lowest, during(hour))
	}
	if now+j.Job.GPUAmount() <= busyShare*float64(capacity) || now-lowest < calmerShare*float64(capacity) {
		return 0
	}
	// The first hour that is calm enough, or nearly the calmest.
	enough := max(busyShare*float64(capacity)-j.Job.GPUAmount(), lowest+calmerShare*float64(capacity)/2)
	hour := 0
	for during(hour) > enough {
		hour++
	}
	return schemas.Floor(o.nowMs, schemas.HourMs) + int64(hour)*schemas.HourMs
}
