package kube

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpucast/internal/pods"
	"gpucast/schemas"
)

// A group is the GPU pods of one owner, such as a Job, and its entry in a queue. Its pods that overlap in time are one job.
// So a retry after a failure is a job of its own, and so is a run after an eviction. A job has the UID of what came first:
// the entry, or else a pod.
type group struct {
	owner     ref
	entry     *entry
	entryGone bool
	members   map[types.UID]*member
}

// A member is a pod as it was last seen.
type member struct {
	*corev1.Pod
	deleted bool
	// changed is set until its group has been looked at.
	changed bool
	// jobID is "" until the pod is part of a job.
	jobID string
}

func (m *member) over() bool { return m.deleted || isOver(m.Pod) }

// leftMs returns when the pod ended or was told to, so that one which replaces it does not count beside it.
func (m *member) leftMs() int64 {
	endMs := cmp.Or(finishedMs(pods.Status(m.Pod).State.Terminated), ms(m.CreationTimestamp))
	askedMs, deleting := pods.DeletionAskedMs(m.Pod)
	switch {
	case isOver(m.Pod):
		return endMs
	case deleting:
		return askedMs
	case m.deleted:
		return endMs
	}
	return schemas.MaxTimeMs
}

// overlaps reports whether the pod was there when a later one was made.
func (m *member) overlaps(later *member) bool {
	return m.leftMs() > ms(later.CreationTimestamp) || m.CreationTimestamp.Equal(&later.CreationTimestamp)
}

// touch returns an owner's group, and has it looked at again.
func (c *collector) touch(owner ref) *group {
	g := c.groups[owner]
	if g == nil {
		g = &group{owner: owner, members: map[types.UID]*member{}}
		c.groups[owner] = g
	}
	c.touched[owner] = g
	return g
}

// seePod tells the tracker of a pod that is a job of its own, and files any other with its group.
func (c *collector) seePod(pod *corev1.Pod, deleted bool, lastSeenMs, nowMs int64) {
	keep(&c.pods, pod.UID, pod, deleted)
	owner, isMember := c.ownerOfPod[pod.UID]
	if !isMember {
		owner, isMember = c.ownerOf(pod)
	}
	if !isMember {
		c.see(pod, deleted, lastSeenMs, nowMs)
		return
	}
	// It stays with its first owner, even once the objects that linked them have gone.
	keep(&c.ownerOfPod, pod.UID, owner, deleted)
	g := c.touch(owner)
	if g.members[pod.UID] == nil {
		g.members[pod.UID] = &member{jobID: c.publishedJobOf(pod)}
	}
	m := g.members[pod.UID]
	m.Pod, m.deleted, m.changed = pod, deleted, true
}

// publishedJobOf returns the id of the job that a pod was published in before, or "".
func (c *collector) publishedJobOf(pod *corev1.Pod) string {
	if id := c.resumed[pod.UID]; id != "" {
		return id
	}
	current := pods.Status(pod).RestartCount
	for attempt := current; attempt >= 0 && attempt > current-maxUnseenRuns; attempt-- {
		if c.tracker.Attempt(keyOf(string(pod.UID), attempt)) != nil {
			return string(pod.UID)
		}
	}
	return ""
}

// seeGroups tells the tracker of the groups that have changed.
func (c *collector) seeGroups(lastSeenMs, nowMs int64) {
	byName := func(a, b *group) int {
		return cmp.Or(strings.Compare(a.owner.namespace, b.owner.namespace), strings.Compare(a.owner.name, b.owner.name))
	}
	for _, g := range slices.SortedFunc(maps.Values(c.touched), byName) {
		c.seeGroup(g, lastSeenMs, nowMs)
		maps.DeleteFunc(g.members, func(_ types.UID, m *member) bool { return m.deleted && !c.isOpenGang(m.jobID) })
		if g.entryGone {
			g.entry, g.entryGone = nil, false
		}
		if g.entry == nil && len(g.members) == 0 {
			delete(c.groups, g.owner)
		}
	}
	clear(c.touched)
}

// published returns what the tracker has of a job's first attempt, which is a gang's only one, or nil.
func (c *collector) published(id string) *schemas.Job {
	return c.tracker.Attempt(keyOf(id, 0)).GetJob()
}

func (c *collector) isOpenGang(id string) bool {
	job := c.published(id)
	return job.GetPods() > 0 && job.EndMs == nil
}

