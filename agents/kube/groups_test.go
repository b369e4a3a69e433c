package kube

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpucast/schemas"
)

func ownedBy(kind, name string, pod *corev1.Pod) *corev1.Pod {
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: name, Controller: new(true)}}
	return pod
}

func madeAt(second int, pod *corev1.Pod) *corev1.Pod {
	pod.CreationTimestamp = at(second)
	return pod
}

const madeFirst = `namespace: vision, creationTimestamp: "2026-03-02T00:00:00Z"`

func newWorkload(kind string, pods int, conditions ...string) *workload {
	w := decode[workload](fmt.Sprintf(`metadata: {name: w, uid: uid-w, %s, ownerReferences: [{kind: %s, name: train, controller: true}]},
spec: {priority: 7, podSets: [{count: 1, template: {spec: {containers: [{image: launcher}]}}},
  {count: %d, template: {spec: {restartPolicy: Never, containers: [{name: main, image: torch, resources: {limits: {nvidia.com/gpu: 2}}}]}}}]}`, madeFirst, kind, pods))
	for _, condition := range conditions {
		w.Status.Conditions = append(w.Status.Conditions, metav1.Condition{Type: condition, Status: metav1.ConditionTrue})
	}
	return w
}

const twoGPUs = "nvidia.com/gpu: 2"

func (r *rig) expectShape(want string) {
	r.t.Helper()
	all := attempts(r.records)
	job := all[len(all)-1]
	// Merging has joined the lists of all the events, and the last event's stands.
	for _, record := range r.records {
		if event := record.GetJobEvent().GetJob(); event.GetRawId() == job.RawId {
			if len(event.PodIds) > 0 {
				job.PodIds = event.PodIds
			}
			if len(event.NodeList) > 0 {
				job.NodeList = event.NodeList
			}
		}
	}
	if got := fmt.Sprint(job.RawId, " ", job.GetGpus(), " GPUs in ", job.GetPods(), " ", job.PodIds, job.NodeList, " held ", job.GetHeld()); got != want {
		r.t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAWorkloadWaitsAndThenRunsAsOneJobWithItsPods(t *testing.T) {
	for kind, own := range map[string]func(*corev1.Pod) *corev1.Pod{
		"Job":        func(p *corev1.Pod) *corev1.Pod { return ownedBy("Job", "train", p) },
		"PyTorchJob": func(p *corev1.Pod) *corev1.Pod { return ownedBy("PyTorchJob", "train", p) },
		"TrainJob": func(p *corev1.Pod) *corev1.Pod {
			p.Labels = map[string]string{jobSetLabel: "train"}
			return ownedBy("Job", "train-node-"+p.Name, p)
		},
		"AppWrapper": func(p *corev1.Pod) *corev1.Pod {
			p.Annotations = map[string]string{workloadAnnotation: "w"}
			return p
		},
	} {
		t.Run(kind, func(t *testing.T) {
			r := newRig(t)
			r.changed(newWorkload(kind, 2), false)
			r.show(1)
			r.expectShape("uid-w 4 GPUs in 2 [] [] held false")
			if job := attempts(r.records)[0]; job.GetPriority() != 7 || !strings.Contains(job.Script, "IMAGE=torch") || job.PendingReason != "Queued" {
				t.Errorf("got %v", job)
			}
			a, b := own(madeAt(3, newPod("a", twoGPUs))), own(madeAt(3, newPod("b", twoGPUs)))
			r.changed(newWorkload(kind, 2, "QuotaReserved"), false)
			r.show(3, a)
			r.expectShape("uid-w 4 GPUs in 2 [uid-a] [] held false")
			r.show(6, bind(a, "n1"), b)

			r.restart().changed(newWorkload(kind, 2, "QuotaReserved"), false)
			r.show(7, a, bind(b, "n1"))
			r.expectShape("uid-w 4 GPUs in 2 [uid-a uid-b] [n1 n1] held false")
			r.show(51, report(a, corev1.PodSucceeded, 0, noRun, ran(20, 50, 0, "")))
			r.expect("train/0 0 5 -")
			r.show(61, report(b, corev1.PodSucceeded, 0, noRun, ran(21, 60, 0, "")))
			r.restart().changed(newWorkload(kind, 2, "QuotaReserved", "Finished"), false)
			r.show(70, a, b)
			r.expect("train/0 0 5 60 COMPLETED")
			if got := attempts(r.records)[0].GetWorkStartMs(); got != at(20).UnixMilli() {
				t.Errorf("its work began at %d", got)
			}

			r.changed(newWorkload(kind, 2, "Finished"), true)
			r.remove(80, a)
			r.remove(81, b)
			for key := range r.tracker.Attempts() {
				t.Errorf("%s is still remembered", key)
			}
			if left := len(r.groups) + len(r.pods) + len(r.ownerOfPod) + len(r.ownerOfEntry); left > 0 {
				t.Errorf("%d objects are still kept", left)
			}
		})
	}
}

func TestAnEvictedWorkloadWaitsAgain(t *testing.T) {
	r := newRig(t)
	pod := bind(ownedBy("Job", "train", newPod("a", twoGPUs)), "n1")
	r.changed(newWorkload("Job", 1, "QuotaReserved"), false)
	r.show(6, pod)
	r.changed(newWorkload("Job", 1, "QuotaReserved", "Evicted"), false)
	r.remove(30, pod)
	r.changed(newWorkload("Job", 1, "Evicted"), false)
	r.show(31)
	r.restart().changed(newWorkload("Job", 1, "Evicted"), false)
	r.show(32)
	r.expect("train/0 0 5 30 PREEMPTED", "train/0 31 - -")
	r.changed(newWorkload("Job", 1, "QuotaReserved"), false)
	r.show(41, bind(ownedBy("Job", "train", madeAt(40, newPod("b", twoGPUs))), "n1"))
	r.expect("train/0 0 5 30 PREEMPTED", "train/0 31 40 -")
}

func TestAWorkloadThatIsDeactivatedOrDeleted(t *testing.T) {
	r := newRig(t)
	w := newWorkload("Job", 1)
	w.Spec.Active = new(false)
	r.changed(w, false)
	r.show(1)
	r.expectShape("uid-w 2 GPUs in 1 [] [] held true")
	r.changed(w, true)
	r.show(9)
	r.expect("train/0 0 - 9 CANCELLED")
}

func TestAPodBehindKueuesGateIsDemandOnce(t *testing.T) {
	r := newRig(t)
	pod := newPod("a", twoGPUs)
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "kueue.x-k8s.io/admission"}}
	pod.Annotations = map[string]string{workloadAnnotation: "w"}
	r.changed(newWorkload("Pod", 1), false)
	r.show(1, pod)
	r.expect("a/0 0 - -")
	r.expectShape("uid-a 2 GPUs in 0 [] [] held false")
}

