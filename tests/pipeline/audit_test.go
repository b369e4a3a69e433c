package pipeline

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/tests/internal/kit"
)

func TestTheAuditCatchesEveryKindOfDamage(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	b, _ := kafkatest.Fake(t)
	b.Ensure(topics.Options{SamplePartitions: 2, JobPartitions: 1})
	kit.Serve(t, b, "stages")
	kit.Send(t, b, slices.Collect(kit.RandomCluster(11, 60).Replay(0).Records())...)
	sound := kit.ReadLedger(t, b)
	if err := sound.Audit(); err != nil {
		t.Fatal(err)
	}
	type records = []*kgo.Record
	for name, c := range map[string]struct {
		topic  string
		damage func(records) records
		want   string
	}{
		"a lost output":     {topics.Results, func(r records) records { return r[:len(r)-1] }, "outputs from cluster/0"},
		"a repeated output": {topics.Results, func(r records) records { return slices.Insert(r, 9, r[9]) }, "output 10 from cluster/0"},
		"a changed order":   {topics.Results, func(r records) records { return append(r[1:], r[0]) }, "output 0 from cluster/0"},
		"a skipped input":   {topics.Samples, func(r records) records { return r[len(r)/2:] }, "from usage/"},
		"lost state":        {topics.ClusterChangelog, func(records) records { return nil }, "the state of cluster/0"},
	} {
		damaged := kit.Ledger{Layout: sound.Layout, Records: maps.Clone(sound.Records)}
		damaged.Records[b.Conn.Name(c.topic)] = c.damage(slices.Clone(sound.Records[b.Conn.Name(c.topic)]))
		if err := damaged.Audit(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
