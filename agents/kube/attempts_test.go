package kube

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpucast/agents/publish"
	"gpucast/internal/redact"
	"gpucast/schemas"
)

const oneGPU = "nvidia.com/gpu: 1"

func TestAPodsLife(t *testing.T) {
	r, pod := newRig(t), newPod("a", oneGPU)
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}}
	r.show(1, pod, newPod("web", "cpu: 1"))
	if !attempts(r.records)[0].GetHeld() {
		t.Error("a gated pod is demand")
	}
	pod.Spec.SchedulingGates = nil
	r.show(3, pod)
	if attempts(r.records)[0].GetHeld() {
		t.Error("it is still held")
	}
	r.expect("a/0 0 - -")
	r.show(6, bind(pod, "n1"))
	r.show(9, report(pod, corev1.PodRunning, 0, noRun, running))
	r.expect("a/0 0 5 -")
	r.show(61, report(pod, corev1.PodSucceeded, 0, noRun, ran(8, 60, 0, "Completed")))
	before := len(r.records)
	r.remove(99, pod)
	r.expect("a/0 0 5 60 COMPLETED")
	if later := attempts(r.records[before:]); len(later) > 0 || r.tracker.Attempt(keyOf("uid-a", 0)) != nil {
		t.Errorf("a deleted pod is remembered, or was published again: %v", later)
	}
}

func TestHowPodsEnd(t *testing.T) {
	deleting := func(second int) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(at(second+30)), new(int64(30))
		}
	}
	for name, c := range map[string]struct {
		run    corev1.ContainerState
		change func(*corev1.Pod)
		want   string
	}{
		"out of memory":         {ran(8, 60, 137, "OOMKilled"), nil, "60 OUT_OF_MEMORY"},
		"an error":              {ran(8, 60, 1, "Error"), nil, "60 FAILED"},
		"refused by its node":   {noRun, nil, "70 FAILED"},
		"its deadline":          {ran(8, 60, 143, "Error"), func(pod *corev1.Pod) { pod.Status.Reason = "DeadlineExceeded" }, "60 TIMEOUT"},
		"evicted":               {ran(8, 60, 137, "Error"), func(pod *corev1.Pod) { pod.Status.Reason = "Evicted" }, "60 PREEMPTED"},
		"stopped, and exits 0":  {ran(8, 60, 0, "Completed"), deleting(59), "60 CANCELLED"},
		"deleted once done":     {ran(8, 60, 0, "Completed"), deleting(65), "60 COMPLETED"},
		"its node's clock lags": {ran(-9, -2, 0, "Completed"), nil, "5 COMPLETED"},
		"preempted": {ran(8, 60, 0, "Completed"), func(pod *corev1.Pod) {
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue})
		}, "60 PREEMPTED"},
	} {
		t.Run(name, func(t *testing.T) {
			r, pod := newRig(t), bind(newPod("a", oneGPU), "n1")
			r.show(6, pod)
			if c.change != nil {
				c.change(pod)
			}
			r.show(70, report(pod, corev1.PodFailed, 0, noRun, c.run))
			r.expect("a/0 0 5 " + c.want)
		})
	}
	r, pod := newRig(t), newPod("a", oneGPU)
	r.show(1, pod)
	r.remove(9, pod)
	r.expect("a/0 0 - 9 CANCELLED")
}

// A kubelet may show any of these, and the collector may be restarted before any.
func TestEachRestartIsAnAttempt(t *testing.T) {
	first, second := ran(8, 20, 137, "OOMKilled"), ran(30, 40, 1, "Error")
	views := []struct {
		second    int
		restarts  int32
		last, now corev1.ContainerState
	}{{9, 0, noRun, running}, {21, 0, noRun, first}, {22, 0, first, waiting}, {31, 1, first, running}, {41, 1, first, second}, {42, 1, second, waiting}, {61, 2, second, running}}
	for shown := range 1 << len(views) {
		// No end can be known that no view shows.
		if shown&0b0011110 == 0 || shown&0b1110000 == 0 {
			continue
		}
		t.Run(fmt.Sprintf("%07b", shown), func(t *testing.T) {
			for _, restarting := range []bool{false, true} {
				r, pod := newRig(t), bind(newPod("a", oneGPU), "n1")
				pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
				for i, v := range views {
					if shown&(1<<i) != 0 {
						r.show(v.second, report(pod, corev1.PodRunning, v.restarts, v.last, v.now))
						if restarting {
							r.restart()
						}
					}
				}
				r.show(91, report(pod, corev1.PodSucceeded, 2, second, ran(60, 90, 0, "Completed")))
				r.expect("a/0 0 5 20 OUT_OF_MEMORY", "a/1 20.001 20.001 40 FAILED", "a/2 40.001 40.001 90 COMPLETED")
			}
		})
	}
}

