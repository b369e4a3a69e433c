package placement_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/testkit/streamtest"
	"gpucast/operators/placement"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
)

// A stream is like a rig, but is restored only when a test says.
type stream struct {
	seer
	t      testing.TB
	stages []streams.Stage
	host   *local.Host
	nowMs  int64
	out    []*schemas.Record
	// advice has the last placement of each job.
	advice map[string]*schemas.Placement
}

func newStream(t testing.TB, config placement.Config) *stream {
	s := &stream{t: t, seer: seer{sizings: map[string]*schemas.Sizing{}}, nowMs: streamtest.T0, advice: map[string]*schemas.Placement{}}
	s.stages = []streams.Stage{{Name: "test", Operators: s.operators(config), Key: func(*schemas.Record) (string, bool) { return "c", true }}}
	s.host = local.New(s.stages, s.take)
	return s
}

func (s *stream) take(r *schemas.Record) error {
	if r.GetRejected() != nil {
		return fmt.Errorf("rejected: %s", r.GetRejected().Reason)
	}
	s.out = append(s.out, r)
	if r.GetPlacement() != nil {
		s.advice[r.GetPlacement().JobId] = r.GetPlacement()
	}
	return nil
}

func (s *stream) send(r *schemas.Record) {
	r.Cluster, r.TimeMs, r.CompleteThroughMs = "c", s.nowMs, new(s.nowMs)
	if err := s.host.Publish(r); err != nil {
		s.t.Fatal(err)
	}
}

func (s *stream) job(j *schemas.Job) {
	s.send(&schemas.Record{Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: j, Unsampled: true}}})
}

