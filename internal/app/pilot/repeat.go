package pilot

import (
	"slices"
	"time"

	"gpucast/schemas"
)

// RepeatOpenJobs has the results of every open job, open warning and node given again.
// Call it after [Open]: the stored results are only the latest, and may no longer hold them.
func (p *Pilot) RepeatOpenJobs() error {
	var requests []*schemas.Record
	for _, cluster := range p.clusters() {
		requests = append(requests, &schemas.Record{
			Cluster: cluster, TimeMs: time.Now().UnixMilli(), Repeat: true, Body: &schemas.Record_Resume{Resume: &schemas.Resume{}},
		})
	}
	return p.Store(requests, nil)
}

// clusters returns the clusters that have state, in order.
func (p *Pilot) clusters() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	clusterStage := p.config.Stages[len(p.config.Stages)-1]
	var names []string
	for _, row := range p.host.Snapshot()[clusterStage.Name] {
		names = append(names, row.Owner())
	}
	return slices.Compact(names)
}
