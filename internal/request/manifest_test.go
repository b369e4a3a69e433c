package request

import (
	"strings"
	"testing"
)

const (
	workSpec = "spec: {restartPolicy: Never, containers: [{image: torch, args: [x], resources: {limits: {nvidia.com/gpu: 2}}}]}"
	idleSpec = "spec: {containers: [{image: launcher}]}"
	named    = "metadata: {name: train, namespace: vision}\n"
)

func TestWhatAManifestAsksFor(t *testing.T) {
	for text, want := range map[string]string{
		"kind: Pod\n" + named + workSpec: `"train" gpus=2`,
		"\ufeff# A job.\r\n---\r\nkind: Service\nspec: {ports: [{port: 80}]}\n---\n---\nkind: Job\n" + named + "spec: {parallelism: 4, template: {" + workSpec + "}}": `"train" pods=4 gpus=2`,

		"kind: CronJob\n" + named + "spec: {jobTemplate: {metadata: {name: x}, spec: {template: {" + workSpec + "}}}}": `"train" gpus=2`,

		"kind: PyTorchJob\n" + named + "spec: {pytorchReplicaSpecs: {Master: {template: {" + idleSpec + "}}, Worker: {replicas: 3, template: {" + workSpec + "}}}}": `PyTorchJob train, Master: "train" | PyTorchJob train, Worker: "train" pods=3 gpus=2`,

		"kind: RayJob\n" + named + "spec: {rayClusterSpec: {headGroupSpec: {template: {" + idleSpec + "}}, workerGroupSpecs: [{groupName: gpu, replicas: 2, template: {" + workSpec + "}}]}}": `RayJob train, head: "train" | RayJob train, gpu: "train" pods=2 gpus=2`,

		"kind: JobSet\n" + named + "spec: {replicatedJobs: [{name: w, replicas: 2, template: {spec: {parallelism: 4, template: {" + workSpec + "}}}}]}": `"train" pods=8 gpus=2`,

		"kind: TrainJob\n" + named + "spec: {trainer: {image: torch, args: [x], numNodes: 2, resourcesPerNode: {limits: {nvidia.com/gpu: 1, memory: 64Gi}}}}": `"train" pods=2 gpus=1 mem=64G`,

		"kind: Pod\nmetadata: {name: train, namespace: vision, annotations: {gpucast/workload: big}}\n" + workSpec: `"train" gpus=2 key=big`,

		"{\n\t\"kind\": \"List\", \"items\": [{\"kind\": \"Pod\", \"metadata\": {\"name\": \"p\", \"namespace\": \"vision\"}, \"spec\": {\"containers\": [{\"image\": \"torch\", \"args\": [\"x\"]}]}}]}": `"p"`,

		"Run this:\n\n```sh\nkubectl apply\n```\n```yaml\nkind: Pod\n" + named + workSpec + "\n```\nThen wait.": `"train" gpus=2`,
		"My pod\n\napiVersion: v1\nkind: Pod\n" + named + workSpec:                                              `"train" gpus=2`,
	} {
		d := mustRead(t, text)
		main := d.Parts[d.Main()].Job
		if got := describe(d); got != want || d.Syntax != Pod || main.User != "vision" || main.Script != "IMAGE=torch\nentrypoint x\n" {
			t.Errorf("%s\n got: %s, of %q, with %q\nwant: %s", text, got, main.User, main.Script, want)
		}
	}
}

func podWith(containers string) string {
	return "kind: Pod\n" + named + "spec:\n  containers:\n" + containers
}

func TestWhatKubernetesRefusesIsAnError(t *testing.T) {
	for text, want := range map[string]string{
		"kind: Service":                  "has no pod",
		"kind: Pod\n  spec: [":           "cannot be read: line 2",
		"kind: Pod\nx: {{ .Values.x }}:": "helm template",
		"spec: {containers: wrong}":      "refuses a string in spec.containers",
		"kind: Pod\nx: &x [*x]":          "too large or too deep",
		"kind: TrainJob\n" + named:       "its request is in its runtime",

		podWith("  - resources:\n      requests: {memory: 6GiB}"):                  `line 6: Kubernetes refuses "6GiB" in spec.containers[0].resources.requests.memory; write 6Gi`,
		podWith("  - resources: {limits: {cpu: -1}}"):                              `refuses "-1"`,
		podWith("  - resources: {limits: {cpu: 1e999999999}}"):                     `refuses "1e999999999"`,
		podWith("  - resources: {limits: {nvidia.com/gpu: 0.5}}"):                  "whole number",
		podWith("  - resources: {limits: {memory: 1Gi}, requests: {memory: 2Gi}}"): "above its limit of 1Gi",
	} {
		_, err := Read([]byte(text), nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got: %v\nwant: %s", text, err, want)
		}
	}
}

