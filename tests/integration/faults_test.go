//go:build integration

package integration

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"gpucast/agents/fleet"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

var (
	faultCount = flag.Int("faults", 14, "how many faults TestFaults injects")
	faultSeed  = flag.Uint64("seed", 1, "seed of its input and its faults")
)

const (
	// sessionTimeout is short so that many faults fit in little time.
	sessionTimeout = 2 * time.Second
	// Each fault falls within one round of input.
	roundMs      = 20 * kit.Minute
	roundLength  = 1500 * time.Millisecond
	warmUpRounds = 4
	maxWorkers   = 3
)

// A trial feeds a deployment three clusters' events while faults are injected.
type trial struct {
	*rig.Deployment
	random  *rand.Rand
	workers []*rig.Process
	fleets  []fleet.Config
	// rounds holds all the input, of which those before next have been sent.
	rounds [][]*schemas.Record
	next   int
	junk   int
}

func newTrial(d *rig.Deployment, seed uint64, faults int) *trial {
	tr := &trial{Deployment: d, random: rand.New(rand.NewPCG(seed, 0)), rounds: make([][]*schemas.Record, warmUpRounds+faults)}
	for _, name := range []string{"north", "south", "west"} {
		c := fleet.Config{Cluster: name, Seed: tr.random.Uint64(), Nodes: 6, GPUsPerNode: 4, Partitions: 2, IntervalMs: kit.Minute, JobMs: 8 * kit.Minute}
		for r := range c.Live(streamtest.T0, streamtest.T0+int64(len(tr.rounds))*roundMs) {
			round := min(int(max(0, r.TimeMs-streamtest.T0)/roundMs), len(tr.rounds)-1)
			tr.rounds[round] = append(tr.rounds[round], r)
		}
		tr.fleets = append(tr.fleets, c)
	}
	for _, round := range tr.rounds {
		slices.SortStableFunc(round, func(a, b *schemas.Record) int { return cmp.Compare(a.TimeMs, b.TimeMs) })
	}
	// Each cluster also gets an import behind its clock, so that rebuilds are cut short too.
	for i, c := range tr.fleets {
		round := &tr.rounds[warmUpRounds+(i+1)*faults/4]
		*round = slices.AppendSeq(*round, c.History(streamtest.T0-2*schemas.DayMs, streamtest.T0))
	}
	d.Ensure(topics.Options{SamplePartitions: 4, JobPartitions: 3})
	tr.add()
	tr.add()
	// Whether an hour has a series of busy GPUs at all depends on the stages keeping pace, until it has had one.
	for range warmUpRounds {
		tr.sendRound(tr.next, 0)
		tr.next++
		tr.Settle("usage", "cluster")
	}
	return tr
}

// sendRound spreads a round over some time. Sent again, it has the same sequence numbers.
func (tr *trial) sendRound(round int, length time.Duration) {
	publisher := kit.NewPublisher(tr.T, tr.Broker, fmt.Sprint("round ", round))
	defer publisher.Close()
	began := time.Now()
	for i, r := range tr.rounds[round] {
		due := began.Add((length * time.Duration(i) / time.Duration(len(tr.rounds[round]))).Truncate(10 * time.Millisecond))
		check(publisher.AddAt(tr.T.Context(), r, due))
	}
	check(publisher.Flush(tr.T.Context()))
}

func (tr *trial) add() {
	p := tr.Serve("--session-timeout", sessionTimeout.String())
	p.Await("starting")
	tr.workers = append(tr.workers, p)
}

// take removes a worker from the list.
func (tr *trial) take() *rig.Process {
	i := tr.random.IntN(len(tr.workers))
	p := tr.workers[i]
	tr.workers = slices.Delete(tr.workers, i, i+1)
	if !p.Alive() {
		tr.T.Fatalf("a worker exited by itself:\n%s", p.Log())
	}
	return p
}

func (tr *trial) pause(least, most time.Duration) {
	time.Sleep(least + time.Duration(tr.random.Int64N(int64(most-least))))
}

// halt stops a worker. Transactions are short, so two times in three it tries for a while to catch one that is open.
func (tr *trial) halt(p *rig.Process) *rig.Process {
	for tries := min(1, tr.random.IntN(3)) * 25; ; tries-- {
		p.Signal(syscall.SIGSTOP)
		if tries == 0 || tr.stuck() {
			return p
		}
		p.Signal(syscall.SIGCONT)
		time.Sleep(time.Duration(10+tries) * time.Millisecond)
	}
}

