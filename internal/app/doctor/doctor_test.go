package doctor

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"gpucast/internal/kafka/lag"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
)

var now = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

// expect wants a line of findings for each beginning, in order.
func expect(t *testing.T, c Config, examine func(doctor), want ...string) {
	t.Helper()
	var got []string
	c.Now = now
	examine(doctor{Config: c, waited: map[string]int64{}, report: func(f Finding) {
		got = append(got, []string{"ok ", "warn ", "stop "}[f.Level]+f.Text)
		if (f.Remedy == "") != (f.Level == OK) {
			t.Errorf("%+v: only trouble has a remedy, and all of it", f)
		}
	}})
	for i := range max(len(got), len(want)) {
		if len(got) != len(want) || !strings.HasPrefix(got[i], want[i]) {
			t.Errorf("got %q\nwant %q", got, want)
			return
		}
	}
}

func beat(ago, behind time.Duration) stored {
	at := now.Add(-ago)
	return stored{&schemas.Record{Cluster: "a", CompleteThroughMs: new(at.Add(-behind).UnixMilli())}, at}
}

func sample(cluster, node string, ago time.Duration) stored {
	return stored{&schemas.Record{Cluster: cluster, Body: &schemas.Record_Sample{Sample: &schemas.Sample{Node: node}}}, now.Add(-ago)}
}

func status(troubles ...string) stored {
	body := &schemas.SourceStatus{Source: "slurm collector", ClockMs: now.UnixMilli(), Troubles: troubles}
	return stored{&schemas.Record{Cluster: "a", Body: &schemas.Record_SourceStatus{SourceStatus: body}}, now}
}

func TestSources(t *testing.T) {
	job := func(key string, ago time.Duration) stored {
		return stored{&schemas.Record{Cluster: "a", Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: &schemas.Job{User: "u"}, KeyFingerprint: key}}}, now.Add(-ago)}
	}
	live, imported, sampled := beat(time.Second, 0), beat(0, 0), []stored{sample("a", "n", 0)}
	imported.History = &schemas.History{}
	question := stored{&schemas.Record{Cluster: "typo", Body: &schemas.Record_Query{Query: &schemas.Query{}}}, now}
	for name, c := range map[string]struct {
		events, samples []stored
		want            []string
	}{
		"nothing": {nil, nil, []string{"stop nothing has published", "warn there are none"}},
		"well": {[]stored{job("old", 48*time.Hour), job("new", 0), live, imported, question}, []stored{sample("a", "gone", time.Hour), sample("a", "n", 0), sample("a", "n", 0)},
			[]string{"ok cluster a: heard 1 s ago", "ok cluster a: heard 0 s ago, from at least 1 node"}},
		"silent":        {[]stored{beat(time.Hour, 0)}, []stored{sample("a", "n", 3*time.Hour)}, []string{"stop cluster a: its source has been silent for 60 min", "stop cluster a: every node has been silent for 3 h"}},
		"only imported": {[]stored{imported}, sampled, []string{"warn cluster a: its latest records are imported", "ok"}},
		"slow clock":    {[]stored{beat(0, 3*time.Hour)}, sampled, []string{"warn cluster a: its source's time is 3 h behind", "ok"}},
		"fast clock":    {[]stored{beat(0, -2*time.Hour)}, sampled, []string{"stop cluster a: its source's clock is 2 h ahead", "ok"}},
		"starting":      {[]stored{status()}, nil, []string{"warn still starting: slurm collector of cluster a", "warn there are none"}},
		"blind":         {[]stored{live, status("rights: hidden")}, sampled, []string{"stop slurm collector of cluster a: rights: hidden", "ok", "ok"}},
		"no clock":      {[]stored{job("", 0)}, sampled, []string{"warn cluster a: no collector", "ok"}},
		"two keys":      {[]stored{job("", 0), job("k", 0), live}, sampled, []string{"ok", "warn cluster a: its users are named with 2 different keys", "ok"}},
		"two names":     {[]stored{live}, []stored{sample("b", "n", 0)}, []string{"ok", "stop they are for cluster b, but jobs come only for a"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, Config{}, func(d doctor) { d.sources(c.events, c.samples) }, c.want...) })
	}
}

