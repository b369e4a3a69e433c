package roster

import (
	"fmt"
	"strings"
	"testing"

	"gpucast/schemas"
)

const nowMs = 1_790_000_000_000

func status(cluster string, agoMs int64, s *schemas.SourceStatus) *schemas.Record {
	s.ClockMs += nowMs - agoMs
	return &schemas.Record{Cluster: cluster, TimeMs: nowMs - agoMs, Body: &schemas.Record_SourceStatus{SourceStatus: s}}
}

func collector(cluster string, agoMs int64, troubles ...string) *schemas.Record {
	return status(cluster, agoMs, &schemas.SourceStatus{Source: "slurm collector", PolledMs: new(nowMs - agoMs), Troubles: troubles})
}

func agent(cluster, node string, agoMs int64, guessed bool) *schemas.Record {
	return status(cluster, agoMs, &schemas.SourceStatus{Source: "agent on " + node, FromNode: true, GuessedCluster: guessed})
}

func TestWhatIsWrongWithSources(t *testing.T) {
	unnamed := status("default", 2000, &schemas.SourceStatus{Source: "slurm collector", GuessedCluster: true, Troubles: []string{"slurm: no controller"}})
	fast := status("a", 0, &schemas.SourceStatus{Source: "slurm collector", ClockMs: 2 * schemas.HourMs})
	for name, c := range map[string]struct {
		records           []*schemas.Record
		troubles, warning string
	}{
		"healthy":           {[]*schemas.Record{collector("a", 1000), agent("a", "n", 0, false)}, "", ""},
		"starting":          {[]*schemas.Record{status("a", 0, &schemas.SourceStatus{Source: "kube collector"})}, "", "kube collector of cluster a: starting"},
		"blind":             {[]*schemas.Record{collector("a", 1000), collector("a", 0, "rights: hidden")}, "slurm collector of cluster a: rights: hidden", ""},
		"silent":            {[]*schemas.Record{collector("a", schemas.HourMs)}, "slurm collector of cluster a: it has been silent for 60 min", ""},
		"retired":           {[]*schemas.Record{collector("a", 2*schemas.DayMs)}, "", ""},
		"fast":              {[]*schemas.Record{fast}, "slurm collector of cluster a: clock: it is 2 h ahead of the broker's", ""},
		"never reached":     {[]*schemas.Record{unnamed}, "slurm collector: slurm: no controller", ""},
		"reached since":     {[]*schemas.Record{collector("a", 1000), unnamed}, "", ""},
		"guessed wrong":     {[]*schemas.Record{collector("a", 0), agent("default", "n", 0, true)}, `agent on n: cluster name: it has guessed "default"`, ""},
		"guessed right":     {[]*schemas.Record{collector("default", 0), agent("default", "n", 0, true)}, "", ""},
		"told since":        {[]*schemas.Record{collector("a", 0), agent("a", "n", 0, false), agent("default", "n", 1000, true)}, "", ""},
		"guessed, and gone": {[]*schemas.Record{collector("a", 0), agent("default", "n", schemas.HourMs, true)}, "", ""},
	} {
		var r Roster
		for _, record := range c.records {
			r.Add(record)
		}
		troubles, warnings := Lines(r.List(nowMs))
		got := strings.Join(troubles, "\n")
		if !strings.HasPrefix(got, c.troubles) || (c.troubles == "") != (got == "") || strings.Join(warnings, "\n") != c.warning {
			t.Errorf("%s: got %q and %q", name, troubles, warnings)
		}
	}
}

func TestAFaultOfEveryNodeIsListedAFewTimes(t *testing.T) {
	var r Roster
	r.Add(collector("a", 0))
	for i := range 500 {
		r.Add(agent("default", fmt.Sprint(i), 0, true))
	}
	if troubles, warnings := Lines(r.List(nowMs)); len(troubles) != maxAgentsListed || !strings.HasPrefix(warnings[0], "490 more agents") {
		t.Errorf("got %d troubles, and %q", len(troubles), warnings)
	}
}
