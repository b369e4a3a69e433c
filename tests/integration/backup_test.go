//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpucast/internal/app/pipeline"
	"gpucast/internal/kafka/topics"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

func TestARestoredBackupGoesOnAsIfNothingHadHappened(t *testing.T) {
	in, file := kit.RandomCluster(21, 60), filepath.Join(t.TempDir(), "backup")
	in.Samples = nil
	records := slices.Collect(in.Replay(0).Records())
	old, moved := rig.NewDeployment(t), rig.NewDeployment(t)
	old.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	stop := kit.Serve(t, old.Broker, "stages")
	play := func(d *rig.Deployment, records []*schemas.Record) []*schemas.Record {
		kit.Send(t, d.Broker, records...)
		return kit.CommittedResults(d.Broker)
	}
	first := play(old, records[:len(records)/2])
	kit.AwaitClusterState(t, old.Broker)
	check(os.WriteFile(file, nil, 0o644))
	old.Run("backup", file)
	if mode := must(os.Stat(file)).Mode(); mode != 0o600 {
		t.Errorf("the backup has mode %v", mode)
	}

	// The state is still the backup's, as after a restore that is run again.
	old.Run("restore", file)
	rest := play(old, records[len(records)/2:])[len(first):]
	kit.AwaitClusterState(t, old.Broker)
	refused := old.Start("restore", file)
	refused.ExpectExit(1)
	if !strings.Contains(refused.Log(), "never overwritten") {
		t.Errorf("a restore over newer state said: %s", refused.Log())
	}
	if len(kit.Only(rest, (*schemas.Record).GetSizing)) == 0 {
		t.Fatal("there is no sizing to compare")
	}

	// On the same input, it does again what came after the backup.
	stop()
	must(old.Admin.DeleteTopic(t.Context(), old.Conn.Name(topics.ClusterChangelog)))
	must(old.Admin.DeleteGroup(t.Context(), old.Conn.Name("cluster")))
	old.Run("restore", file)
	kit.Serve(t, old.Broker, "stages")
	if d := kit.Difference(kit.CommittedResults(old.Broker)[len(first)+len(rest):], rest); d != "" {
		t.Errorf("on the same topics: %s", d)
	}

	moved.Run("restore", file, "--job-partitions", "3", "--sample-partitions", "1")
	kit.Serve(t, moved.Broker, "stages")
	if d := kit.Difference(play(moved, records[len(records)/2:]), rest); d != "" {
		t.Errorf("on new topics: %s", d)
	}

	check(os.Truncate(file, 100))
	damaged := rig.NewDeployment(t).Start("restore", file)
	damaged.ExpectExit(1)
	if !strings.Contains(damaged.Log(), "damaged") {
		t.Errorf("a restore of half a file said: %s", damaged.Log())
	}
}

func TestARebuildFromClickHouseGivesTheSameJobsAndDemand(t *testing.T) {
	lost, rebuilt := rig.NewDeployment(t), rig.NewDeployment(t)
	for _, d := range []*rig.Deployment{lost, rebuilt} {
		d.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	}
	var records []*schemas.Record
	check(pipeline.Import(must(kit.RandomCluster(22, 80).Replay(0).History("", schemas.MaxTimeMs)), kit.AppendTo(&records)))
	kit.Send(t, lost.Broker, records...)
	worker := lost.Serve()
	lost.Settle(rig.AllGroups...)
	worker.Stop()

	rebuilt.Run("rebuild", "--clickhouse", rig.Stack.ClickHouse+"/"+lost.Name)
	rebuilt.Serve()
	rebuilt.Settle("cluster", "clickhouse.results")
	lost.ExpectSQL("SELECT count(), countIf(peak_mem_source = 'samples') > 0 FROM jobs", 80, 1)
	for _, query := range []string{
		"SELECT * EXCEPT (revision, received) FROM jobs ORDER BY id",
		"SELECT partition, time, round(value, 6) FROM demand WHERE metric = 'requested_gpus' AND value IS NOT NULL ORDER BY ALL",
	} {
		rebuilt.ExpectSQL(query, lost.SQL(query))
	}
	rebuilt.ExpectSQL("SELECT count() > 0 FROM sizings WHERE mem_route = 'history'", 1)
}