// stuck reports whether a transaction is open and stays so.
func (tr *trial) stuck() bool {
	changelogs := []string{tr.Conn.Name(topics.UsageChangelog), tr.Conn.Name(topics.ClusterChangelog)}
	ends, _ := tr.Admin.ListEndOffsets(tr.T.Context(), changelogs...)
	time.Sleep(20 * time.Millisecond)
	decided, _ := tr.Admin.ListCommittedOffsets(tr.T.Context(), changelogs...)
	open := false
	decided.Each(func(o kadm.ListedOffset) {
		open = open || (o.Err == nil && o.Offset < ends[o.Topic][o.Partition].Offset)
	})
	return open
}

var faults = map[string]func(*trial){
	"kill -9 a worker": func(tr *trial) {
		tr.halt(tr.take()).Kill()
		if len(tr.workers) < 2 {
			tr.add()
		}
	},
	"add a worker": func(tr *trial) {
		tr.add()
		if len(tr.workers) > maxWorkers {
			tr.take().Stop()
		}
	},
	"remove a worker": func(tr *trial) {
		tr.take().Stop()
		if len(tr.workers) == 0 {
			tr.add()
		}
	},
	// Always past the session timeout, and sometimes past the transaction's.
	"freeze a worker": func(tr *trial) {
		p := tr.halt(tr.take())
		if len(tr.workers) == 0 {
			tr.add()
		}
		tr.pause(sessionTimeout+time.Second, 8*time.Second)
		p.Signal(syscall.SIGCONT)
		tr.workers = append(tr.workers, p)
	},
	"restart the broker": func(tr *trial) {
		p := tr.halt(tr.workers[0])
		restart := tr.Crash("kafka")
		p.Signal(syscall.SIGCONT)
		restart()
	},
	"restart ClickHouse": func(tr *trial) { tr.Crash("clickhouse")() },
	"send input twice": func(tr *trial) {
		tr.sendRound(tr.next-1, 0)
		tr.Produce([]string{topics.Samples, topics.Jobs}[tr.junk%2], "junk", []byte("not a record"))
		tr.junk++
	},
}

// inject sends the next round, and injects a fault in the middle of it.
func (tr *trial) inject(name string) {
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		tr.sendRound(tr.next, roundLength)
	}()
	tr.pause(100*time.Millisecond, roundLength/2)
	faults[name](tr)
	<-sent
	// Mostly the next fault should meet tasks at work, but sometimes tasks that are still recovering.
	tr.next++
	if tr.random.IntN(4) > 0 {
		tr.Settle("usage", "cluster")
	}
}

// cleanRun returns the results of the input sent once, with no faults.
func (tr *trial) cleanRun() (results []*schemas.Record, gpuSamples int) {
	host := kit.NewLocalHost(tr.T.(*testing.T))
	for _, r := range slices.Concat(tr.rounds[:tr.next]...) {
		host.Send(r)
		gpuSamples += len(r.GetSample().GetGpus())
	}
	return host.Results(), gpuSamples
}

// outcome lists what must not depend on timing: every result's id, each attempt's phase and peaks, and each hour's requested GPUs.
func outcome(results []*schemas.Record) map[string]string {
	facts := map[string]string{}
	for id, a := range kit.Latest(kit.Only(results, (*schemas.Record).GetAttempt)) {
		facts["jobs "+id] = fmt.Sprint(a.Phase, a.Job.PeakMem.GetBytes(), a.Job.PeakVram.GetBytes())
	}
	for id, w := range kit.Latest(kit.Only(results, (*schemas.Record).GetDemandWindow)) {
		facts["demand "+id] = "busy"
		if w.Series.Metric == kit.Requested {
			facts["demand "+id] = fmt.Sprintf("%t %.6f", w.Value != nil, w.GetValue())
		}
	}
	for _, r := range results {
		for view, id := range map[string]string{"sizings": r.GetSizing().GetId(), "placements": r.GetPlacement().GetId(), "forecasts": r.GetForecast().GetId()} {
			if id != "" {
				facts[view+" "+id] = "there"
			}
		}
	}
	return facts
}

