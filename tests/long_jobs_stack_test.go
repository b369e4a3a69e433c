//go:build integration

package tests

import (
	"fmt"
	"testing"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
)

func TestARestartedDashboardShowsJobsOlderThanItsResults(t *testing.T) {
	d := newDeployment(t)
	d.env = adminSettings(t)
	worker := d.serve().awaitReady()
	send(t, d.Broker, longJobs()...)
	d.Settle(allGroups...)

	// Kafka and ClickHouse let everything so far expire.
	ends := must(d.Admin.ListEndOffsets(t.Context(), d.Conn.Name(topics.Results)))
	check(must(d.Admin.DeleteRecords(t.Context(), ends.Offsets())).Error())
	for _, table := range []string{"job_rows", "sizing_rows", "placement_rows", "warning_rows"} {
		d.sql("TRUNCATE TABLE " + table)
	}
	send(t, d.Broker, heartbeat(today+2*schemas.DayMs))
	d.Settle(allGroups...)
	worker.stop()

	d.expectSQL("SELECT (SELECT count() FROM jobs), (SELECT count() FROM sizings), (SELECT count() FROM placements), (SELECT count() FROM warnings)", 3, 3, 2, 1)
	server := client.Client{URL: d.serve("--roles", "web").awaitReady().dashboard(), Token: siteKey}
	for route, want := range map[string]int{"jobs": 3, "placements": 2, "warnings": 1, "nodes": 1} {
		kafkatest.Eventually(t, func() error {
			var list struct{ Items []any }
			if err := server.Get(t.Context(), route, &list); err != nil || len(list.Items) != want {
				return fmt.Errorf("%s: want %d, got %v", route, want, []any{list, err})
			}
			return nil
		})
	}
}
