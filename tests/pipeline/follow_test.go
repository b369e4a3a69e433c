package pipeline

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/advice"
	"gpucast/internal/request"
	"gpucast/internal/script"
	"gpucast/internal/testkit/requesttest"
	"gpucast/internal/testkit/streamtest"
	"gpucast/internal/units"
	"gpucast/operators/jobs"
	"gpucast/operators/sizing"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
)

// A madeUpSite is a random cluster, on which a user has run a document and others like it.
type madeUpSite struct {
	t      *testing.T
	random *rand.Rand
	host   *local.Host
	nowMs  int64
	reply  *schemas.Sizing

	nodeBytes, cardBytes, maxTimeS int64
	// lastPeaks has the latest peak of each part of the document, where that very document ran last and its peaks are exact.
	lastPeaks map[int]int64
}

func newMadeUpSite(t *testing.T, random *rand.Rand) *madeUpSite {
	s := &madeUpSite{
		t: t, random: random, nowMs: streamtest.T0, lastPeaks: map[int]int64{},
		nodeBytes: 8 * units.GiB << random.IntN(6), cardBytes: 20 * units.GiB << random.IntN(3), maxTimeS: 3600 << (2 * random.IntN(6)),
	}
	stage := streams.Stage{Name: "test", Operators: []streams.Spec{jobs.New(), sizing.New(sizing.Config{})}, Key: func(*schemas.Record) (string, bool) { return "c", true }}
	s.host = local.New([]streams.Stage{stage}, func(r *schemas.Record) error {
		if r.GetRejected() != nil {
			t.Fatal(r)
		}
		s.reply = r.GetReply().GetSizing()
		return nil
	})
	for i, model := range []string{"a100", "a100", "l4"} {
		card := &schemas.Gpu{Model: model, CapacityBytes: new(s.cardBytes >> (i / 2 * 2))}
		s.send(&schemas.Record{Body: &schemas.Record_Node{Node: &schemas.Node{Name: fmt.Sprint("n", i), Cpus: new(16.0), MemBytes: &s.nodeBytes, Gpus: []*schemas.Gpu{card, card}}}})
	}
	s.send(&schemas.Record{Body: &schemas.Record_Partition{Partition: &schemas.Partition{Name: "all", IsDefault: true, MaxTimeS: &s.maxTimeS}}})
	return s
}

func (s *madeUpSite) send(r *schemas.Record) {
	r.Cluster, r.TimeMs = "c", s.nowMs
	if err := s.host.Publish(r); err != nil {
		s.t.Fatal(err)
	}
	if err := s.host.Commit(); err != nil {
		s.t.Fatal(err)
	}
}

func (s *madeUpSite) read(text []byte) *request.Document {
	document, err := request.Read(text, nil)
	if err != nil {
		s.t.Fatalf("%v in\n%s", err, text)
	}
	document.NameAfter("job7")
	return document
}

// run adds a history in which the peaks are steady, noisy or rising, and are known by script, by an edit of it, by name or by request.
func (s *madeUpSite) run(document *request.Document) {
	r := s.random
	knownBy, runs := r.IntN(8), r.IntN(25)
	noise, rise, share := []float64{0, 0.05, 0.6}[r.IntN(3)], []float64{0, 0, 0.04}[r.IntN(3)], math.Exp(-4*r.Float64())
	for run := range runs {
		for i, part := range document.Parts {
			job := proto.CloneOf(part.Job)
			job.JobId, job.User, job.ArrayRange, job.State = fmt.Sprint(run*10+i), "ann", "", schemas.StateCompleted
			switch knownBy {
			case 0:
				script.Attach(job, strings.Replace(job.Script, "--mem 3", "--mem 2", 1))
			case 1:
				job.Script, job.ScriptHash = "", ""
			case 2:
				job.Script, job.ScriptHash, job.Name = "", "", fmt.Sprint("other", run%3, strings.Repeat("x", run%2))
			}
			used := share * math.Exp(noise*r.NormFloat64()+rise*float64(run))
			limit := float64(min(s.nodeBytes, max(units.GiB, job.GetMemRequestBytes())))
			job.PeakMem = &schemas.Peak{Bytes: int64(min(1, used) * limit)}
			if used > 1 {
				job.State = schemas.StateOutOfMemory
			}
			if job.GetGpus() > 0 {
				job.GpuCapacityBytes, job.PeakVram = &s.cardBytes, &schemas.Peak{Bytes: int64(min(0.85, used) * float64(s.cardBytes))}
			}
			tookS := 1 + int64(min(1, used)*1800)
			job.SubmitMs, job.StartMs, job.CpuTimeS = new(s.nowMs), new(s.nowMs), new(used*float64(tookS))
			s.nowMs += tookS * schemas.SecondMs
			job.EndMs = new(s.nowMs)
			s.send(&schemas.Record{Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job, Unsampled: true}}})
			s.nowMs += 2 * schemas.HourMs
			if knownBy > 2 {
				s.lastPeaks[i] = job.PeakMem.Bytes
			}
		}
	}
}