func TestAPodThatIsDeletedBetweenRuns(t *testing.T) {
	r, pod := newRig(t), bind(newPod("a", oneGPU), "n1")
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	r.show(22, report(pod, corev1.PodRunning, 0, ran(8, 20, 1, "Error"), waiting))
	pod.DeletionTimestamp = new(at(25))
	r.show(25, pod)
	r.remove(26, pod)
	r.expect("a/0 0 5 20 FAILED", "a/1 20.001 20.001 26 CANCELLED")
}

func TestWhatHappenedWhileTheCollectorWasDown(t *testing.T) {
	r := newRig(t)
	var all []*corev1.Pod
	for _, name := range []string{"same", "done", "looping", "gone"} {
		all = append(all, report(bind(newPod(name, oneGPU), "n1"), corev1.PodRunning, 0, noRun, running))
	}
	r.show(10, all...)
	before := len(r.records)
	r.restart().show(900, all[0], report(all[1], corev1.PodSucceeded, 0, noRun, ran(8, 60, 0, "")), report(all[2], corev1.PodRunning, 5, ran(700, 800, 1, ""), running))
	r.expect("same/0 0 5 -", "done/0 0 5 60 COMPLETED", "looping/0 0 5 10 UNKNOWN", "gone/0 0 5 10 UNKNOWN", "looping/4 700 700 800 FAILED", "looping/5 800.001 800.001 -")
	if r.records[before].GetGap().GetUntilMs() != at(900).UnixMilli() {
		t.Errorf("the silence is no gap: %v", r.records[before])
	}
	if slices.ContainsFunc(attempts(r.records[before:]), func(job *schemas.Job) bool { return job.JobId == "same" }) {
		t.Error("a pod that had not changed was published again")
	}
}

func TestPartitionsAndShares(t *testing.T) {
	nodes := []*corev1.Node{
		newNode("n1", `pool: big, nvidia.com/gpu.memory: "80000"`, "nvidia.com/gpu: 8"),
		newNode("n2", `pool: small, nvidia.com/gpu.memory: "16000"`, "nvidia.com/gpu: 1"),
		newNode("n3", `pool: turns, nvidia.com/gpu.replicas: "4"`, "nvidia.com/gpu: 8"),
		newNode("n4", `nvidia.com/gpu.replicas: "2"`, "nvidia.com/gpu.shared: 2"),
		newNode("n5", "pool: cpus", "cpu: 64"),
	}
	for _, c := range []struct{ limits, pool, node, want string }{
		{oneGPU, "", "", "big,default,small,turns 1"},
		{oneGPU, "small", "", "small 1"},
		{oneGPU, "turns", "", "turns 0.25"},
		{oneGPU, "", "n3", "turns 0.25"},
		{"nvidia.com/gpu.shared: 1", "", "", "big,default,small,turns 0.5"},
		{"nvidia.com/gpumem: 8000", "", "", "big,default,small,turns 0.1"},
		{"nvidia.com/gpumem: 8000", "", "n2", "small 0.5"},
		{"nvidia.com/mig-1g.10gb: 1", "big", "", "big 1"},
	} {
		r, pod := newRig(t, nodes...), newPod("a", c.limits)
		pod.Spec.NodeSelector = map[string]string{"pool": c.pool}
		r.show(1, pod)
		if c.node != "" {
			r.show(6, bind(pod, c.node))
			// It keeps what it had when its node goes.
			r.check(r.nodes.Replace(nil, ""))
			r.changed(nodes[0], true)
			r.show(7, pod)
		}
		if job := attempts(r.records)[0]; fmt.Sprint(job.Partition, " ", job.GPUAmount()) != c.want {
			t.Errorf("%v: got %s %v", c, job.Partition, job.GPUAmount())
		}
	}
}

func TestNoSecretOrUserIsPublished(t *testing.T) {
	r, pod, key := newRig(t), newPod("a", oneGPU), redact.Key("0123456789abcdef")
	pod.Labels = map[string]string{"owner": "annabel"}
	pod.Spec.Containers[0].Args = []string{"--data=/home/annabel/x", "--password", "hunter2"}
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "BARE", Value: "hunter2"}}
	r.show(1, pod)
	r.show(61, report(bind(pod, "n1"), corev1.PodSucceeded, 0, noRun, ran(8, 60, 0, "")))
	for i, record := range r.records {
		r.records[i] = publish.Private(record, key)
	}
	job, all := attempts(r.records)[0], fmt.Sprint(r.records)
	if want := "IMAGE=torch\nentrypoint --data=/home/" + job.User + "/x --password REDACTED\n"; job.Script != want || job.User != key.User("annabel") {
		t.Errorf("got %v", job)
	}
	if strings.Contains(all, "hunter2") || strings.Contains(all, "annabel") {
		t.Errorf("got %s", all)
	}
}
