//go:build integration

package integration

import (
	"regexp"
	"testing"
	"time"

	"gpucast/internal/kafka/topics"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

func TestDoctorFollowsADeploymentAsItIsSetUp(t *testing.T) {
	d := rig.NewDeployment(t)
	d.Env = adminSettings(t)
	flags := []string{"doctor", "--start-wait", "0", "--clickhouse", rig.Stack.ClickHouse + "/" + d.Name}
	expect := func(status int, patterns ...string) {
		t.Helper()
		p := d.Start(flags...)
		p.ExpectExit(status)
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(p.Log()) {
				t.Errorf("it does not say %q:\n%s", pattern, p.Log())
			}
		}
	}
	expect(1, `STOP +Kafka +there is no topic site\d+.samples\n +-> Start 'gpucast serve'`, `STOP +ClickHouse .*has no tables`, `stops first at: Kafka`)
	if _, made := rig.Get(t, "http://"+rig.Stack.HTTP, "EXISTS DATABASE "+d.Name); made != "0" || must(d.Admin.ListTopics(t.Context())).Has(d.Conn.Name(topics.Samples)) {
		t.Error("it made the database or a topic")
	}

	d.Ensure(topics.Options{})
	stages := d.Serve("--roles", "usage,topics,clickhouse,web").AwaitReady()
	flags = append(flags, "--server", stages.Dashboard())
	expect(1, `ok +Kafka +1 broker`, `STOP +job source +nothing has published`, `ok +ClickHouse +0 rows`, `stops first at: job source`)

	nowMs := time.Now().UnixMilli()
	kit.Send(t, d.Broker, kit.Heartbeat(nowMs-2*kit.Hour), kit.LiveJob("1", nowMs-2*kit.Hour), kit.Heartbeat(nowMs))
	expect(1, `ok +job source +cluster default`, `STOP +role cluster +no process.*\n +-> Start it: gpucast serve --roles cluster`, `stops first at: role cluster`)

	d.Serve("--roles", "cluster").AwaitReady()
	d.Settle(rig.AllGroups...)
	awaitJobs(stages, "", 1)
	expect(0, `ok +role cluster`, `warn +samples`, `warn +results +cluster default has no known nodes`, `ok +server +cluster default has forecasts`, `The data flows, with 2 warnings`)
}
