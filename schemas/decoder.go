package schemas

// A Decoder is [Decode] for those who read many samples. It decodes an ordinary
// one without allocating, and leaves every other record to Decode.
// The zero value is ready for use.
type Decoder struct {
	in              cursor
	record          Record
	completeThrough int64
	sender          Sender
	body            Record_Sample
	sample          Sample
	gpus            arena[gpuSlot]
	jobs            arena[jobSlot]
	jobGPUs         arena[jobGPUSlot]
}

// A slot has a message and the values that it points to. Each use sets all the fields that any use does.
type (
	gpuSlot struct {
		sample                                                     GpuSample
		gpu                                                        Gpu
		capacity, used, unattributed, eccCorrected, eccUncorrected int64
		busy, power, temperature                                   float64
		clockReasons                                               uint64
	}
	jobSlot struct {
		job        JobSample
		start, mem int64
		busyCPUs   float64
	}
	jobGPUSlot struct {
		gpu  JobGpu
		vram int64
	}
)

type arena[T any] struct {
	items []T
	used  int
}

func (r *arena[T]) next() *T {
	if r.used == len(r.items) {
		r.items, r.used = make([]T, 2*len(r.items)+8), 0
	}
	r.used++
	return &r.items[r.used-1]
}

// Decode returns what the function of that name does. But a sample must not be changed, and lasts only
// until the next call. Its text is part of data, so it lasts only while that is unchanged.
// A test overwrites the input after each record, and fails if the usage stage has kept any of it.
func (d *Decoder) Decode(data []byte) (*Record, error) {
	d.in = cursor{data: data, end: len(data)}
	d.gpus.used = 0
	d.jobs.used = 0
	d.jobGPUs.used = 0
	in, r := &d.in, &d.record
	r.Version = uint32(in.number(1))
	r.Cluster = in.text(2)
	r.TimeMs = int64(in.number(3))
	r.CompleteThroughMs, r.Sender = in.integer(4, &d.completeThrough), d.readSender()
	// The sample is field 20, whose tag takes two bytes.
	if r.Version < 1 || r.Version > Version || !in.takes(20<<3|delimited) || !in.takes(1) {
		return Decode(data)
	}
	d.body.Sample, r.Body = d.readSample(), &d.body
	if in.unusual || in.at != len(data) {
		return Decode(data)
	}
	return r, nil
}

func (d *Decoder) readSender() *Sender {
	in, s := &d.in, &d.sender
	if !in.takes(5<<3 | delimited) {
		return nil
	}
	outer := in.enter()
	s.Source = in.text(1)
	s.BootId = in.text(2)
	s.Sequence = in.number(3)
	in.leave(outer)
	return s
}

func (d *Decoder) readSample() *Sample {
	in, s := &d.in, &d.sample
	outer := in.enter()
	s.Node, s.IntervalMs = in.text(1), int64(in.number(2))
	for s.Gpus = s.Gpus[:0]; in.takes(3<<3 | delimited); {
		s.Gpus = append(s.Gpus, d.gpus.next().read(in))
	}
	for s.Jobs = s.Jobs[:0]; in.takes(4<<3 | delimited); {
		s.Jobs = append(s.Jobs, d.readJob())
	}
	in.leave(outer)
	return s
}

func (slot *gpuSlot) read(in *cursor) *GpuSample {
	outer := in.enter()
	s := &slot.sample
	g := &slot.gpu
	s.Gpu = g
	if !in.takes(1<<3 | delimited) {
		in.fail()
	}
	inner := in.enter()
	g.Uuid = in.text(1)
	g.Model = in.text(2)
	g.CapacityBytes = in.integer(3, &slot.capacity)
	g.ParentUuid = in.text(4)
	g.Sliced = in.number(5) != 0
	in.leave(inner)
	s.UsedBytes = in.integer(2, &slot.used)
	s.Busy = in.float(3, &slot.busy)
	s.UnattributedBytes = in.integer(4, &slot.unattributed)
	s.Status = in.text(5)
	s.PowerWatts = in.float(7, &slot.power)
	s.TemperatureCelsius = in.float(8, &slot.temperature)
	s.ClockReasons = nil
	if in.takes(9<<3 | varint) {
		slot.clockReasons, s.ClockReasons = in.varint(), &slot.clockReasons
	}
	s.EccCorrected = in.integer(10, &slot.eccCorrected)
	s.EccUncorrected = in.integer(11, &slot.eccUncorrected)
	in.leave(outer)
	return s
}

func (d *Decoder) readJob() *JobSample {
	in, slot := &d.in, d.jobs.next()
	outer, job := in.enter(), &slot.job
	job.JobId = in.text(1)
	job.StartMs = in.integer(2, &slot.start)
	job.MemBytes = in.integer(3, &slot.mem)
	for job.Gpus = job.Gpus[:0]; in.takes(4<<3 | delimited); {
		job.Gpus = append(job.Gpus, d.jobGPUs.next().read(in))
	}
	job.Ended = in.number(5) != 0
	job.BusyCpus = in.float(6, &slot.busyCPUs)
	in.leave(outer)
	return job
}

func (slot *jobGPUSlot) read(in *cursor) *JobGpu {
	outer, g := in.enter(), &slot.gpu
	g.Uuid = in.text(1)
	g.VramBytes = in.integer(2, &slot.vram)
	g.Preallocated = in.number(3) != 0
	in.leave(outer)
	return g
}