func (s *stream) restore() {
	err := s.host.Commit()
	if err == nil {
		s.host, err = local.Restore(s.stages, s.take, s.host.Snapshot())
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

// A site is a random cluster, with books of its own.
type site struct {
	*stream
	random *rand.Rand
	// An unruly site also starts jobs where it likes, and changes its nodes.
	unruly           bool
	nodes            map[string]*schemas.Node
	pending, running []*schemas.Job
	// held has what each running job was started with.
	held      map[string]*schemas.Placement
	submitted int
}

func newSite(t *testing.T, seed uint64, unruly bool) *site {
	s := &site{
		stream: newStream(t, sharing), random: rand.New(rand.NewPCG(seed, 0)), unruly: unruly,
		nodes: map[string]*schemas.Node{}, held: map[string]*schemas.Placement{},
	}
	for i := range 4 {
		s.setNode(fmt.Sprint("n", i))
	}
	return s
}

func oneOf[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

func (s *site) setNode(name string) {
	n := node(name, oneOf(s.random, 1, 2, 4), oneOf(s.random, "a", "b"))
	n.Partitions, n.Unavailable = oneOf(s.random, []string{"p"}, []string{"p"}, []string{"q"}, []string{"p", "q"}), s.unruly && s.random.IntN(4) == 0
	for _, g := range n.Gpus {
		g.CapacityBytes = new(oneOf[int64](s.random, 40_000, 100_000, 100_000))
	}
	s.nodes[name] = n
	s.send(&schemas.Record{Body: &schemas.Record_Node{Node: n}})
}

func (s *site) submit() {
	r := s.random
	s.submitted++
	j := job(fmt.Sprint(s.submitted), oneOf[int32](r, 0, 1, 1, 1, 1, 2, 4), r.Int64N(4))
	j.SubmitMs, j.Partition, j.Nodes = new(s.nowMs), oneOf(r, "p", "p", "q", "p,q"), new(oneOf[int32](r, 1, 1, 1, 1, 2))
	j.Cpus, j.MemRequestBytes, j.GpuShare = new(float64(1+r.IntN(12))), new(1+r.Int64N(400)), oneOf(r, nil, nil, nil, new(0.3), new(0.5))
	j.LatencySensitive, j.GpuModelsWanted = r.IntN(6) == 0, oneOf(r, nil, nil, nil, []string{"a"})
	s.sizings[j.JobId] = oneOf(r, nil, light(1+r.Int64N(70_000), r.Float64()), light(1+r.Int64N(20_000), 0.3))
	s.pending = append(s.pending, j)
	s.job(j)
}

func (s *site) start(j *schemas.Job) {
	p := s.advice[j.JobId]
	if s.unruly && s.random.IntN(3) == 0 {
		p = &schemas.Placement{Need: p.Need}
		for _, i := range s.random.Perm(len(s.nodes))[:*j.Nodes] {
			p.Slots = append(p.Slots, &schemas.Slot{Node: fmt.Sprint("n", i)})
		}
	}
	if len(p.Slots) == 0 {
		return
	}
	for _, slot := range p.Slots {
		j.NodeList = append(j.NodeList, slot.Node)
	}
	j.StartMs, s.held[j.JobId] = new(s.nowMs), p
	s.pending, s.running = slices.DeleteFunc(s.pending, func(other *schemas.Job) bool { return other == j }), append(s.running, j)
	s.job(j)
}

func (s *site) end(list *[]*schemas.Job) {
	if len(*list) > 0 {
		i := s.random.IntN(len(*list))
		j := (*list)[i]
		j.EndMs, *list = new(s.nowMs), slices.Delete(*list, i, i+1)
		delete(s.held, j.JobId)
		s.job(j)
	}
}

func (s *site) step() {
	switch n := s.random.IntN(20); {
	case n < 5:
		s.submit()
	case n < 13 && len(s.pending) > 0:
		s.start(oneOf(s.random, s.pending...))
	case n < 15:
		s.end(&s.running)
	case n == 15:
		s.end(&s.pending)
	case n == 16 && s.unruly:
		s.setNode(fmt.Sprint("n", s.random.IntN(len(s.nodes))))
	default:
		s.nowMs += s.random.Int64N(20 * minute)
		s.send(&schemas.Record{Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}})
	}
}

// check returns how the advice that stands is at fault. A node that has a reservation must hold it and all that runs there.
// An unruly site does not say which GPUs its jobs have, so there only the reservations are held against each GPU.
func (s *site) check(advice map[string]*schemas.Placement) error {
	type load struct{ cpuMilli, memBytes, milli, vramBytes, shared, urgent int64 }
	loads, reservedOn := map[string]load{}, map[string]bool{}
	for _, j := range slices.Concat(s.pending, s.running) {
		p, waits := cmp.Or(s.held[j.JobId], advice[j.JobId]), j.StartMs == nil
		if waits && p.GetExpiresMs() < s.nowMs+minute {
			return fmt.Errorf("job %s has no advice that lasts: %v", j.JobId, p)
		}
		if waits && len(p.Slots) != int(*j.Nodes) && (len(p.Slots) > 0 || p.Verdict == schemas.Verdict_VERDICT_PLACED) {
			return fmt.Errorf("job %s has only some of its nodes: %v", j.JobId, p)
		}
		for _, slot := range p.Slots {
			n, l := s.nodes[slot.Node], loads[slot.Node]
			loads[slot.Node] = load{cpuMilli: l.cpuMilli + p.Need.GetCpuMilli(), memBytes: l.memBytes + p.Need.GetMemBytes()}
			reservedOn[slot.Node] = reservedOn[slot.Node] || waits
			if !waits && s.unruly {
				continue
			}
			if n.Unavailable || len(slot.Gpus) != int(p.Need.GetGpus()) || (j.Partition != "p,q" && !slices.Contains(n.Partitions, j.Partition)) {
				return fmt.Errorf("job %s may not have %v", j.JobId, slot)
			}
			for _, i := range slot.Gpus {
				g := loads[n.Gpus[i].Uuid]
				g.milli, g.vramBytes = g.milli+int64(p.Need.GpuMilli), g.vramBytes+p.Need.GetVramBytes()
				if p.Need.Shared {
					g.shared++
				} else if j.LatencySensitive {
					g.urgent++
				}
				loads[n.Gpus[i].Uuid] = g
				if g.milli > 1000 || g.vramBytes > *n.Gpus[i].CapacityBytes || g.shared*g.urgent > 0 ||
					(j.GpuModelsWanted != nil && n.Gpus[i].Model != "a") {
					return fmt.Errorf("GPU %s has %+v with job %s", n.Gpus[i].Uuid, g, j.JobId)
				}
			}
		}
	}
	for name, reserved := range reservedOn {
		if l := loads[name]; (reserved || !s.unruly) && (l.cpuMilli > 32_000 || l.memBytes > 1000) {
			return fmt.Errorf("node %s has %+v", name, l)
		}
	}
	return nil
}

func TestAdviceNeverExceedsCapacityOrRunsOut(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	for seed := range uint64(40) {
		s := newSite(t, seed, seed%2 == 1)
		for step := range 400 {
			s.step()
			if err := s.check(s.advice); err != nil {
				t.Fatalf("seed %d, step %d: %v", seed, step, err)
			}
		}
	}
}

func TestTheCheckCatchesAGPUThatIsGivenTwice(t *testing.T) {
	s := newSite(t, 0, false)
	for _, id := range []string{"a", "b"} {
		j := job(id, 1, 0)
		j.SubmitMs, j.Nodes, j.Partition, s.pending = new(s.nowMs), new(int32(1)), "p,q", append(s.pending, j)
		s.job(j)
	}
	forged := maps.Clone(s.advice)
	forged["b"] = forged["a"]
	if s.check(s.advice) != nil || s.check(forged) == nil {
		t.Errorf("got %v, and forged %v", s.check(s.advice), s.check(forged))
	}
}

func TestARestoreChangesNoResult(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	for seed := range uint64(8) {
		steady, restored := newSite(t, seed, true), newSite(t, seed, true)
		for step := range 400 {
			steady.step()
			restored.step()
			if step%7 == 0 {
				restored.restore()
			}
		}
		for i, want := range steady.out {
			if !proto.Equal(restored.out[i], want) {
				t.Fatalf("seed %d: result %d is\n%v\nwant\n%v", seed, i, restored.out[i], want)
			}
		}
	}
}

func TestNothingIsKeptOfJobsThatHaveEnded(t *testing.T) {
	s := newSite(t, 1, true)
	for range 400 {
		s.step()
	}
	for len(s.pending)+len(s.running) > 0 {
		s.end(&s.pending)
		s.end(&s.running)
	}
	s.restore()
	if !slices.ContainsFunc(s.host.Snapshot()["test"], func(c streams.Change) bool { return c.Key == "c\x00placement.nodes\x00n0" }) {
		t.Fatal("the state has no node")
	}
	for _, c := range s.host.Snapshot()["test"] {
		if strings.Contains(c.Key, "placement.jobs") || strings.Contains(c.Key, "placement\x00j") {
			t.Errorf("%q is kept", c.Key)
		}
	}
}
