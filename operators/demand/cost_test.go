package demand_test

import (
	"fmt"
	"testing"

	"gpucast/operators/demand"
	"gpucast/operators/jobs"
	"gpucast/schemas"
	"gpucast/streams"
)

// A meter runs the jobs and demand operators, and counts the bytes of state that each record changes.
type meter struct {
	testing.TB
	task  *streams.Task
	nowMs int64
}

// newMeter returns a meter whose partitions have each had a job every few hours for some hours.
func newMeter(t testing.TB, partitions int, hours int64) *meter {
	m := &meter{TB: t, task: streams.NewTask(streams.Stage{
		Name: "test", Operators: []streams.Spec{jobs.New(), demand.New(demand.Config{})}, Key: func(*schemas.Record) (string, bool) { return "c", true },
	})}
	for m.advance(minute); m.nowMs < hours*hour; m.advance(7 * hour) {
		for partition := range partitions {
			m.job(partition, m.nowMs+int64(1+partition%6)*hour)
		}
	}
	return m
}

func (m *meter) send(r *schemas.Record) (changed int) {
	r.Cluster, r.TimeMs = "c", *at(m.nowMs)
	data, err := schemas.Encode(r)
	if err == nil {
		_, err = m.task.Process(streams.Input{Value: data})
	}
	if err != nil {
		m.Fatal(err)
	}
	changes, err := m.task.Prepare()
	if err != nil {
		m.Fatal(err)
	}
	m.task.Commit()
	for _, c := range changes {
		changed += len(c.Key) + len(c.Value)
	}
	return changed
}

func (m *meter) advance(byMs int64) int {
	m.nowMs += byMs
	return m.send(&schemas.Record{CompleteThroughMs: at(m.nowMs), Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}})
}

func (m *meter) job(partition int, endMs int64) int {
	j := job(fmt.Sprint(m.nowMs, "-", partition), 1+int32(m.nowMs/hour%5), m.nowMs)
	j.Partition, j.StartMs, j.EndMs = fmt.Sprint("p", partition), at(m.nowMs), at(endMs)
	return m.send(&schemas.Record{Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: j, Unsampled: true}}})
}

func TestOnlyTheHourRewritesTheLargeModels(t *testing.T) {
	const partitions = 20
	m := newMeter(t, partitions, 48)
	perJob, perBeat, perStep, perHour := m.job(0, m.nowMs+minute), m.advance(schemas.SecondMs), m.advance(5*minute), m.advance(hour)
	if perJob == 0 || perJob > 2500 || perBeat > 200 || perStep > partitions*10_000 || perHour < 4*perStep {
		t.Errorf("bytes changed by a job: %d; a heartbeat: %d; a step: %d; an hour: %d", perJob, perBeat, perStep, perHour)
	}
}

// BenchmarkLiveHour times an hour of 200 partitions with a job each, through the task: twelve short steps and the hourly one.
func BenchmarkLiveHour(b *testing.B) {
	const partitions = 200
	m := newMeter(b, partitions, 14*24)
	var perJob, perHour float64
	for b.Loop() {
		for partition := range partitions {
			perJob += float64(m.job(partition, m.nowMs+30*minute)) / partitions
		}
		for range 12 {
			perHour += float64(m.advance(5 * minute))
		}
	}
	b.ReportMetric(perJob/float64(b.N), "changelog-bytes/job")
	b.ReportMetric(perHour/float64(b.N)/(partitions+1), "changelog-bytes/series-hour")
}
