//go:build integration

package integration

import (
	"fmt"
	"testing"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

func TestARestartedDashboardShowsJobsOlderThanItsResults(t *testing.T) {
	d := rig.NewDeployment(t)
	d.Env = adminSettings(t)
	worker := d.Serve().AwaitReady()
	kit.Send(t, d.Broker, kit.LongJobs()...)
	d.Settle(rig.AllGroups...)

	// Kafka and ClickHouse let everything so far expire.
	ends := must(d.Admin.ListEndOffsets(t.Context(), d.Conn.Name(topics.Results)))
	check(must(d.Admin.DeleteRecords(t.Context(), ends.Offsets())).Error())
	for _, table := range []string{"job_rows", "sizing_rows", "placement_rows", "warning_rows"} {
		d.SQL("TRUNCATE TABLE " + table)
	}
	kit.Send(t, d.Broker, kit.Heartbeat(kit.Today+2*schemas.DayMs))
	d.Settle(rig.AllGroups...)
	worker.Stop()

	d.ExpectSQL("SELECT (SELECT count() FROM jobs), (SELECT count() FROM sizings), (SELECT count() FROM placements), (SELECT count() FROM warnings)", 3, 3, 2, 1)
	server := client.Client{URL: d.Serve("--roles", "web").AwaitReady().Dashboard(), Token: siteKey}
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