func idsOf(facts map[string]string, view string) []string {
	var ids []string
	for key := range facts {
		if id, ok := strings.CutPrefix(key, view+" "); ok {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// verify checks the stages, then ClickHouse and the public topics.
func (tr *trial) verify() {
	t := tr.T
	tr.Settle(rig.AllGroups...)
	if err := kit.ReadLedger(t, tr.Broker).Audit(); err != nil {
		t.Error(err)
	}
	results := kit.CommittedResults(tr.Broker)
	clean, gpuSamples := tr.cleanRun()
	all := outcome(results)
	got, want := maps.Clone(all), outcome(clean)
	// A 5-minute forecast is left out when the nodes' windows come too late for it.
	for _, facts := range []map[string]string{got, want} {
		maps.DeleteFunc(facts, func(key, _ string) bool { return strings.HasSuffix(key, "/5m") })
	}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if got[key] != want[key] {
			t.Fatalf("%s is %q, and in a clean run %q", key, got[key], want[key])
		}
	}
	if rejected := len(kit.Only(results, (*schemas.Record).GetRejected)); len(got) != len(want) || rejected != tr.junk {
		t.Errorf("%d results and %d rejections, and in a clean run %d and %d", len(got), rejected, len(want), tr.junk)
	}
	for _, view := range []string{"jobs", "demand", "sizings", "placements", "forecasts"} {
		if ids := idsOf(all, view); len(ids) == 0 {
			t.Errorf("there are no %s to compare", view)
		} else {
			tr.ExpectSQL("SELECT id FROM "+view+" ORDER BY id", strings.Join(ids, "\n"))
		}
	}
	var peakBytes int64
	for _, a := range kit.Latest(kit.Only(clean, (*schemas.Record).GetAttempt)) {
		peakBytes += a.Job.PeakMem.GetBytes()
	}
	tr.ExpectSQL("SELECT (SELECT sum(peak_mem_bytes) FROM jobs), (SELECT count() FROM samples), (SELECT count() FROM rejected)", peakBytes, gpuSamples, tr.junk)
	for _, topic := range []string{topics.Forecasts, topics.Placements} {
		if ids := kit.DistinctIDs(kit.Values(tr.Read(topic))); !slices.Equal(ids, idsOf(all, topic)) {
			t.Errorf("%s has %d ids, and the results %d", topic, len(ids), len(idsOf(all, topic)))
		}
	}
	t.Logf("checked %d results, %d distinct ids and %d GPU samples; %d transactions had been aborted",
		len(results), len(want), gpuSamples, tr.aborts())
}

func (tr *trial) aborts() int {
	n := 0
	for _, r := range slices.Concat(tr.ReadWithMarkers(topics.UsageChangelog), tr.ReadWithMarkers(topics.ClusterChangelog)) {
		// A marker's key is its version, then 0 for an abort.
		if r.Attrs.IsControl() && r.Key[3] == 0 {
			n++
		}
	}
	return n
}

func TestFaults(t *testing.T) {
	tr := newTrial(rig.NewDeployment(t), *faultSeed, *faultCount)
	// Every kind comes once before any comes again.
	var deck []string
	counts := map[string]int{}
	for i := range *faultCount {
		if len(deck) == 0 {
			deck = slices.Sorted(maps.Keys(faults))
			tr.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		began := time.Now()
		tr.inject(deck[0])
		t.Logf("fault %d: %s (%.1f s)", i+1, deck[0], time.Since(began).Seconds())
		counts[deck[0]]++
		deck = deck[1:]
	}
	tr.verify()
	for len(tr.workers) > 0 {
		tr.take().Stop()
	}
	t.Log(counts)
}

// The planted fault is a restore that forgets which attempts it has seen. It does no harm until a worker dies.
func TestFaultsCatchAPlantedOne(t *testing.T) {
	const path, line = "streams/kafka/restore.go", "changes = append(changes, streams.Change{Key: key, Value: value})"
	source := string(must(os.ReadFile("../../" + path)))
	if !strings.Contains(source, line) {
		t.Fatalf("%s no longer has the line to plant the fault in", path)
	}
	d := rig.NewDeployment(t)
	d.Binary = rig.Build("faulty", "gpucast", map[string]string{path: strings.Replace(source, line, `if !bytes.Contains([]byte(key), []byte("jobs.attempts")) {`+line+"}", 1)})
	tr := newTrial(d, 1, 1)
	for len(tr.workers) > 0 {
		tr.take().Kill()
	}
	tr.add()
	tr.inject("send input twice")
	if err := kit.ReadLedger(t, tr.Broker).Audit(); err == nil || !strings.Contains(err.Error(), "from cluster/") {
		t.Errorf("the audit gave %v", err)
	}
	if clean, _ := tr.cleanRun(); maps.Equal(outcome(kit.CommittedResults(tr.Broker)), outcome(clean)) {
		t.Error("the outcome equals a clean run's")
	}
}