func TestAPendingPodGroupIsDemand(t *testing.T) {
	r := newRig(t)
	r.changed(decode[podGroup](`metadata: {name: g, uid: uid-g, `+madeFirst+`, ownerReferences: [{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: train}]},
spec: {minMember: 3, minResources: {nvidia.com/gpu: 12, memory: 30Gi}}, status: {phase: Pending}`), false)
	r.show(1)
	r.expectShape("uid-g 12 GPUs in 3 [] [] held false")
	if job := attempts(r.records)[0]; job.GetMemRequestBytes() != 10<<30 || job.Script != "" {
		t.Errorf("got %v", job)
	}
	r.changed(decode[volcanoJob](`metadata: {name: train, namespace: vision},
spec: {tasks: [{replicas: 3, template: {spec: {containers: [{image: torch, resources: {limits: {nvidia.com/gpu: 4}}}]}}}]}`), false)
	r.show(2)
	if job := attempts(r.records)[0]; !strings.Contains(job.Script, "IMAGE=torch") {
		t.Errorf("got %v", job)
	}
}

func TestAJobsPodsAreOneJobOnlyIfTheyOverlap(t *testing.T) {
	pod := func(name string, made int) *corev1.Pod {
		return bind(ownedBy("Job", "train", madeAt(made, newPod(name, twoGPUs))), "n1")
	}
	r := newRig(t)
	r.show(99, report(pod("a", 0), corev1.PodFailed, 0, noRun, ran(6, 10, 1, "")), report(pod("retry", 20), corev1.PodSucceeded, 0, noRun, ran(21, 30, 0, "")))
	r.expect("a/0 0 5 10 FAILED", "retry/0 20 20 30 COMPLETED")

	// Two at a time, of three.
	r = newRig(t)
	a, b, c := pod("a", 0), pod("b", 1), pod("c", 10)
	r.show(6, a)
	r.show(7, b)
	r.show(11, report(a, corev1.PodSucceeded, 0, noRun, ran(6, 10, 0, "")), c)
	r.expectShape("uid-a 4 GPUs in 2 [uid-a uid-b uid-c] [n1 n1] held false")
	r.show(31, report(b, corev1.PodFailed, 0, noRun, ran(6, 20, 137, "OOMKilled")), report(c, corev1.PodFailed, 0, noRun, ran(11, 30, 1, "")))
	r.expect("train/0 0 5 30 OUT_OF_MEMORY")
}