func (c *collector) seeGroup(g *group, lastSeenMs, nowMs int64) {
	ids, jobs := c.assign(g)
	for _, id := range ids {
		members := jobs[id]
		known := c.published(id)
		isPlainPod := len(members) == 1 && id == string(members[0].UID) && known.GetPods() == 0 && g.owner.kind != "RayJob"
		if isPlainPod && members[0].changed {
			c.see(members[0].Pod, members[0].deleted, lastSeenMs, nowMs)
		} else if !isPlainPod && known.GetEndMs() == 0 {
			c.seeGang(g, id, members, nowMs)
		}
	}
	for _, m := range g.members {
		m.changed = false
	}
	if g.entry == nil {
		return
	}
	turn := c.latestTurn(g.entry)
	known := c.published(turn)
	if len(known.GetPodIds()) > 0 && jobs[turn] == nil {
		// Its pods went while the collector was down.
		c.tracker.Miss(keyOf(turn, 0), lastSeenMs, nowMs, 0)
		turn, known = c.latestTurn(g.entry), nil
	}
	hasLivePods := slices.ContainsFunc(slices.Collect(maps.Values(g.members)), func(m *member) bool { return !m.over() })
	isNew := turn == string(g.entry.UID) && len(g.members) == 0
	waits := !g.entryGone && !g.entry.finished && !hasLivePods && (isNew || !g.entry.admitted)
	if jobs[turn] == nil && (known != nil || waits) {
		c.seeGang(g, turn, nil, nowMs)
	}
}

// assign gives each new member a job. It returns the members of each job, and the jobs' ids, both in order of creation.
func (c *collector) assign(g *group) (ids []string, jobs map[string][]*member) {
	members := slices.SortedFunc(maps.Values(g.members), func(a, b *member) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	jobs = map[string][]*member{}
	add := func(m *member) {
		if jobs[m.jobID] == nil {
			ids = append(ids, m.jobID)
		}
		jobs[m.jobID] = append(jobs[m.jobID], m)
	}
	var fresh []*member
	for _, m := range members {
		if m.jobID == "" {
			fresh = append(fresh, m)
		} else {
			add(m)
		}
	}
	for _, m := range fresh {
		m.jobID = string(m.UID)
		if last := len(ids) - 1; last >= 0 && c.mayJoin(m, ids[last], jobs[ids[last]]) {
			m.jobID = ids[last]
		} else if g.entry != nil {
			turn := c.latestTurn(g.entry)
			known := c.published(turn)
			hasNoPods := jobs[turn] == nil && len(known.GetPodIds()) == 0
			isFirstJob := turn == string(g.entry.UID) && len(ids) == 0
			if hasNoPods && (known != nil || isFirstJob) {
				m.jobID = turn
			}
		}
		add(m)
	}
	return ids, jobs
}

// mayJoin reports whether a new pod is part of the job that has these members. A job that has ended, or was restarted in place, takes no more.
func (c *collector) mayJoin(m *member, id string, members []*member) bool {
	known := c.published(id)
	restarted := id == string(members[0].UID) && known.GetPods() == 0 && known != nil && pods.Status(members[0].Pod).RestartCount > 0
	isFull := max(len(members), len(known.GetPodIds())) >= schemas.MaxJobPods-1
	return known.GetEndMs() == 0 && !restarted && !isFull && slices.ContainsFunc(members, func(earlier *member) bool { return earlier.overlaps(m) })
}

// turns returns the ids of an entry's jobs that have ended, and then of its next. An entry waits again each time that it is evicted.
func (c *collector) turns(e *entry) []string {
	ids := []string{string(e.UID)}
	for c.published(ids[len(ids)-1]).GetEndMs() != 0 {
		ids = append(ids, uuid.NewSHA1(uuid.Nil, []byte(ids[0]+strconv.Itoa(len(ids)))).String())
	}
	return ids
}

func (c *collector) latestTurn(e *entry) string {
	ids := c.turns(e)
	return ids[len(ids)-1]
}

// forgetGone drops the jobs of which the cluster has no object left. Any that is still open went while the collector was down.
func (c *collector) forgetGone(lastSeenMs, nowMs int64) {
	present := map[string]bool{}
	for _, g := range c.groups {
		for _, m := range g.members {
			present[m.jobID] = true
		}
		if g.entry != nil {
			for _, id := range c.turns(g.entry) {
				present[id] = true
			}
		}
	}
	for key := range c.tracker.Attempts() {
		id, _, _ := strings.Cut(key, "/")
		if !present[id] && c.pods[types.UID(id)] == nil {
			c.tracker.Miss(key, lastSeenMs, nowMs, 0)
			c.tracker.Forget(key)
		}
	}
}
