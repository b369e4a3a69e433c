package schemas_test

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"gpucast/schemas"
)

// fullSample sets every field that an agent's ordinary sample may have.
func fullSample() *schemas.Record {
	gpu := func(uuid string) *schemas.GpuSample {
		return &schemas.GpuSample{
			Gpu:       &schemas.Gpu{Uuid: uuid, Model: "H200 ü", CapacityBytes: new(int64(1 << 37)), ParentUuid: "P", Sliced: true},
			UsedBytes: new(int64(5)), Busy: new(0.25), UnattributedBytes: new(int64(6)), Status: "lost", PowerWatts: new(70.5), TemperatureCelsius: new(31.0),
			ClockReasons: new(uint64(4)), EccCorrected: new(int64(7)), EccUncorrected: new(int64(8)),
		}
	}
	job := func(id string, uuids ...string) *schemas.JobSample {
		j := &schemas.JobSample{JobId: id, StartMs: new(schemas.MinTimeMs), MemBytes: new(int64(9)), Ended: true, BusyCpus: new(1.5)}
		for _, uuid := range uuids {
			j.Gpus = append(j.Gpus, &schemas.JobGpu{Uuid: uuid, VramBytes: new(int64(10)), Preallocated: true})
		}
		return j
	}
	return &schemas.Record{
		Cluster: "c", TimeMs: schemas.MinTimeMs + 1, CompleteThroughMs: new(schemas.MinTimeMs + 2), Sender: &schemas.Sender{Source: "s", BootId: "b", Sequence: 3},
		Body: &schemas.Record_Sample{Sample: &schemas.Sample{
			Node: "n", IntervalMs: 4, Gpus: []*schemas.GpuSample{gpu("A"), gpu("B"), gpu("C")}, Jobs: []*schemas.JobSample{job("1", "A", "B"), job("2"), job("3", "C")},
		}},
	}
}

func encode(t testing.TB, r *schemas.Record) []byte {
	data, err := schemas.Encode(r)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func expectSameAsDecode(t *testing.T, d *schemas.Decoder, data []byte) {
	expectOutline(t, data)
	got, gotErr := d.Decode(data)
	want, wantErr := schemas.Decode(data)
	if (gotErr == nil) != (wantErr == nil) || !proto.Equal(got, want) {
		t.Fatalf("%x gives\n%v, %v\nand not\n%v, %v", data, got, gotErr, want, wantErr)
	}
}

func TestTheDecoderAgreesWithTheLibraryOnEveryChangedByte(t *testing.T) {
	var d schemas.Decoder
	data := encode(t, fullSample())
	for i := range data {
		expectSameAsDecode(t, &d, data[:i])
		for _, b := range []byte{0, 0xff, data[i] ^ 1, data[i] ^ 8, data[i] ^ 0x80} {
			changed := bytes.Clone(data)
			changed[i] = b
			expectSameAsDecode(t, &d, changed)
		}
	}
}

func TestAnOrdinarySampleIsDecodedWithoutAllocating(t *testing.T) {
	var d schemas.Decoder
	data := encode(t, fullSample())
	for range 3 {
		expectSameAsDecode(t, &d, data)
	}
	if n := testing.AllocsPerRun(10, func() { _, _ = d.Decode(data) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzDecoder(f *testing.F) {
	data, odd := encode(f, fullSample()), fullSample()
	odd.GetSample().Gpus[0].Busy, odd.GetSample().Gpus[1].Xids = new(math.NaN()), []*schemas.Xid{{Code: 79}}
	f.Add(data)
	f.Add(slices.Concat(data, data))
	f.Add(encode(f, odd))
	f.Fuzz(func(t *testing.T, changed []byte) {
		var d schemas.Decoder
		expectSameAsDecode(t, &d, data)
		expectSameAsDecode(t, &d, changed)
	})
}

func expectOutline(t *testing.T, data []byte) {
	t.Helper()
	want, err := schemas.Decode(data)
	if err != nil {
		return
	}
	got, err := schemas.Outline(data)
	if err != nil || got.Key() != want.Key() || reflect.TypeOf(got.Body) != reflect.TypeOf(want.Body) {
		t.Fatalf("%x is outlined as %v (%v), and is %v", data, got, err, want)
	}
	got.Body, want.Body = nil, nil
	if got.Cluster != want.Cluster || got.TimeMs != want.TimeMs || !proto.Equal(got.History, want.History) {
		t.Fatalf("%x has the envelope %v, and not %v", data, got, want)
	}
}

func TestAnOutlineHasTheKindAndKeyOfEveryBody(t *testing.T) {
	bodies := new(schemas.Record).ProtoReflect().Descriptor().Oneofs().ByName("body").Fields()
	for i := range bodies.Len() {
		r := &schemas.Record{Cluster: "c", TimeMs: 5}
		body := r.ProtoReflect().Mutable(bodies.Get(i)).Message()
		if node := body.Descriptor().Fields().ByName("node"); node != nil && node.Kind() == protoreflect.StringKind {
			body.Set(node, protoreflect.ValueOfString("n"))
		}
		expectOutline(t, encode(t, r))
	}
}
