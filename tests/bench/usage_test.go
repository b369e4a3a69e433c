//go:build integration

package bench

import (
	"cmp"
	"crypto/sha256"
	"flag"
	"maps"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/agents/fleet"
	"gpucast/internal/kafka/topics"
	"gpucast/schemas"
	"gpucast/tests/internal/rig"
)

var (
	benchMinutes = flag.Int64("minutes", 10, "how many minutes of samples BenchmarkUsage measures, after 5 to warm up")
	peerFlags    = flag.String("peer-flags", "-XX:+UseSerialGC -Xmx512m", "the JVM's flags for the Kafka Streams peer")
	peerStore    = flag.String("peer-store", "memory", "the peer's state store: memory or rocksdb")
)

// BenchmarkUsage gives the same samples to the usage stage, to Kafka Streams and to two readers that only decode them.
// Each has a process of its own and works alone. What is measured is its CPU time for a backlog, once it is warm.
func BenchmarkUsage(b *testing.B) {
	classPath := strings.TrimSpace(string(must(exec.CommandContext(b.Context(), "peer/build.sh").Output())))
	d, ceiling := rig.NewDeployment(b), rig.Build("ceiling", "../tests/bench/ceiling", nil)
	layout := d.Ensure(topics.Options{})
	samples, peerOutput := layout[topics.Samples].Name, d.Conn.Name("peer.jobs")
	must(d.Admin.CreateTopic(b.Context(), 1, 1, nil, peerOutput))
	contenders := []struct {
		group string
		start func() *rig.Process
	}{
		{"usage", func() *rig.Process { return d.Start("serve", "--roles", "usage") }},
		{"peer", func() *rig.Process {
			return d.StartProgram("java", append(strings.Fields(*peerFlags), "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classPath,
				"Peer", rig.Stack.Kafka, d.Conn.Name("peer"), samples, peerOutput, b.TempDir(), *peerStore)...)
		}},
		{"tuned", func() *rig.Process {
			return d.StartProgram(ceiling, rig.Stack.Kafka, samples, d.Conn.Name("tuned"), "tuned")
		}},
		{"stock", func() *rig.Process {
			return d.StartProgram(ceiling, rig.Stack.Kafka, samples, d.Conn.Name("stock"), "stock")
		}},
	}

	const warmUpMs = 5 * schemas.MinuteMs
	fromMs := time.Date(2026, 3, 3, 12, 0, 0, 0, time.UTC).UnixMilli()
	warm, all := produceSamples(d, benchFleet(), fromMs, fromMs+warmUpMs, fromMs+warmUpMs+*benchMinutes*schemas.MinuteMs)
	rates, peaks := map[string]float64{}, map[string]float64{}
	for _, c := range contenders {
		p := c.start()
		from, fromCPU := awaitRecords(d, c.group, p, warm), cpuSeconds(p)
		awaitRecords(d, c.group, p, all)
		peakMB := peakMB(p)
		// The stop counts, since gpucast stores its state then.
		p.Signal(syscall.SIGTERM)
		<-p.Exited
		cpuSeconds := (p.Command.ProcessState.UserTime() + p.Command.ProcessState.SystemTime()).Seconds()
		rates[c.group], peaks[c.group] = 8*float64(all-from)/(cpuSeconds-fromCPU), peakMB
		if from > (warm+3*all)/4 {
			b.Logf("%s was too quick to be measured well; raise -minutes", c.group)
		}
		b.ReportMetric(rates[c.group], c.group+"-samples/cpu-s")
		b.ReportMetric(peaks[c.group], c.group+"-MB")
	}

	ours, theirs := outputsByNode(d.Read(topics.Jobs)), outputsByNode(d.Read("peer.jobs"))
	if len(ours) != *benchNodes || !maps.Equal(ours, theirs) {
		b.Errorf("the outputs differ: gpucast's are of %d nodes, and the peer's of %d", len(ours), len(theirs))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(topicBytes(d, topics.UsageChangelog)/topicBytes(d, topics.Samples)*float64(all)/float64(all-warm), "changelog-B/input-B")
	b.ReportMetric(topicBytes(d, topics.Samples)/float64(8*all), "input-B/sample")
	atLeast(b, "x-peer's-speed", rates["usage"]/rates["peer"], 3)
	b.ReportMetric(peaks["peer"]/peaks["usage"], "x-less-memory")
	atLeast(b, "%-of-stock", 100*rates["usage"]/rates["stock"], 40)
	b.ReportMetric(100*rates["usage"]/rates["tuned"], "%-of-tuned")
}

// produceSamples publishes a fleet's samples, each node as its own sender. It returns how many are before midMs, and how many there are.
func produceSamples(d *rig.Deployment, f fleet.Config, fromMs, midMs, untilMs int64) (before, all int64) {
	// A batch has about 30 records, like those of 'gpucast fleet'.
	client := must(d.Conn.Franz(d.T.Context(), kgo.ProducerBatchCompression(kgo.SnappyCompression()), kgo.ProducerBatchMaxBytes(24<<10)))
	defer client.Close()
	for r := range f.Live(fromMs, untilMs) {
		if !r.ForNode() {
			continue
		}
		all++
		if r.TimeMs < midMs {
			before = all
		}
		client.Produce(d.T.Context(), agentRecord(d, r, fromMs), func(_ *kgo.Record, err error) { check(err) })
	}
	check(client.Flush(d.T.Context()))
	return before, all
}

// agentRecord returns a sample as its node's agent would send it, had that started at fromMs.
func agentRecord(d *rig.Deployment, r *schemas.Record, fromMs int64) *kgo.Record {
	r.Sender = &schemas.Sender{Source: "agent/" + r.GetSample().Node, BootId: "JBSWY3DPEHPK3", Sequence: uint64(r.TimeMs-fromMs) / 1000}
	return &kgo.Record{Topic: d.Conn.Name(topics.Samples), Key: []byte(r.Key()), Value: must(schemas.Encode(r))}
}

// awaitRecords waits until a group has committed at least n records, and returns how many it has.
func awaitRecords(d *rig.Deployment, group string, p *rig.Process, n int64) (done int64) {
	for ; p.Alive(); time.Sleep(25 * time.Millisecond) {
		offsets, _ := d.Offsets(group) // The group may not exist yet.
		done = 0
		for _, offset := range offsets {
			done += max(0, offset)
		}
		if done >= n {
			return done
		}
	}
	d.T.Fatalf("%s has exited:\n%s", group, p.Log())
	return 0
}

// outputsByNode returns a hash of each node's outputs, in their order.
func outputsByNode(records []*kgo.Record) map[string][sha256.Size]byte {
	sums := map[string][sha256.Size]byte{}
	for _, record := range records {
		r := must(schemas.Decode(record.Value))
		node := cmp.Or(r.GetJobUsage().GetNode(), r.GetNodeWindow().GetNode())
		sum := sums[node]
		sums[node] = sha256.Sum256(append(sum[:], must(schemas.Encode(r))...))
	}
	return sums
}