func TestOnlyRecentRejectionsAreReported(t *testing.T) {
	rejected := func(reason string, ago time.Duration) stored {
		return stored{&schemas.Record{Body: &schemas.Record_Rejected{Rejected: &schemas.Rejected{Reason: reason}}}, now.Add(-ago)}
	}
	expect(t, Config{}, func(d doctor) {
		d.results([]stored{rejected("first", 48*time.Hour), rejected("second", time.Hour), rejected("third", time.Minute)})
	}, "warn there are none yet", "warn at least 2 records rejected in the last day, the latest 60 s ago: third")
}

func TestReaders(t *testing.T) {
	b, _ := kafkatest.Fake(t)
	expect(t, Config{Kafka: &b.Conn}, func(d doctor) {
		d.reader(lag.Reader{Role: "cluster", Topic: "jobs", Ran: true, Processes: 1, Waiting: 7, Age: time.Hour})
		d.reader(lag.Reader{Role: "cluster", Topic: "jobs", Ran: true, Processes: 1, Waiting: 5, Age: time.Hour})
		d.reader(lag.Reader{Role: "clickhouse", Topic: "samples"})
		d.reader(lag.Reader{Role: "clickhouse", Topic: "results", Ran: true})
	}, "stop it is 60 min and 7 offsets behind on gpucast.jobs", "warn it is catching up, with 5 offsets", "warn no process reads gpucast.results")
}

func TestTopicsThatHaveLeftTheirStateEndThePath(t *testing.T) {
	b, _ := kafkatest.Fake(t)
	b.Ensure(topics.Options{})
	if _, err := b.Admin.CreatePartitions(t.Context(), 1, b.Conn.Name(topics.Jobs)); err != nil {
		t.Fatal(err)
	}
	expect(t, Config{Kafka: &b.Conn}, func(d doctor) { d.kafka(t.Context()) }, "stop gpucast.jobs has 5 partitions, but the state in gpucast.cluster.changelog was made for 4")
}

func TestServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		answer := `{"items": []}`
		if r.URL.Path == "/v1/status" {
			answer = `{"troubles": ["slurm: squeue failed"], "clusters": [{"name": "old", "time": "2026-03-02T09:00:00Z"}, {"name": "young", "time": "2026-03-02T12:00:00Z"},
			{"name": "fast", "time": "2026-03-02T14:00:00Z"}]}`
		}
		_, _ = fmt.Fprint(w, answer) // The findings show a failure.
	}))
	c, examine := Config{Server: &client.Client{URL: server.URL}}, func(d doctor) { d.server(t.Context()) }
	expect(t, c, examine, "stop slurm: squeue failed", "warn cluster old: its latest result is 3 h old", "warn cluster young has no forecast yet",
		"stop cluster fast: its latest result is dated 2 h ahead")
	server.Close()
	expect(t, c, examine, "stop server at 127.0.0.1")
}

func TestOnlyWhatMayBeStartingIsLookedAtAgain(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	for first, wantStop := range map[string]bool{
		`{"troubles": ["kafka: no topic"], "warnings": ["web: starting"]}`: false,
		`{"troubles": ["slurm: squeue failed"]}`:                           true,
	} {
		answers := []string{first, "{}"}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprint(w, answers[0]) // The findings show a failure.
			answers = answers[1:]
		}))
		findings := Examine(t.Context(), Config{Server: &client.Client{URL: server.URL}, Now: now, Wait: time.Hour})
		server.Close()
		if (findings[0].Level == Stopped) != wantStop {
			t.Errorf("%s gave %+v", first, findings)
		}
	}
}