func TestARayJobHasItsEntrypointAndItsOwnEnd(t *testing.T) {
	r := newRig(t)
	ray := func(status string) *rayJob {
		return decode[rayJob](`metadata: {name: train, namespace: vision}, spec: {entrypoint: python fit.py}, status: {rayClusterName: train-x1, jobStatus: ` + status + `}`)
	}
	pod := bind(ownedBy("RayCluster", "train-x1", newPod("a", twoGPUs)), "n1")
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	r.changed(ray("RUNNING"), false)
	r.show(6, pod)
	r.changed(ray("SUCCEEDED"), false)
	r.remove(500, pod)
	r.expect("train/0 0 5 500 COMPLETED")
	if job := attempts(r.records)[0]; job.Script != "IMAGE=torch\npython fit.py\n" || job.Service {
		t.Errorf("got %v", job)
	}
}

func TestGPUsThatAreClaimed(t *testing.T) {
	r := newRig(t, newNode("n1", "pool: big", "cpu: 8"))
	r.changed(decode[resourceSlice](`metadata: {name: s}, spec: {driver: gpu.nvidia.com, nodeName: n1, devices: [
  {attributes: {type: {string: gpu}, uuid: {string: GPU-1}, productName: {string: H100}}, capacity: {memory: {value: 80Gi}}}]}`), false)
	r.changed(decode[deviceClass](`metadata: {name: h100}, spec: {selectors: [{cel: {expression: "device.driver == 'gpu.nvidia.com'"}}]}`), false)
	pod := newPod("a", "cpu: 1")
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "cards", ResourceClaimTemplateName: new("three")}}
	r.show(1, pod)
	r.expect()
	template := decode[claimTemplate](`metadata: {name: three, namespace: vision},
spec: {spec: {devices: {requests: [{exactly: {deviceClassName: h100, count: 3}}, {exactly: {deviceClassName: nic}}]}}}`)
	r.changed(template, false)
	r.show(2)
	r.expectShape("uid-a 3 GPUs in 0 [] [] held false")
	r.changed(template, true)
	r.show(31, report(bind(pod, "n1"), corev1.PodSucceeded, 0, noRun, ran(6, 30, 0, "")))
	r.expect("a/0 0 5 30 COMPLETED")
	if gpus := r.machines["n1"].Gpus; len(gpus) != 1 || gpus[0].GetCapacityBytes() != 80<<30 || gpus[0].Model != "H100" {
		t.Errorf("the node has %v", gpus)
	}
}

func TestQuotas(t *testing.T) {
	r := newRig(t, newNode("n1", "pool: big", "nvidia.com/gpu: 8"), newNode("n2", "pool: free", "nvidia.com/gpu: 4"))
	expect := func(want string) {
		t.Helper()
		got := map[string]float64{}
		for _, record := range r.records {
			if p := record.GetPartition(); p != nil {
				keep(&got, p.Name, p.GetGpuQuota(), p.GpuQuota == nil)
			}
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	r.changed(decode[flavor](`metadata: {name: f}, spec: {nodeLabels: {pool: big}}`), false)
	r.changed(decode[kueueQuota](`metadata: {name: q, uid: q},
spec: {resourceGroups: [{flavors: [{name: f, resources: [{name: cpu, nominalQuota: 99}, {name: nvidia.com/gpu, nominalQuota: 3}]}]}]}`), false)
	r.show(1)
	expect("map[" + schemas.WholeCluster + ":7 big:3]")
	r.show(6, bind(newPod("outside", twoGPUs), "n1"))
	expect("map[*:9 big:5]")
	r.changed(decode[volcanoQueue](`metadata: {name: default}, spec: {capability: {nvidia.com/gpu: 1}}`), false)
	r.show(7)
	expect("map[*:6 big:6 free:1]")
	r.changed(decode[volcanoQueue](`metadata: {name: default}`), false)
	r.show(8)
	expect("map[]")
}

func TestAPodGroupAroundAPartOfAJobIsNotCountedBesideIt(t *testing.T) {
	for _, c := range []struct{ name, kind, want string }{
		// Volcano makes this one itself, for a JobSet's Job, once it has seen a pod.
		{"podgroup-1", "Job", "a/0 0 5 -"},
		{"ray-part-pg", "RayCluster", "part/0 0 5 -"},
	} {
		r := newRig(t)
		r.changed(decode[rayJob](`metadata: {name: whole, namespace: vision}, status: {rayClusterName: part}`), false)
		r.changed(decode[podGroup](`metadata: {name: `+c.name+`, uid: uid-g, `+madeFirst+`, ownerReferences: [{kind: `+c.kind+`, name: part}]},
spec: {minMember: 1, minResources: {nvidia.com/gpu: 2}}, status: {phase: Running}`), false)
		pod := bind(ownedBy(c.kind, "part", newPod("a", twoGPUs)), "n1")
		pod.Annotations = map[string]string{podGroupAnnotation: c.name}
		if c.kind == "Job" {
			pod.Labels = map[string]string{jobSetLabel: "whole"}
		}
		r.show(6, pod)
		r.expect(c.want)
	}
}
