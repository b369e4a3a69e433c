package kube

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpucast/internal/pods"
	"gpucast/schemas"
)

const (
	kueuePrefix = "kueue.x-k8s.io/"
	// The annotations by which a pod names its entry.
	workloadAnnotation = kueuePrefix + "workload"
	podGroupAnnotation = "scheduling.k8s.io/group-name"
)

// An entry is a job's place in a queue, which it has before it has pods: Kueue's Workload or Volcano's PodGroup.
type entry struct {
	*metav1.ObjectMeta
	kind     string
	sets     []podSet
	priority *int64
	// held says that its owner has taken it out of the queue.
	held, admitted, evicted, finished bool
}

// A podSet is some pods that are alike.
type podSet struct {
	Count    int32
	Template corev1.PodTemplateSpec
}

type workload struct {
	meta
	Spec struct {
		PodSets  []podSet
		Priority *int64
		Active   *bool
	}
	Status struct{ Conditions []metav1.Condition }
}

func (w *workload) entry() *entry {
	e := &entry{ObjectMeta: &w.ObjectMeta, kind: "Workload", sets: w.Spec.PodSets, priority: w.Spec.Priority, held: w.Spec.Active != nil && !*w.Spec.Active}
	for _, condition := range w.Status.Conditions {
		switch {
		case condition.Status != metav1.ConditionTrue:
		case condition.Type == "QuotaReserved":
			e.admitted = true
		case condition.Type == "Evicted":
			e.evicted = !e.held
		case condition.Type == "Finished":
			e.finished = true
		}
	}
	return e
}

type podGroup struct {
	meta
	Spec struct {
		MinMember         int32
		MinResources      corev1.ResourceList
		PriorityClassName string
	}
	Status struct{ Phase string }
}

// entry shares the group's request evenly among its members. A PodGroup says nothing more of them.
func (g *podGroup) entry() *entry {
	e := &entry{ObjectMeta: &g.ObjectMeta, kind: "PodGroup", admitted: g.Status.Phase != "" && g.Status.Phase != "Pending"}
	e.finished = g.Status.Phase == "Completed"
	members := max(1, int64(g.Spec.MinMember))
	// A member with no GPU, such as a launcher, is no part of the job.
	if gpus := g.Spec.MinResources[pods.GPU]; gpus.Value() > 0 {
		members = min(members, gpus.Value())
	}
	each := corev1.ResourceList{}
	for name, total := range g.Spec.MinResources {
		each[name] = *resource.NewMilliQuantity(total.MilliValue()/members, total.Format)
	}
	set := podSet{Count: int32(members)}
	set.Template.Spec = corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, PriorityClassName: g.Spec.PriorityClassName,
		Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: each}}},
	}
	e.sets = []podSet{set}
	return e
}

// A volcanoJob has the templates that its PodGroup lacks.
type volcanoJob struct {
	meta
	Spec struct {
		Tasks []struct {
			Replicas int32
			Template corev1.PodTemplateSpec
		}
	}
}

func (j *volcanoJob) sets() (sets []podSet) {
	for _, task := range j.Spec.Tasks {
		sets = append(sets, podSet{task.Replicas, task.Template})
	}
	return sets
}

// A rayJob has what its pods lack: they only start Ray, and are deleted when the work is done.
type rayJob struct {
	meta
	Spec   struct{ Entrypoint string }
	Status struct{ RayClusterName, JobStatus string }
}

// verdict returns the state in which the work ended, or "".
func (j *rayJob) verdict() string {
	return map[string]string{"SUCCEEDED": schemas.StateCompleted, "FAILED": schemas.StateFailed}[j.Status.JobStatus]
}

// ownersOfGatedPods are the kinds whose pods are made at once, and wait in the queue themselves.
var ownersOfGatedPods = []string{"Pod", "ReplicaSet", "Deployment", "StatefulSet", "DaemonSet", "LeaderWorkerSet"}

// owner returns whose job the entry stands for. standsIn is false if its pods show all that it would.
func (e *entry) owner() (o ref, standsIn bool) {
	if len(e.OwnerReferences) == 0 {
		return refOf(e.kind, e), true
	}
	first := cmp.Or(metav1.GetControllerOf(e), &e.OwnerReferences[0])
	// Volcano names a group so when it makes one for pods that are there already.
	madeForPods := e.kind == "PodGroup" && strings.HasPrefix(e.Name, "podgroup-")
	return ownerRef(e.Namespace, first), !madeForPods && !slices.Contains(ownersOfGatedPods, first.Kind)
}
