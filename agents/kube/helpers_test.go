package kube

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/tools/cache"

	"gpucast/agents/collect"
	"gpucast/schemas"
)

var t0 = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

func at(second int) metav1.Time { return metav1.NewTime(t0.Add(time.Duration(second) * time.Second)) }

func decode[T any](text string) *T {
	value := new(T)
	if err := yaml.Unmarshal([]byte("# YAML\n{"+text+"}"), value); err != nil {
		panic(err)
	}
	return value
}

func newNode(name, labels, allocatable string) *corev1.Node {
	return decode[corev1.Node](fmt.Sprintf(`metadata: {name: %s, labels: {%s}}, status: {allocatable: {%s}, conditions: [{type: Ready, status: "True"}]}`, name, labels, allocatable))
}

// newPod is made at second 0.
func newPod(name, limits string) *corev1.Pod {
	pod := decode[corev1.Pod]("spec: {restartPolicy: Never, containers: [{name: main, image: torch, resources: {limits: {" + limits + "}}}]}")
	pod.ObjectMeta = metav1.ObjectMeta{Namespace: "vision", Name: name, UID: types.UID("uid-" + name), CreationTimestamp: at(0)}
	return pod
}

// bind does so at second 5.
func bind(pod *corev1.Pod, node string) *corev1.Pod {
	pod.Spec.NodeName = node
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: at(5)}}
	return pod
}

func ran(from, until int, code int32, reason string) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: at(from), FinishedAt: at(until), ExitCode: code, Reason: reason}}
}

var (
	noRun   = corev1.ContainerState{}
	running = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	waiting = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
)

func report(pod *corev1.Pod, phase corev1.PodPhase, restarts int32, last, now corev1.ContainerState) *corev1.Pod {
	pod.Status.Phase = phase
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", RestartCount: restarts, LastTerminationState: last, State: now}}
	return pod
}

// A rig is a collector whose informers are played by the test.
type rig struct {
	*collector
	t       *testing.T
	memory  collect.Memory
	records []*schemas.Record
	first   bool
}

func newRig(t *testing.T, nodes ...*corev1.Node) *rig {
	r := &rig{collector: &collector{nodes: cache.NewStore(cache.MetaNamespaceKeyFunc)}, t: t, memory: collect.Memory{}}
	if nodes == nil {
		nodes = append(nodes, newNode("n1", "pool: big", "nvidia.com/gpu: 8"))
	}
	for _, node := range nodes {
		r.check(r.nodes.Add(node))
	}
	return r.restart()
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) restart() *rig {
	next, err := newCollector(Config{Cluster: "lab", PartitionLabel: "pool", UserLabel: "owner"}, r.memory)
	r.check(err)
	next.nodes = r.nodes
	r.collector, r.first = next, true
	return r
}

// show gives the collector some pods at a second.
func (r *rig) show(second int, pods ...*corev1.Pod) {
	r.t.Helper()
	for _, pod := range pods {
		kept, err := slim(pod.DeepCopy())
		r.check(err)
		r.changed(kept, false)
	}
	r.check(r.publish(at(second).UnixMilli(), r.first, func(records []*schemas.Record, change collect.Memory) error {
		for _, record := range records {
			r.check(record.Validate())
		}
		r.records = append(r.records, records...)
		maps.Copy(r.memory, change)
		maps.DeleteFunc(r.memory, func(_ string, value []byte) bool { return value == nil })
		return nil
	}))
	r.first = false
}

func (r *rig) remove(second int, pod *corev1.Pod) {
	r.t.Helper()
	r.changed(pod.DeepCopy(), true)
	r.show(second)
}

// attempts merges the events, in the order in which the attempts first came.
func attempts(records []*schemas.Record) (jobs []*schemas.Job) {
	byID := map[string]*schemas.Job{}
	for _, record := range records {
		if event := record.GetJobEvent().GetJob(); event != nil {
			id := event.AttemptID("")
			if byID[id] == nil {
				byID[id] = &schemas.Job{}
				jobs = append(jobs, byID[id])
			}
			proto.Merge(byID[id], event)
		}
	}
	return jobs
}

// expect wants each attempt as "name/number submit start end state", in seconds.
func (r *rig) expect(want ...string) {
	r.t.Helper()
	var got []string
	for _, job := range attempts(r.records) {
		line := fmt.Sprint(job.JobId, "/", job.Attempt)
		for _, ms := range []*int64{job.SubmitMs, job.StartMs, job.EndMs} {
			if ms == nil {
				line += " -"
			} else {
				line += fmt.Sprint(" ", float64(*ms-t0.UnixMilli())/1000)
			}
		}
		got = append(got, strings.TrimSpace(line+" "+job.State))
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		r.t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
