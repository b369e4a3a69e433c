//go:build integration

package tests

import (
	"regexp"
	"testing"
	"time"

	"gpucast/internal/kafka/topics"
)

func TestDoctorFollowsADeploymentAsItIsSetUp(t *testing.T) {
	d := newDeployment(t)
	d.env = adminSettings(t)
	flags := []string{"doctor", "--start-wait", "0", "--clickhouse", theStack.clickhouse + "/" + d.name}
	expect := func(status int, patterns ...string) {
		t.Helper()
		p := d.start(flags...)
		p.expectExit(status)
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(p.log()) {
				t.Errorf("it does not say %q:\n%s", pattern, p.log())
			}
		}
	}
	expect(1, `STOP +Kafka +there is no topic site\d+.samples\n +-> Start 'gpucast serve'`, `STOP +ClickHouse .*has no tables`, `stops first at: Kafka`)
	if _, made := get(t, "http://"+theStack.http, "EXISTS DATABASE "+d.name); made != "0" || must(d.Admin.ListTopics(t.Context())).Has(d.Conn.Name(topics.Samples)) {
		t.Error("it made the database or a topic")
	}

	d.Ensure(topics.Options{})
	stages := d.serve("--roles", "usage,topics,clickhouse,web").awaitReady()
	flags = append(flags, "--server", stages.dashboard())
	expect(1, `ok +Kafka +1 broker`, `STOP +job source +nothing has published`, `ok +ClickHouse +0 rows`, `stops first at: job source`)

	nowMs := time.Now().UnixMilli()
	send(t, d.Broker, heartbeat(nowMs-2*hour), liveJob("1", nowMs-2*hour), heartbeat(nowMs))
	expect(1, `ok +job source +cluster default`, `STOP +role cluster +no process.*\n +-> Start it: gpucast serve --roles cluster`, `stops first at: role cluster`)

	d.serve("--roles", "cluster").awaitReady()
	d.Settle(allGroups...)
	stages.awaitJobs("", 1)
	expect(0, `ok +role cluster`, `warn +samples`, `warn +results +cluster default has no known nodes`, `ok +server +cluster default has forecasts`, `The data flows, with 2 warnings`)
}