func (s *madeUpSite) ask(document *request.Document) (advice.Answer, []*schemas.Sizing) {
	var sizings []*schemas.Sizing
	for _, part := range document.Parts {
		job := proto.CloneOf(part.Job)
		job.JobId, job.User, job.SubmitMs = "advice", "ann", &s.nowMs
		s.send(&schemas.Record{Body: &schemas.Record_Query{Query: &schemas.Query{Id: "q", Job: job}}})
		sizings = append(sizings, s.reply)
	}
	return advice.On(document, sizings), sizings
}

// fault returns what is wrong with the advice on one part, or "".
func (s *madeUpSite) fault(index int, job *schemas.Job, sized *schemas.Sizing) string {
	for i, most := range map[int]int64{schemas.QuantityMem: s.nodeBytes, schemas.QuantityVRAM: s.cardBytes, schemas.QuantityRunTime: s.maxTimeS, schemas.QuantityCPUs: 16} {
		switch p := schemas.Quantities[i].Estimate(sized); {
		case p == nil || p.Recommended == 0:
		case p.Confidence == schemas.ConfidenceUnknown:
			return "an unknown is advised on"
		case p.Recommended > float64(most):
			return "more is recommended than the cluster has"
		case p.Recommended > 4*p.Bound || p.Bound > p.Recommended || p.Estimate > p.Bound:
			return "the figures do not agree"
		}
	}
	asked := job.GetMemRequestBytes()
	isTooLarge := job.GetTimeLimitS() > s.maxTimeS || (asked > s.nodeBytes && job.GetTasks() <= 1)
	isTight := asked > 0 && asked < s.nodeBytes && s.lastPeaks[index] > asked*95/100
	switch {
	case isTooLarge && len(sized.Misfits) == 0:
		return "it cannot run, and is not told so"
	case isTight && len(sized.Misfits) == 0 && sized.Mem.GetRecommendedBytes() <= asked:
		return "its headroom is gone, and it is not told to ask for more"
	}
	return ""
}

// untouched reports whether every line that no edit names is still there, in order.
func untouched(before, after []byte, edits []request.Edit) bool {
	rest := slices.Collect(bytes.Lines(after))
	for i, line := range slices.Collect(bytes.Lines(before)) {
		if slices.ContainsFunc(edits, func(e request.Edit) bool { return e.Action == request.Replace && e.Line == i+1 }) {
			continue
		}
		at := slices.IndexFunc(rest, func(other []byte) bool { return bytes.Equal(line, other) })
		if at < 0 {
			return false
		}
		rest = rest[at+1:]
	}
	return true
}

func TestAdviceFitsTheClusterIsAnEditAndSettlesAtOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	edited := 0
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 17))
		s := newMadeUpSite(t, random)
		text := []byte([]func(*rand.Rand) string{requesttest.Script, requesttest.Script, requesttest.Manifest}[seed%3](random))
		document := s.read(text)
		s.run(document)
		answer, sizings := s.ask(document)
		for i, part := range document.Parts {
			if fault := s.fault(i, part.Job, sizings[i]); fault != "" {
				t.Fatalf("seed %d: %s: %v\n%s", seed, fault, sizings[i], text)
			}
			if len(sizings[i].Misfits) > 0 && !strings.Contains(answer.Warnings[0], "cannot run") {
				t.Fatalf("seed %d: the misfit does not come first: %q", seed, answer.Warnings)
			}
		}
		if !untouched(text, answer.Edited(), answer.Edits) {
			t.Fatalf("seed %d: other lines changed:\n%s\n%s", seed, text, answer.Edited())
		}
		if again, _ := s.ask(s.read(answer.Edited())); len(again.Edits) > 0 {
			t.Fatalf("seed %d:\n%s\nwas told\n%s\nand then\n%s", seed, text, answer.Text(), again.Text())
		}
		edited += min(1, len(answer.Edits))
	}
	if edited < 200 {
		t.Errorf("only %d documents were edited", edited)
	}
}
