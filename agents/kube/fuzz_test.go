package kube

import (
	"encoding/json"
	"regexp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gpucast/agents/collect"
	"gpucast/schemas"
)

const templateSeed = `{"spec": {"containers": [{"image": "torch", "resources": {"limits": {"nvidia.com/gpu": 2, "cpu": "4"}}}]}}`

const (
	quotaSeed = `{"spec": {"resourceGroups": [{"flavors": [{"name": "train", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": 3}]}]}]}}`
	claimSeed = `{"devices": {"requests": [{"exactly": {"deviceClassName": "gpu.nvidia.com", "count": 3}}, {"firstAvailable": [{"deviceClassName": "train"}]}]}}`
)

// extensionSeeds has an object of each extension, less its metadata.
var extensionSeeds = map[string]string{
	"workloads":       `{"spec": {"priority": 7, "podSets": [{"count": 2, "template": ` + templateSeed + `}]}, "status": {"conditions": [{"type": "Evicted", "status": "True"}]}}`,
	"clusterqueues":   quotaSeed,
	"cohorts":         quotaSeed,
	"resourceflavors": `{"spec": {"nodeLabels": {"pool": "big"}}}`,
	"podgroups":       `{"spec": {"minMember": 3, "minResources": {"nvidia.com/gpu": 12, "memory": "30Gi"}}, "status": {"phase": "Pending"}}`,
	"queues":          `{"spec": {"parent": "root", "capability": {"nvidia.com/gpu": 1}}}`,
	"jobs":            `{"spec": {"tasks": [{"replicas": 3, "template": ` + templateSeed + `}]}}`,
	"rayjobs":         `{"spec": {"entrypoint": "python fit.py"}, "status": {"rayClusterName": "train", "jobStatus": "FAILED"}}`,
	"resourceclaims":  `{"spec": ` + claimSeed + `, "status": {"reservedFor": [{}, {}], "allocation": {"devices": {"results": [{"driver": "gpu.nvidia.com"}]}}}}`,
	"deviceclasses":   `{"spec": {"selectors": [{"cel": {"expression": "device.driver == 'gpu.nvidia.com'"}}]}}`,
	"resourceslices": `{"spec": {"driver": "gpu.nvidia.com", "nodeName": "n1", "devices": [
  {"attributes": {"type": {"string": "gpu"}, "uuid": {"string": "GPU-1"}}, "capacity": {"memory": {"value": "80Gi"}}}]}}`,
	"resourceclaimtemplates": `{"spec": {"spec": ` + claimSeed + `}}`,
}

// A long exponent takes the library's own parser of amounts for ever.
var longExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

// FuzzExtensions shows the collector one object of Kueue, Volcano, Ray or DRA beside pods that refer to it, and then takes all away.
// Whatever the object holds, it must cost no other pod its job, and leave nothing behind.
func FuzzExtensions(f *testing.F) {
	for i, e := range extensions {
		if extensionSeeds[e.resource] == "" {
			f.Fatalf("%s have no seed", e)
		}
		f.Add(uint(i), extensionSeeds[e.resource])
	}
	f.Fuzz(func(t *testing.T, kind uint, text string) {
		raw := &unstructured.Unstructured{}
		if longExponent.MatchString(text) || json.Unmarshal([]byte(text), &raw.Object) != nil || raw.Object == nil {
			return
		}
		raw.Object["metadata"] = map[string]any{"namespace": "vision", "name": "train", "uid": "uid-train"}
		raw.SetCreationTimestamp(at(0))
		r := newRig(t)
		object, err := extensions[kind%uint(len(extensions))].read(raw)
		r.check(err)

		// The stage rejects an event that is not valid, so the records are not checked here.
		store := func(records []*schemas.Record, _ collect.Memory) error {
			r.records = append(r.records, records...)
			return nil
		}
		r.changed(object, false)
		r.check(r.publish(at(1).UnixMilli(), true, store))
		all := append(podsThatReferTo("train"), bind(newPod("other", twoGPUs), "n1"))
		for _, pod := range all {
			r.changed(pod, false)
		}
		r.check(r.publish(at(6).UnixMilli(), false, store))
		r.changed(object, true)
		for _, pod := range all {
			r.changed(pod, true)
		}
		r.check(r.publish(at(9).UnixMilli(), false, store))

		if !slices.ContainsFunc(attempts(r.records), func(job *schemas.Job) bool { return job.JobId == "other" && job.EndMs != nil }) {
			t.Errorf("the other pod's job is not among %v", attempts(r.records))
		}
		for key := range r.tracker.Attempts() {
			t.Errorf("%s is still remembered", key)
		}
	})
}

// podsThatReferTo returns a pod for each way in which one may name an extension's object.
func podsThatReferTo(name string) []*corev1.Pod {
	queued := newPod("queued", twoGPUs)
	queued.Annotations = map[string]string{workloadAnnotation: name, podGroupAnnotation: name}
	claiming := newPod("claiming", "cpu: 1")
	claiming.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "a", ResourceClaimName: &name}, {Name: "b", ResourceClaimTemplateName: &name}}
	return []*corev1.Pod{queued, claiming, ownedBy("RayCluster", name, newPod("ray", twoGPUs))}
}