func TestEditsToAManifest(t *testing.T) {
	for containers, want := range map[string]string{
		"  - resources:\n      requests: {memory: '32Gi', cpu: 8} # né\n      limits: {é: 1, memory: 32Gi, cpu: \"8\"}\n": "  - resources:\n      requests: {memory: '4Gi', cpu: 2} # né\n      limits: {é: 1, memory: 4Gi, cpu: \"2\"}\n",

		"  - resources: {requests: {memory: 1Gi, cpu: 4}, limits: {memory: 32G, cpu: 8}}\n":    "  - resources: {requests: {memory: 1Gi, cpu: 2}, limits: {memory: 4Gi, cpu: 8}}\n",
		"  - resources: {requests: {memory: 8Gi, cpu: 500m}, limits: {memory: 32G, cpu: 1}}\n": "  - resources: {requests: {memory: 4Gi, cpu: 2}, limits: {memory: 4Gi, cpu: 2}}\n",
		"  - resources: {requests: &r {memory: 1Gi}, limits: *r}\n":                            "  - resources: {requests: &r {memory: 4Gi}, limits: *r}\n",
		"  - resources: {requests: {memory: &m 9Gi}, limits: {memory: *m}}\n":                  "  - resources: {requests: {memory: &m 4Gi}, limits: {memory: *m}}\n",

		"  - name: a\n    image: x\n":                         "  - name: a\n    resources:\n      requests:\n        memory: 4Gi\n    image: x\n",
		"  - resources:\n      limits: {nvidia.com/gpu: 1}\n": "  - resources:\n      requests:\n        memory: 4Gi\n      limits: {nvidia.com/gpu: 1}\n",
		"  - resources: {}\n":                                 "  - resources: {requests: {memory: 4Gi}}\n",
		"  - {name: a, resources: {limits: {memory: 32Gi}}}\n  - {name: b, resources: {limits: {memory: 1Gi}}}\n": "  - {name: a, resources: {limits: {memory: 4Gi}}}\n  - {name: b, resources: {limits: {memory: 1Gi}}}\n",
	} {
		if got, why := planAll(mustRead(t, podWith(containers)), recommending(4096, 0, 2)); got != podWith(want) {
			t.Errorf("got\n%s%s\nwant\n%s", got, why, want)
		}
	}
}

func TestWhatIsLeftAloneInAManifestIsExplained(t *testing.T) {
	for containers, want := range map[string]string{
		"  - resources: {limits: {memory: 1Gi}}\n  - resources: {limits: {memory: 1Gi}}\n":          "peaks are measured per pod",
		"  - resources: &r {limits: {memory: 9Gi}}\n  initContainers: [{name: i, resources: *r}]\n": "shared through a YAML anchor",
		"  - name: a\n    resources:\n": "cannot be added safely",
	} {
		if got, why := planAll(mustRead(t, podWith(containers)), recommending(4096, 0, 0)); got != podWith(containers) || !strings.Contains(why, want) {
			t.Errorf("got\n%s%s\nwant %s", got, why, want)
		}
	}
}

func TestJSONStaysJSON(t *testing.T) {
	const start = `{"kind": "Pod", "spec": {"activeDeadlineSeconds": `
	for rest, want := range map[string]string{
		`9000, "containers": [{"name": "a"}]}}`:                                               `600, "containers": [{"resources": {"requests": {"memory": "4Gi"}}, "name": "a"}]}}`,
		`9000, "containers": [{"resources": {"limits": {"memory": 9000000000, "cpu": 8}}}]}}`: `600, "containers": [{"resources": {"limits": {"memory": "4Gi", "cpu": 2}}}]}}`,
	} {
		if got, _ := planAll(mustRead(t, start+rest), recommending(4096, 600, 2)); got != start+want {
			t.Errorf("got %s", got)
		}
	}
}
