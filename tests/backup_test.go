//go:build integration

package tests

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpucast/internal/app/pipeline"
	"gpucast/internal/kafka/topics"
	"gpucast/schemas"
)

func TestARestoredBackupGoesOnAsIfNothingHadHappened(t *testing.T) {
	in, file := randomCluster(21, 60), filepath.Join(t.TempDir(), "backup")
	in.Samples = nil
	records := slices.Collect(in.Replay(0).Records())
	old, moved := newDeployment(t), newDeployment(t)
	old.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	stop := serve(t, old.Broker, "stages")
	play := func(d *deployment, records []*schemas.Record) []*schemas.Record {
		send(t, d.Broker, records...)
		return committedResults(d.Broker)
	}
	first := play(old, records[:len(records)/2])
	awaitClusterState(t, old.Broker)
	check(os.WriteFile(file, nil, 0o644))
	old.run("backup", file)
	if mode := must(os.Stat(file)).Mode(); mode != 0o600 {
		t.Errorf("the backup has mode %v", mode)
	}

	// The state is still the backup's, as after a restore that is run again.
	old.run("restore", file)
	rest := play(old, records[len(records)/2:])[len(first):]
	awaitClusterState(t, old.Broker)
	refused := old.start("restore", file)
	refused.expectExit(1)
	if !strings.Contains(refused.log(), "never overwritten") {
		t.Errorf("a restore over newer state said: %s", refused.log())
	}
	if len(only(rest, (*schemas.Record).GetSizing)) == 0 {
		t.Fatal("there is no sizing to compare")
	}

	// On the same input, it does again what came after the backup.
	stop()
	must(old.Admin.DeleteTopic(t.Context(), old.Conn.Name(topics.ClusterChangelog)))
	must(old.Admin.DeleteGroup(t.Context(), old.Conn.Name("cluster")))
	old.run("restore", file)
	serve(t, old.Broker, "stages")
	if d := difference(committedResults(old.Broker)[len(first)+len(rest):], rest); d != "" {
		t.Errorf("on the same topics: %s", d)
	}

	moved.run("restore", file, "--job-partitions", "3", "--sample-partitions", "1")
	serve(t, moved.Broker, "stages")
	if d := difference(play(moved, records[len(records)/2:]), rest); d != "" {
		t.Errorf("on new topics: %s", d)
	}

	check(os.Truncate(file, 100))
	damaged := newDeployment(t).start("restore", file)
	damaged.expectExit(1)
	if !strings.Contains(damaged.log(), "damaged") {
		t.Errorf("a restore of half a file said: %s", damaged.log())
	}
}

func TestARebuildFromClickHouseGivesTheSameJobsAndDemand(t *testing.T) {
	lost, rebuilt := newDeployment(t), newDeployment(t)
	for _, d := range []*deployment{lost, rebuilt} {
		d.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	}
	var records []*schemas.Record
	check(pipeline.Import(must(randomCluster(22, 80).Replay(0).History("", schemas.MaxTimeMs)), appendTo(&records)))
	send(t, lost.Broker, records...)
	worker := lost.serve()
	lost.Settle(allGroups...)
	worker.stop()

	rebuilt.run("rebuild", "--clickhouse", theStack.clickhouse+"/"+lost.name)
	rebuilt.serve()
	rebuilt.Settle("cluster", "clickhouse.results")
	lost.expectSQL("SELECT count(), countIf(peak_mem_source = 'samples') > 0 FROM jobs", 80, 1)
	for _, query := range []string{
		"SELECT * EXCEPT (revision, received) FROM jobs ORDER BY id",
		"SELECT partition, time, round(value, 6) FROM demand WHERE metric = 'requested_gpus' AND value IS NOT NULL ORDER BY ALL",
	} {
		rebuilt.expectSQL(query, lost.sql(query))
	}
	rebuilt.expectSQL("SELECT count() > 0 FROM sizings WHERE mem_route = 'history'", 1)
}
