package sizing

import (
	"cmp"
	"slices"
	"strconv"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// labelsKept is the length of each history.
const labelsKept = 12

const (
	memName  = "mem"
	vramName = "vram"
)

// A resource is RAM or VRAM, as one job has it.
type resource struct {
	name       string
	limitBytes *int64
	peak       *schemas.Peak
}

func resourcesOf(job *schemas.Job) []resource {
	resources := []resource{{memName, job.MemRequestBytes, job.PeakMem}}
	if job.Gpus == nil || *job.Gpus > 0 || job.GpuCapacityBytes != nil {
		resources = append(resources, resource{vramName, job.GpuCapacityBytes, job.PeakVram})
	}
	return resources
}

// label returns what an ended attempt teaches about the resource, or nil.
func (r resource) label(job *schemas.Job, attempt uint64) *state.SizingLabel {
	label := &state.SizingLabel{Attempt: attempt, EndMs: job.GetEndMs(), Bytes: r.peak.GetBytes(), MayIncludeCache: r.peak.GetMayIncludeCache()}
	switch {
	case r.name == memName && (job.State == schemas.StateOutOfMemory || job.StepOutOfMemory):
		label.LowerBound, label.Bytes = true, max(label.Bytes, job.GetMemRequestBytes())
		if label.Bytes == 0 {
			return nil
		}
	case !job.Succeeded() || !r.peak.Trusted():
		return nil
	}
	return label
}

// The routes, from the best evidence to none.
const (
	routeScript  = "script"
	routePeer    = "peer"
	routeName    = "name"
	routeUser    = "user"
	routeCluster = "cluster"
	routeRequest = "request"
)

// A route is one way to find attempts like a job.
type route struct {
	name string
	key  string
	// runs describes those attempts to the user.
	runs string
	// same is true when they are the same work, as far as the input can tell.
	same bool
}

func routesOf(job *schemas.Job, scriptHash string) []route {
	user := strconv.Quote(job.User)
	var routes []route
	if scriptHash != "" {
		routes = append(routes,
			route{routeScript, "s" + user + scriptHash, "of this script", true},
			route{routePeer, "p" + scriptHash, "of this script by other users", true})
	}
	if job.Name != "" {
		routes = append(routes, route{routeName, "n" + user + job.Name, "with this job name", scriptHash == ""})
	}
	if job.User != "" {
		routes = append(routes, route{routeUser, "u" + user, "by this user", false})
	}
	return append(routes, route{routeCluster, "c", "on this cluster", false})
}

// remember sets an attempt's label in a history; a nil label removes it.
func (o *operator) remember(key string, attempt uint64, label *state.SizingLabel) {
	history := o.histories.Get(key)
	if history == nil && label == nil {
		return
	}
	labels := slices.DeleteFunc(history.GetLabels(), func(l *state.SizingLabel) bool { return l.Attempt == attempt })
	if label != nil {
		labels = append(labels, label)
	}
	if len(labels) == 0 {
		o.histories.Delete(key)
		return
	}
	slices.SortFunc(labels, func(a, b *state.SizingLabel) int {
		return cmp.Or(cmp.Compare(a.EndMs, b.EndMs), cmp.Compare(a.Attempt, b.Attempt))
	})
	o.histories.Put(key, &state.SizingHistory{Labels: labels[max(0, len(labels)-labelsKept):]})
	evicted := o.histories.Trim(maxHistories, func(h *state.SizingHistory) int64 { return h.Labels[len(h.Labels)-1].EndMs })
	o.env.Count("evicted_histories", len(evicted))
}

// evidence is what one history showed before a submission.
type evidence struct {
	// peaks are oldest first, and all of the newest one's kind.
	peaks           []int64
	mayIncludeCache bool
	// killedBytes is the highest limit at which an attempt ran out of memory, or 0.
	killedBytes int64
}

func (o *operator) recall(key string, beforeMs int64) evidence {
	var e evidence
	for _, label := range slices.Backward(o.histories.Get(key).GetLabels()) {
		switch {
		case label.EndMs >= beforeMs:
		case label.LowerBound:
			e.killedBytes = max(e.killedBytes, label.Bytes)
		case len(e.peaks) == 0 || label.MayIncludeCache == e.mayIncludeCache:
			e.peaks, e.mayIncludeCache = append(e.peaks, label.Bytes), label.MayIncludeCache
		}
	}
	slices.Reverse(e.peaks)
	return e
}
