package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A ref names an object.
type ref struct{ kind, namespace, name string }

func refOf(kind string, object metav1.Object) ref {
	return ref{kind, object.GetNamespace(), object.GetName()}
}

const volcanoJobKind = "VolcanoJob"

func ownerRef(namespace string, owner *metav1.OwnerReference) ref {
	kind := owner.Kind
	switch {
	case kind == "TrainJob":
		kind = "JobSet" // It runs as a JobSet of the same name.
	case kind == "Job" && owner.APIVersion == "batch.volcano.sh/v1alpha1":
		kind = volcanoJobKind
	}
	return ref{kind, namespace, owner.Name}
}

// objects has what is known of a cluster beside its pods and nodes.
type objects struct {
	// ownerOfEntry has the owners of the entries that stand in for pods.
	ownerOfEntry map[ref]ref
	volcanoJobs  map[ref]*volcanoJob
	rayJobs      map[ref]*rayJob

	kueueQuotas   map[types.UID]*kueueQuota
	flavors       map[string]*flavor
	volcanoQueues map[string]*volcanoQueue

	claims         map[ref]*claim
	claimTemplates map[ref]*claimTemplate
	deviceClasses  map[string]*deviceClass
	resourceSlices map[string]*resourceSlice
}

// keep puts a value in a map, which it makes if need be, or takes it out.
func keep[K comparable, V any](in *map[K]V, key K, value V, deleted bool) {
	if *in == nil {
		*in = map[K]V{}
	}
	if deleted {
		delete(*in, key)
		return
	}
	(*in)[key] = value
}

// file takes a change of anything but a pod or a node.
func (c *collector) file(object any, deleted bool) {
	switch o := object.(type) {
	case *workload:
		c.fileEntry(o.entry(), deleted)
	case *podGroup:
		c.fileEntry(o.entry(), deleted)
	case *volcanoJob:
		keep(&c.volcanoJobs, refOf(volcanoJobKind, o), o, deleted)
		c.touch(refOf(volcanoJobKind, o))
	case *rayJob:
		keep(&c.rayJobs, refOf("RayJob", o), o, deleted)
		c.touch(refOf("RayJob", o))
	case *kueueQuota:
		keep(&c.kueueQuotas, o.UID, o, deleted)
	case *flavor:
		keep(&c.flavors, o.Name, o, deleted)
	case *volcanoQueue:
		keep(&c.volcanoQueues, o.Name, o, deleted)
	case *claim:
		keep(&c.claims, refOf("", o), o, deleted)
	case *claimTemplate:
		keep(&c.claimTemplates, refOf("", o), o, deleted)
	case *deviceClass:
		keep(&c.deviceClasses, o.Name, o, deleted)
	case *resourceSlice:
		keep(&c.resourceSlices, o.Name, o, deleted)
	}
}

func (c *collector) fileEntry(e *entry, deleted bool) {
	owner, standsIn := e.owner()
	if !standsIn {
		return
	}
	keep(&c.ownerOfEntry, refOf(e.kind, e), owner, deleted)
	g := c.touch(owner)
	// Where both queue a job, Kueue has it first. An entry that has finished gives way to its replacement.
	isOurs := g.entry == nil || g.entry.UID == e.UID
	if isOurs || (!deleted && !e.finished && (e.kind == "Workload" || g.entry.kind == e.kind)) {
		g.entry, g.entryGone = e, deleted
	}
}

// gangKinds are the controllers whose pods work together.
var gangKinds = []string{"Job", volcanoJobKind, "PyTorchJob", "TFJob", "MPIJob", "JAXJob", "XGBoostJob", "PaddleJob", "RayCluster"}

const jobSetLabel = "jobset.sigs.k8s.io/jobset-name"

// ownerOf returns the object whose pods make up a job with this one. found is false for a pod that is a job of its own.
func (c *collector) ownerOf(pod *corev1.Pod) (owner ref, found bool) {
	for _, named := range []ref{{"Workload", pod.Namespace, pod.Annotations[workloadAnnotation]}, {"PodGroup", pod.Namespace, pod.Annotations[podGroupAnnotation]}} {
		if owner, found := c.ownerOfEntry[named]; found {
			return owner, true
		}
	}
	if name := pod.Labels[jobSetLabel]; name != "" {
		return ref{"JobSet", pod.Namespace, name}, true
	}
	controller := metav1.GetControllerOf(pod)
	if controller == nil {
		return owner, false
	}
	owner = ownerRef(pod.Namespace, controller)
	if owner.kind == "RayCluster" {
		for job, ray := range c.rayJobs {
			if job.namespace == owner.namespace && ray.Status.RayClusterName == owner.name {
				return job, true
			}
		}
	}
	return owner, slices.Contains(gangKinds, owner.kind)
}
