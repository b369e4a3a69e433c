package schemas

import (
	"math"
	"unicode/utf8"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Decoder is [Decode] for those who read many samples. It decodes an ordinary
// one without allocating, and leaves every other record to Decode.
// The zero value is ready for use.
type Decoder struct {
	record     Record
	sender     Sender
	body       Record_Sample
	sample     Sample
	gpuSamples slab[GpuSample]
	gpus       slab[Gpu]
	jobs       slab[JobSample]
	jobGPUs    slab[JobGpu]
	jobGPUList []*JobGpu
	integers   slab[int64]
	masks      slab[uint64]
	floats     slab[float64]
	// unusual is set on meeting anything that is left to Decode, be it damage or a rare field.
	unusual bool
}

// Decode returns what the function of that name does. But a sample lasts only until
// the next call, and its text is part of data, so it lasts only while that is unchanged.
func (d *Decoder) Decode(data []byte) (*Record, error) {
	d.gpuSamples.used, d.gpus.used, d.jobs.used, d.jobGPUs.used, d.integers.used, d.masks.used, d.floats.used = 0, 0, 0, 0, 0, 0, 0
	d.jobGPUList, d.unusual = d.jobGPUList[:0], false
	if r := d.readRecord(data); !d.unusual && r.Body != nil && r.Version >= 1 && r.Version <= Version {
		return r, nil
	}
	return Decode(data)
}

// A slab hands out zeroed values from one array.
type slab[T any] struct {
	items []T
	used  int
}

func (s *slab[T]) next() *T {
	if s.used == len(s.items) {
		s.items, s.used = make([]T, 2*len(s.items)+8), 0
	}
	s.used++
	clear(s.items[s.used-1 : s.used])
	return &s.items[s.used-1]
}

func (s *slab[T]) with(value T) *T {
	item := s.next()
	*item = value
	return item
}

// A tag is a field's number shifted by three bits, and one of these.
const (
	varint    = uint64(protowire.VarintType)
	fixed64   = uint64(protowire.Fixed64Type)
	delimited = uint64(protowire.BytesType)
)

// A field is the one that a reader of a message has come to.
type field struct {
	rest        []byte
	tag, number uint64
	bytes       []byte
}

// next moves f on, and reports whether there was another field.
func (d *Decoder) next(f *field) bool {
	data := f.rest
	if len(data) == 0 || d.unusual {
		return false
	}
	n := 1
	if f.tag = uint64(data[0]); f.tag >= 0x80 {
		if f.tag, n = protowire.ConsumeVarint(data); n < 0 {
			d.unusual = true
			return false
		}
	}
	switch data = data[n:]; f.tag & 7 {
	case varint:
		f.number, n = protowire.ConsumeVarint(data)
	case fixed64:
		f.number, n = protowire.ConsumeFixed64(data)
	case delimited:
		if len(data) > 0 && data[0] < 0x80 && int(data[0]) < len(data) {
			n = 1 + int(data[0])
			f.bytes = data[1:n]
		} else {
			f.bytes, n = protowire.ConsumeBytes(data)
		}
	default:
		n = -1
	}
	if n < 0 {
		d.unusual = true
		return false
	}
	f.rest = data[n:]
	return true
}

func (d *Decoder) text(f *field) string {
	d.unusual = d.unusual || !utf8.Valid(f.bytes)
	return unsafe.String(unsafe.SliceData(f.bytes), len(f.bytes))
}

func (d *Decoder) integer(f *field) *int64 { return d.integers.with(int64(f.number)) }

func (d *Decoder) float(f *field) *float64 { return d.floats.with(math.Float64frombits(f.number)) }

func (d *Decoder) readRecord(data []byte) *Record {
	d.record = Record{}
	r := &d.record
	for f := (field{rest: data}); d.next(&f); {
		switch f.tag {
		case 1<<3 | varint:
			r.Version = uint32(f.number)
		case 2<<3 | delimited:
			r.Cluster = d.text(&f)
		case 3<<3 | varint:
			r.TimeMs = int64(f.number)
		case 4<<3 | varint:
			r.CompleteThroughMs = d.integer(&f)
		case 5<<3 | delimited:
			// A message that comes twice would have to be merged.
			d.unusual = r.Sender != nil
			r.Sender = d.readSender(f.bytes)
		case 20<<3 | delimited:
			d.unusual = r.Body != nil
			d.body.Sample, r.Body = d.readSample(f.bytes), &d.body
		default:
			d.unusual = true
		}
	}
	return r
}

func (d *Decoder) readSender(data []byte) *Sender {
	d.sender = Sender{}
	for f := (field{rest: data}); d.next(&f); {
		switch f.tag {
		case 1<<3 | delimited:
			d.sender.Source = d.text(&f)
		case 2<<3 | delimited:
			d.sender.BootId = d.text(&f)
		case 3<<3 | varint:
			d.sender.Sequence = f.number
		default:
			d.unusual = true
		}
	}
	return &d.sender
}

func (d *Decoder) readSample(data []byte) *Sample {
	d.sample = Sample{Gpus: d.sample.Gpus[:0], Jobs: d.sample.Jobs[:0]}
	s := &d.sample
	for f := (field{rest: data}); d.next(&f); {
		switch f.tag {
		case 1<<3 | delimited:
			s.Node = d.text(&f)
		case 2<<3 | varint:
			s.IntervalMs = int64(f.number)
		case 3<<3 | delimited:
			s.Gpus = append(s.Gpus, d.readGPUSample(f.bytes))
		case 4<<3 | delimited:
			s.Jobs = append(s.Jobs, d.readJob(f.bytes))
		default:
			d.unusual = true
		}
	}
	return s
}

func (d *Decoder) readGPUSample(data []byte) *GpuSample {
	g := d.gpuSamples.next()
	for f := (field{rest: data}); d.next(&f); {
		switch f.tag {
		case 1<<3 | delimited:
			d.unusual = g.Gpu != nil
			g.Gpu = d.readGPU(f.bytes)
		case 2<<3 | varint:
			g.UsedBytes = d.integer(&f)
		case 3<<3 | fixed64:
			g.Busy = d.float(&f)
		case 4<<3 | varint:
			g.UnattributedBytes = d.integer(&f)
		case 5<<3 | delimited:
			g.Status = d.text(&f)
		case 7<<3 | fixed64:
			g.PowerWatts = d.float(&f)
		case 8<<3 | fixed64:
			g.TemperatureCelsius = d.float(&f)
		case 9<<3 | varint:
			g.ClockReasons = d.masks.with(f.number)
		case 10<<3 | varint:
			g.EccCorrected = d.integer(&f)
		case 11<<3 | varint:
			g.EccUncorrected = d.integer(&f)
		default:
			d.unusual = true
		}
	}
	return g
}

func (d *Decoder) readGPU(data []byte) *Gpu {
	g := d.gpus.next()
	for f := (field{rest: data}); d.next(&f); {
		switch f.tag {
		case 1<<3 | delimited:
			g.Uuid = d.text(&f)
		case 2<<3 | delimited:
			g.Model = d.text(&f)
		case 3<<3 | varint:
			g.CapacityBytes = d.integer(&f)
		case 4<<3 | delimited:
			g.ParentUuid = d.text(&f)
		case 5<<3 | varint:
			g.Sliced = f.number != 0
		default:
			d.unusual = true
		}
	}
	return g
}

func (d *Decoder) readJob(data []byte) *JobSample {
	job, first := d.jobs.next(), len(d.jobGPUList)
	for f := (field{rest: data}); d.next(&f); {
		switch f.tag {
		case 1<<3 | delimited:
			job.JobId = d.text(&f)
		case 2<<3 | varint:
			job.StartMs = d.integer(&f)
		case 3<<3 | varint:
			job.MemBytes = d.integer(&f)
		case 4<<3 | delimited:
			d.jobGPUList = append(d.jobGPUList, d.readJobGPU(f.bytes))
		case 5<<3 | varint:
			job.Ended = f.number != 0
		default:
			d.unusual = true
		}
	}
	job.Gpus = d.jobGPUList[first:len(d.jobGPUList):len(d.jobGPUList)]
	return job
}

func (d *Decoder) readJobGPU(data []byte) *JobGpu {
	g := d.jobGPUs.next()
	for f := (field{rest: data}); d.next(&f); {
		switch f.tag {
		case 1<<3 | delimited:
			g.Uuid = d.text(&f)
		case 2<<3 | varint:
			g.VramBytes = d.integer(&f)
		case 3<<3 | varint:
			g.Preallocated = f.number != 0
		default:
			d.unusual = true
		}
	}
	return g
}
