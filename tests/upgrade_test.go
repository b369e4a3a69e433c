//go:build integration

package tests

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"gpucast/internal/kafka/topics"
)

// Each release's database is made from its own files, and its backup is restored. This build must go on from both.
func TestAnUpgradeFromEveryRelease(t *testing.T) {
	for _, r := range releases(t) {
		d := newDeployment(t)
		if status, answer := get(t, "http://"+theStack.http, "CREATE DATABASE "+d.name); status != http.StatusOK {
			t.Fatal(answer)
		}
		d.sql("CREATE TABLE migrations (version UInt32, name String, applied DateTime('UTC') DEFAULT now()) ENGINE = ReplacingMergeTree ORDER BY version")
		for i, path := range r.migrations() {
			for statement := range strings.SplitSeq(strings.TrimSpace(string(must(os.ReadFile(path)))), ";\n") {
				d.sql(statement)
			}
			d.sql(fmt.Sprintf("INSERT INTO migrations (version) VALUES (%d)", i+1))
		}
		d.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
		d.run("restore", r.path("cluster.backup"))
		send(t, d.Broker, r.events("after")...)
		worker := d.serve()
		d.Settle(allGroups...)
		worker.stop()
		d.expectSQL("SELECT (SELECT count() > 0 FROM samples), (SELECT count() > 0 FROM forecasts), (SELECT count() > 0 FROM placements), (SELECT count() FROM rejected)", 1, 1, 1, 0)
		// With no state, the first sizing would have no history.
		d.expectSQL("SELECT mem_route != 'request' FROM sizings ORDER BY submit LIMIT 1", 1)
	}
}
