//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"gpucast/internal/kafka/topics"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

// Each release's database is made from its own files, and its backup is restored. This build must go on from both.
func TestAnUpgradeFromEveryRelease(t *testing.T) {
	for _, r := range kit.Releases(t) {
		d := rig.NewDeployment(t)
		if status, answer := rig.Get(t, "http://"+rig.Stack.HTTP, "CREATE DATABASE "+d.Name); status != http.StatusOK {
			t.Fatal(answer)
		}
		d.SQL("CREATE TABLE migrations (version UInt32, name String, applied DateTime('UTC') DEFAULT now()) ENGINE = ReplacingMergeTree ORDER BY version")
		for i, path := range r.Migrations() {
			for statement := range strings.SplitSeq(strings.TrimSpace(string(must(os.ReadFile(path)))), ";\n") {
				d.SQL(statement)
			}
			d.SQL(fmt.Sprintf("INSERT INTO migrations (version) VALUES (%d)", i+1))
		}
		d.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
		d.Run("restore", r.Path("cluster.backup"))
		// The fixtures' users have no pseudonyms.
		worker := d.Serve("--real-names")
		// The topics hold no job yet, so this history can only be the backup's.
		server := &client.Client{URL: worker.AwaitReady().Dashboard()}
		job := &schemas.Job{Cluster: schemas.DefaultName, User: "ann", Script: "one", MemRequestBytes: new(int64(1000))}
		if sizing, err := server.Advise(t.Context(), job); sizing.GetMem().GetRoute() != schemas.RouteHistory {
			t.Errorf("%s: a known script is not sized from its history: %v: %v", r, sizing.GetMem(), err)
		}
		kit.Send(t, d.Broker, r.Events("after")...)
		d.Settle(rig.AllGroups...)
		worker.Stop()
		d.ExpectSQL("SELECT (SELECT count() > 0 FROM samples), (SELECT count() > 0 FROM forecasts), (SELECT count() > 0 FROM placements), (SELECT count() FROM rejected)", 1, 1, 1, 0)
		// With no state, the first sizing would have no history.
		d.ExpectSQL("SELECT mem_route != 'request' FROM sizings ORDER BY submit LIMIT 1", 1)
	}
}
