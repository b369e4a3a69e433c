package kube

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// Pods and their Workload come, change and go at random, and the collector is restarted now and then.
func TestEveryLivePodIsInOneOpenJobAndNoneOutlivesItsObjects(t *testing.T) {
	for seed := range uint64(60) {
		random, r := rand.New(rand.NewPCG(seed, 0)), newRig(t)
		live := map[string]*corev1.Pod{}
		var entry *workload
		for second := 10; second < 400; second += 10 {
			names := slices.Sorted(maps.Keys(live))
			var pod *corev1.Pod
			if len(names) > 0 {
				pod = live[names[random.IntN(len(names))]]
			}
			// What happens while the collector is down is told only by the objects that are left.
			isDown, gone := random.IntN(6) == 0, any(nil)
			switch step := random.IntN(7); {
			case step <= 1:
				name := fmt.Sprint("p", second)
				live[name] = ownedBy("Job", "train", madeAt(second, newPod(name, twoGPUs)))
			case step == 2:
				entry = newWorkload("Job", 2, [][]string{nil, {"QuotaReserved"}, {"Evicted"}, {"QuotaReserved", "Finished"}}[random.IntN(4)]...)
			case step == 3 && entry != nil && random.IntN(3) == 0:
				gone, entry = entry, nil
			case pod == nil:
			case step == 4:
				bind(pod, "n1")
			case step == 5 && !isOver(pod):
				report(bind(pod, "n1"), corev1.PodSucceeded, 0, noRun, ran(second-5, second, 0, ""))
			case step == 6:
				gone = pod.DeepCopy()
				delete(live, pod.Name)
			}
			if isDown {
				r.restart()
			} else if gone != nil {
				r.changed(gone, true)
			}
			if entry != nil {
				r.changed(entry, false)
			}
			r.show(second, slices.Collect(maps.Values(live))...)
			for _, pod := range live {
				holders := 0
				for _, collected := range r.tracker.Attempts() {
					if collected.Job.EndMs == nil && slices.Contains(collected.Job.SampledIDs(), string(pod.UID)) {
						holders++
					}
				}
				if holders > 1 || (holders == 0 && !isOver(pod)) {
					t.Fatalf("seed %d, second %d: %s is in %d open jobs", seed, second, pod.Name, holders)
				}
			}
		}
		if entry != nil {
			r.changed(entry, true)
		}
		for _, pod := range live {
			r.changed(pod, true)
		}
		r.show(500)
		for key, collected := range r.tracker.Attempts() {
			t.Fatalf("seed %d: %s is left: %v", seed, key, collected.Job)
		}
	}
}
