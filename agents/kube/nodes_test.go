package kube

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestANodesGPUs(t *testing.T) {
	const labels = `nvidia.com/gpu.product: H200, nvidia.com/gpu.memory: "1000"`
	for _, c := range []struct{ labels, allocatable, hami, volcano, want string }{
		{want: ""},
		{allocatable: "nvidia.com/gpu: 1", want: "//0"},
		{labels: labels, allocatable: "nvidia.com/gpu: 2", want: "/H200/1000 /H200/1000"},
		{labels: labels + `, nvidia.com/gpu.count: "2"`, allocatable: "nvidia.com/gpu: 1", want: "/H200/1000"},
		{labels: labels + `, nvidia.com/gpu.replicas: "4"`, allocatable: "nvidia.com/gpu: 8", want: "/H200/1000 /H200/1000"},
		{labels: labels + `, nvidia.com/gpu.replicas: "4"`, allocatable: "nvidia.com/gpu.shared: 4", want: "/H200/1000"},
		{labels: labels, allocatable: "nvidia.com/gpu: 1, nvidia.com/mig-1g.10gb: 2", want: "/H200/1000 /1g.10gb/9216 /1g.10gb/9216"},
		{allocatable: "nvidia.com/gpu: 20", hami: "GPU-a,10,500,100,L4,0,true:GPU-b,10,500,100,L4,0,true,1,hami-core:", want: "GPU-a/L4/500 GPU-b/L4/500"},
		{labels: labels, allocatable: "nvidia.com/gpu: 10", hami: `[{"id":"GPU-a","count":10,"devmem":500,"type":"NVIDIA H200"}]`, want: "GPU-a/H200/500"},
		{allocatable: "volcano.sh/vgpu-number: 10", volcano: "GPU-a,10,500,L4,true:", want: "GPU-a/L4/500"},
		{labels: labels + `, nvidia.com/gpu.count: "1"`, allocatable: "nvidia.com/gpu: 10", hami: `[{"id":"GPU-a",,,,,`, want: "/H200/1000"},
	} {
		node := newNode("n1", c.labels, c.allocatable)
		node.Annotations = map[string]string{hamiRegister: c.hami, volcanoRegister: c.volcano}
		var got []string
		for _, gpu := range machineOf(node, "pool", nil).Gpus {
			got = append(got, fmt.Sprintf("%s/%s/%d", gpu.Uuid, gpu.Model, gpu.GetCapacityBytes()>>20))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestNodesArePublishedWhenTheyChange(t *testing.T) {
	node := newNode("n1", "pool: big", "nvidia.com/gpu: 1, cpu: 7500m, memory: 1Ki")
	r := newRig(t, node, newNode("n2", "", "cpu: 4"))
	for i, change := range []func(){
		func() {},
		func() { node.Labels["other"] = "label" },
		func() { node.Spec.Unschedulable = true },
		func() { node.Spec.Unschedulable = false },
		func() { node.Status.Conditions[0].Status = corev1.ConditionUnknown },
		func() { r.check(r.nodes.Delete(node)) },
	} {
		change()
		r.changed(node, false)
		r.show(i)
	}
	got := ""
	for _, record := range r.records {
		if n := record.GetNode(); n != nil {
			got += fmt.Sprintln(n.Name, n.Partitions, len(n.Gpus), n.GetCpus(), n.GetMemBytes(), n.Unavailable)
		}
	}
	if want := strings.Repeat("n1 [big] 1 7.5 1024 false\nn1 [big] 1 7.5 1024 true\n", 2) + "n1 [big] 0 0 0 true\n"; got != want {
		t.Errorf("got\n%s", got)
	}
}

func FuzzANodeIsAlwaysValid(f *testing.F) {
	f.Add("GPU-a,10,500,100,L4,0,true:", "4")
	f.Add(`[{"id":"GPU-a","devmem":-1}]`, "-1")
	f.Add(strings.Repeat("a,1,1,b,c:", 300), "99999999999")
	f.Add(strings.Repeat("a", 300)+",1,1,b,c", "0")
	f.Fuzz(func(t *testing.T, annotation, number string) {
		node := newNode("n1", "", "nvidia.com/gpu: 1M, nvidia.com/mig-1g.5gb: 7")
		node.Annotations, node.Labels = map[string]string{hamiRegister: annotation}, map[string]string{countLabel: number, memoryLabel: number, replicasLabel: number}
		if err := machineOf(node, "pool", nil).Validate(); err != nil {
			t.Fatal(err)
		}
	})
}
