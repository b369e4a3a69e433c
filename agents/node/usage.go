package node

import (
	"cmp"
	"errors"
	"slices"

	"gpucast/agents/gpu"
	"gpucast/internal/units"
	"gpucast/schemas"
)

const (
	// maxJobs bounds the jobs that are followed. The memory of further ones is unattributed.
	maxJobs = 2048
	// blindBytes is more than any driver or desktop keeps for itself.
	blindBytes = 2 * units.GiB
)

var errBlind = errors.New("GPU memory is in use by no process that can be seen; in a container, the agent needs the host's PID and cgroup namespaces")

// A deviceUse is one device over the open interval.
type deviceUse struct {
	*schemas.GpuSample
	busySum  float64
	busyRead int
}

func (d *deviceUse) add(r gpu.Reading) {
	d.Gpu, d.Status = r.Gpu, r.Status
	d.UsedBytes, d.Xids = schemas.Higher(d.UsedBytes, r.UsedBytes), append(d.Xids, r.Xids...)
	d.Xids = d.Xids[:min(len(d.Xids), schemas.MaxXids)]
	d.PowerWatts = r.PowerWatts
	d.TemperatureCelsius = r.TemperatureCelsius
	d.ClockReasons = r.ClockReasons
	d.EccCorrected, d.EccUncorrected = r.EccCorrected, r.EccUncorrected
	if r.Busy != nil {
		d.busySum, d.busyRead = d.busySum+*r.Busy, d.busyRead+1
	}
}

func (d *deviceUse) sample() *schemas.GpuSample {
	if d.busyRead > 0 {
		d.Busy = new(min(1, d.busySum/float64(d.busyRead)))
	}
	// The wiring goes with the inventory.
	g := d.Gpu
	d.Gpu = &schemas.Gpu{Uuid: g.Uuid, Model: g.Model, CapacityBytes: g.CapacityBytes, ParentUuid: g.ParentUuid, Sliced: g.Sliced}
	return d.GpuSample
}

// A job is one job's use of the node.
type job struct {
	key string
	tracked
	ended bool
	// memBytes is the open interval's peak.
	memBytes *int64
	// gpus has every device that the job has used.
	gpus []*jobDevice
}

type jobDevice struct {
	gpu *schemas.Gpu
	// used and peakBytes are of the open interval.
	used      bool
	peakBytes *int64
	// lastBytes is of the latest poll that listed the job.
	lastBytes    int64
	preallocated bool
}

func (j *job) poll(nowMs int64) {
	if !j.ended {
		memBytes, alive := j.read(nowMs)
		j.memBytes, j.ended = schemas.Higher(j.memBytes, memBytes), !alive
	}
}

// use notes what all of the job's processes hold on a device in one poll.
func (j *job) use(g *schemas.Gpu, vramBytes *int64) {
	i := slices.IndexFunc(j.gpus, func(d *jobDevice) bool { return d.gpu.Uuid == g.Uuid })
	if i < 0 {
		i, j.gpus = len(j.gpus), append(j.gpus, &jobDevice{gpu: g})
	}
	d := j.gpus[i]
	d.used, d.peakBytes = true, schemas.Higher(d.peakBytes, vramBytes)
	if vramBytes != nil {
		d.preallocated = d.preallocated || preallocates(d.lastBytes, *vramBytes, g.GetCapacityBytes())
		d.lastBytes = *vramBytes
	}
}

// preallocates reports whether memory went in one step from little to a share of
// the card that frameworks take by default: JAX 75%, vLLM 90 or 92%, TensorFlow
// nearly all. The margin allows for the CUDA context. vLLM loads its weights first.
func preallocates(fromBytes, toBytes, capacityBytes int64) bool {
	if capacityBytes == 0 {
		return false
	}
	from, to := float64(fromBytes)/float64(capacityBytes), float64(toBytes)/float64(capacityBytes)
	return (from < 0.1 && ((to >= 0.745 && to <= 0.78) || to >= 0.96)) || (from < 0.7 && to >= 0.88 && to <= 0.94)
}

func (j *job) close(nowMs int64) (*schemas.JobSample, []*schemas.Record) {
	sample := &schemas.JobSample{MemBytes: j.memBytes, Ended: j.ended}
	var gpus []*schemas.Gpu
	for _, d := range j.gpus {
		gpus = append(gpus, d.gpu)
		if d.used {
			sample.Gpus = append(sample.Gpus, &schemas.JobGpu{Uuid: d.gpu.Uuid, VramBytes: d.peakBytes, Preallocated: d.preallocated})
		}
		d.used, d.peakBytes = false, nil
	}
	j.memBytes = nil
	return sample, j.report(sample, gpus, nowMs)
}

// jobByKey returns the job that a source has named, or nil if there is no room for it.
func (a *Agent) jobByKey(key string, nowMs int64) *job {
	if i := slices.IndexFunc(a.jobs, func(j *job) bool { return j.key == key && !j.ended }); i >= 0 {
		return a.jobs[i]
	}
	if key == "" || len(a.jobs) >= maxJobs {
		return nil
	}
	a.jobs = append(a.jobs, &job{key: key, tracked: a.source.open(key, nowMs)})
	return a.jobs[len(a.jobs)-1]
}

// addReadings gives each process's memory to its job. What is left of a device's is unattributed.
func (a *Agent) addReadings(readings []gpu.Reading, nowMs int64) {
	owners := make(map[int]*job, len(a.owners))
	var blind error
	for _, r := range readings[:min(len(readings), schemas.MaxNodeGPUs)] {
		held := map[*job]*int64{}
		var attributedBytes int64
		for _, p := range r.Processes {
			owner := cmp.Or(owners[p.PID], a.owners[p.PID])
			if owner == nil || owner.ended {
				owner = a.jobByKey(a.source.owner(p.PID), nowMs)
			}
			if owner == nil {
				continue
			}
			owners[p.PID], held[owner] = owner, sum(held[owner], p.VRAMBytes)
			if p.VRAMBytes != nil {
				attributedBytes += *p.VRAMBytes
			}
		}
		for owner, vramBytes := range held {
			owner.use(r.Gpu, vramBytes)
		}
		d := a.device(r.Gpu.Uuid)
		d.add(r)
		if r.UsedBytes != nil {
			d.UnattributedBytes = schemas.Higher(d.UnattributedBytes, new(max(0, *r.UsedBytes-attributedBytes)))
		}
		if r.GetUsedBytes() > blindBytes && !slices.ContainsFunc(r.Processes, a.visible) {
			blind = errBlind
		}
	}
	a.owners = owners
	if a.polls%a.config.PollsPerSample == 0 {
		a.blind.Set(blind)
	}
}

func (a *Agent) visible(p gpu.Process) bool {
	return a.owners[p.PID] != nil || a.proc.command(p.PID) != ""
}

func (a *Agent) device(uuid string) *deviceUse {
	i := slices.IndexFunc(a.devices, func(d *deviceUse) bool { return d.Gpu.Uuid == uuid })
	if i < 0 {
		i, a.devices = len(a.devices), append(a.devices, &deviceUse{GpuSample: &schemas.GpuSample{}})
	}
	return a.devices[i]
}

// sum adds two amounts, either of which may be unknown.
func sum(a, b *int64) *int64 {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(*a + *b)
}
