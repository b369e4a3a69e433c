package schemas

import (
	"encoding/binary"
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

// A field is the one that a reader of a message has come to. It moves by
// offsets, since to store a pointer is slow while the garbage collector works.
type field struct {
	message []byte
	// end is where the field ends, and from where its bytes begin if it has any.
	from, end   int
	tag, number uint64
}

func (f *field) bytes() []byte { return f.message[f.from:f.end] }

// next moves f on, and reports whether there was another field.
func (d *Decoder) next(f *field) bool {
	data := f.message[f.end:]
	if len(data) == 0 || d.unusual {
		return false
	}
	head, n := 1, 1
	if f.tag = uint64(data[0]); f.tag >= 0x80 {
		if f.tag, head = protowire.ConsumeVarint(data); head < 0 {
			d.unusual = true
			return false
		}
	}
	switch data = data[head:]; {
	case f.tag&7 == fixed64:
		f.number, n = protowire.ConsumeFixed64(data)
	case f.tag&7 != varint && f.tag&7 != delimited:
		n = -1
	case len(data) > 0 && data[0] < 0x80:
		f.number = uint64(data[0])
	default:
		f.number, n = protowire.ConsumeVarint(data)
	}
	if n < 0 || (f.tag&7 == delimited && f.number > uint64(len(data)-n)) {
		d.unusual = true
		return false
	}
	f.end += head + n
	if f.from = f.end; f.tag&7 == delimited {
		f.end += int(f.number)
	}
	return true
}

func (d *Decoder) text(f *field) string {
	text := f.bytes()
	d.unusual = d.unusual || (!ascii(text) && !utf8.Valid(text))
	return unsafe.String(unsafe.SliceData(text), len(text))
}

// ascii is a quick test for the usual text, which is short.
func ascii(text []byte) bool {
	var all uint64
	if len(text) < 8 {
		for _, b := range text {
			all |= uint64(b)
		}
		return all < 0x80
	}
	for all = binary.LittleEndian.Uint64(text[len(text)-8:]); len(text) > 8; text = text[8:] {
		all |= binary.LittleEndian.Uint64(text)
	}
	return all&0x8080808080808080 == 0
}

func (d *Decoder) integer(f *field) *int64 { return d.integers.with(int64(f.number)) }

func (d *Decoder) float(f *field) *float64 { return d.floats.with(math.Float64frombits(f.number)) }

func (d *Decoder) readRecord(data []byte) *Record {
	d.record = Record{}
	r := &d.record
	for f := (field{message: data}); d.next(&f); {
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
			r.Sender = d.readSender(f.bytes())
		case 20<<3 | delimited:
			d.unusual = r.Body != nil
			d.body.Sample, r.Body = d.readSample(f.bytes()), &d.body
		default:
			d.unusual = true
		}
	}
	return r
}

func (d *Decoder) readSender(data []byte) *Sender {
	d.sender = Sender{}
	for f := (field{message: data}); d.next(&f); {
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
	for f := (field{message: data}); d.next(&f); {
		switch f.tag {
		case 1<<3 | delimited:
			s.Node = d.text(&f)
		case 2<<3 | varint:
			s.IntervalMs = int64(f.number)
		case 3<<3 | delimited:
			s.Gpus = append(s.Gpus, d.readGPUSample(f.bytes()))
		case 4<<3 | delimited:
			s.Jobs = append(s.Jobs, d.readJob(f.bytes()))
		default:
			d.unusual = true
		}
	}
	return s
}

func (d *Decoder) readGPUSample(data []byte) *GpuSample {
	g := d.gpuSamples.next()
	for f := (field{message: data}); d.next(&f); {
		switch f.tag {
		case 1<<3 | delimited:
			d.unusual = g.Gpu != nil
			g.Gpu = d.readGPU(f.bytes())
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
	for f := (field{message: data}); d.next(&f); {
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
	for f := (field{message: data}); d.next(&f); {
		switch f.tag {
		case 1<<3 | delimited:
			job.JobId = d.text(&f)
		case 2<<3 | varint:
			job.StartMs = d.integer(&f)
		case 3<<3 | varint:
			job.MemBytes = d.integer(&f)
		case 4<<3 | delimited:
			d.jobGPUList = append(d.jobGPUList, d.readJobGPU(f.bytes()))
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
	for f := (field{message: data}); d.next(&f); {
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
