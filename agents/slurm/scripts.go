package slurm

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"gpucast/agents/internal/sacct"
	"gpucast/agents/internal/slurm"
	"gpucast/internal/plain"
	"gpucast/schemas"
)

const (
	// controllerScripts bounds the scripts that one poll asks the controller for, since each is a call.
	controllerScripts = 50
	// scriptsPerCall bounds those that one call asks accounting for.
	scriptsPerCall = 500
)

// scriptID returns the id under which a job's script is asked for, or "" if it has none. An
// array's tasks share one, and so do a heterogeneous job's parts.
func scriptID(job *schemas.Job) string {
	if job.LatencySensitive {
		return ""
	}
	leaderID, _, _ := slurm.HetPart(job)
	return cmp.Or(leaderID, job.ArrayId, job.SchedulerID())
}

// addScripts looks for a job's script when it is first seen, and once more when its end is
// settled. Scripts are optional: reading other users' needs a Slurm operator's rights.
func (c *collector) addScripts(ctx context.Context, queue, ended []*schemas.Job) {
	wanting := map[string][]*schemas.Job{}
	budget := controllerScripts
	scripts := map[string]string{}
	// The newest first, since the others have had their chance to be advised.
	for _, job := range slices.SortedFunc(slices.Values(queue), func(a, b *schemas.Job) int { return cmp.Compare(b.ArrivalMs(), a.ArrivalMs()) }) {
		id := scriptID(job)
		if id == "" || c.tracker.Attempt(keyOf(job)) != nil {
			continue
		}
		if wanting[id] == nil && budget > 0 {
			budget--
			leaderID, _, _ := slurm.HetPart(job)
			scripts[id], _ = c.Run(ctx, "scontrol", "write", "batch_script", cmp.Or(leaderID, job.SchedulerID()), "-")
		}
		wanting[id] = append(wanting[id], job)
	}
	for _, job := range ended {
		if id, known := scriptID(job), c.tracker.Attempt(keyOf(job)); id != "" && !known.GetHasScript() && !known.GetSettled() {
			wanting[id] = append(wanting[id], job)
		}
	}
	if c.site.storesScripts {
		missing := slices.DeleteFunc(slices.Sorted(maps.Keys(wanting)), func(id string) bool { return scripts[id] != "" })
		for ids := range slices.Chunk(missing, scriptsPerCall) {
			c.readStoredScripts(ctx, ids, scripts)
		}
	}
	for id, jobs := range wanting {
		for _, job := range jobs {
			job.Script = plain.Decode(scripts[id])
		}
	}
}

func (c *collector) readStoredScripts(ctx context.Context, ids []string, scripts map[string]string) {
	text, err := c.Run(ctx, "sacct", "--allusers", "--batch-script", "--jobs="+strings.Join(ids, ","))
	if err != nil {
		c.complain("sacct --batch-script", err.Error())
		return
	}
	for title, script := range parse(c, "sacct --batch-script", text, sacct.ReadScripts) {
		id, _, _ := strings.Cut(strings.TrimSuffix(title, "+0"), "_")
		scripts[id] = cmp.Or(scripts[id], script)
	}
}
