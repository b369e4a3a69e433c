package pods_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"mvdan.cc/sh/v3/syntax"

	"gpucast/internal/pods"
	"gpucast/internal/script"
	"gpucast/schemas"
)

func podOf(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	if err := yaml.Unmarshal([]byte("# YAML\n{"+text+"}"), pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func asking(limits string) string {
	return "spec: {containers: [{resources: {limits: {" + limits + "}}}]}"
}

func annotated(annotations string) string {
	return "metadata: {annotations: {" + annotations + "}}, " + asking("")
}

func TestGPURequests(t *testing.T) {
	for text, want := range map[string]string{
		asking("cpu: 1"):                    "0 GPUs",
		asking("nvidia.com/gpu: 0"):         "0 GPUs",
		asking("nvidia.com/gpu: 4"):         "4 GPUs",
		asking("nvidia.com/gpu.shared: 1"):  "1 GPUs, shared",
		asking("nvidia.com/mig-1g.10gb: 2"): "2 GPUs of 9216 MiB [1g.10gb]",

		asking("nvidia.com/gpu: 2, nvidia.com/gpumem: 3k"):                         "2 GPUs of 3000 MiB, shared",
		asking("nvidia.com/gpumem: 3000"):                                          "1 GPUs of 3000 MiB, shared",
		asking("nvidia.com/gpu: 1, nvidia.com/gpumem-percentage: 25"):              "1 GPUs, 0.25 of each, shared",
		asking("nvidia.com/gpu: 1, nvidia.com/gpumem-percentage: 100"):             "1 GPUs, 1 of each",
		asking("volcano.sh/vgpu-number: 1, volcano.sh/vgpu-memory: 2048"):          "1 GPUs of 2048 MiB, shared",
		asking("volcano.sh/vgpu-number: 2, volcano.sh/vgpu-memory-percentage: 50"): "2 GPUs, 0.5 of each, shared",

		annotated(`gpu-memory: "4096"`):                                 "1 GPUs of 4096 MiB, shared",
		annotated(`gpu-fraction: "0.5", gpu-fraction-num-devices: "2"`): "2 GPUs, 0.5 of each, shared",
		annotated(`gpu-fraction: NaN, gpu-memory: "-1"`):                "0 GPUs",
		// KAI holds a shared card with a pod of its own, which is no further demand.
		"metadata: {namespace: kai-resource-reservation}, " + asking("nvidia.com/gpu: 1"): "0 GPUs",

		"spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}, requests: {nvidia.com/gpu: 1}}}, {resources: {limits: {nvidia.com/gpu: 2}}}]}": "3 GPUs",
		"spec: {initContainers: [{resources: {limits: {nvidia.com/gpu: 2}}}], containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}":              "2 GPUs",
		"spec: {nodeSelector: {nvidia.com/gpu.product: H200}, containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}":                              "1 GPUs [H200]",
	} {
		pod := podOf(t, text)
		job := pods.Job(pod, "")
		got := fmt.Sprint(job.GetGpus(), " GPUs")
		if job.GpuCapacityBytes != nil {
			got += fmt.Sprint(" of ", *job.GpuCapacityBytes>>20, " MiB")
		}
		if job.GpuShare != nil {
			got += fmt.Sprint(", ", *job.GpuShare, " of each")
		}
		if job.GpuModelsWanted != nil {
			got += " " + fmt.Sprint(job.GpuModelsWanted)
		}
		if pods.Shares(pod) {
			got += ", shared"
		}
		if got != want || pods.HasGPU(pod) == (want == "0 GPUs") {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestCPUsAndRAM(t *testing.T) {
	const sidecar = "{resources: {limits: {memory: 1Gi}, requests: {cpu: 500m}}"
	for spec, want := range map[string]string{
		"containers: [{resources: {limits: {memory: 8Gi, cpu: 4}, requests: {memory: 2Gi, cpu: 2}}}]":                                     "2 8",
		"containers: [{resources: {requests: {memory: 2Gi}, limits: {cpu: 4}}}, " + sidecar + "}]":                                        "4.5 3",
		"containers: [{resources: {limits: {memory: 2Gi}}}], initContainers: [" + sidecar + "}, " + sidecar + ", restartPolicy: Always}]": "0 3",
		"containers: [" + sidecar + "}, {resources: {limits: {nvidia.com/gpu: 1}}}]":                                                      "0 0",
		"resources: {limits: {memory: 16Gi, cpu: 8}}, containers: [" + sidecar + "}]":                                                     "8 16",
		"containers: [{resources: {limits: {memory: 7Ei, cpu: 9E}}}, {resources: {limits: {memory: 7Ei}}}]":                               "1.048576e+06 1048576",
	} {
		job := pods.Job(podOf(t, "spec: {"+spec+"}"), "")
		if got := fmt.Sprint(job.GetCpus(), job.GetMemRequestBytes()>>30); got != want || (job.MemRequestBytes == nil) != (want == "0 0") {
			t.Errorf("%s: got %s CPUs and GiB, want %s", spec, got, want)
		}
	}
}

func TestNamesAndWishes(t *testing.T) {
	for text, want := range map[string]string{
		"metadata: {namespace: vision, name: one}":                                                                                                               "vision vision one false false",
		"metadata: {namespace: vision, generateName: train-, labels: {owner: ann}}":                                                                              "ann vision train false false",
		"metadata: {generateName: chat-7d9f-, labels: {pod-template-hash: 7d9f}}, spec: {restartPolicy: Always}":                                                 "  chat true false",
		`metadata: {name: x, labels: {app: chat}, annotations: {gpucast/latency-sensitive: "false", gpucast/deferrable: "true"}}, spec: {restartPolicy: Always}`: "  chat false true",
	} {
		job := pods.Job(podOf(t, text), "owner")
		if got := fmt.Sprintf("%s %s %s %v %v", job.User, job.Account, job.Name, job.LatencySensitive, job.Deferrable); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestAllowedValues(t *testing.T) {
	term := func(operator, values string) string {
		return "{matchExpressions: [{key: pool, operator: " + operator + ", values: [" + values + "]}]}"
	}
	many := ""
	for i := range 300 {
		many += fmt.Sprint("p", i, ",")
	}
	for terms, want := range map[string]string{
		term("In", "b, a") + "," + term("In", "a, c"): "[a b c]",
		term("In", "a") + "," + term("NotIn", "b"):    "[]",
		term("In", many): "[]",
	} {
		pod := podOf(t, "spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: ["+terms+"]}}}}")
		if got := fmt.Sprint(pods.Allowed(pod, "pool")); got != want {
			t.Errorf("%.200s: got %s, want %s", terms, got, want)
		}
	}
}

func TestScripts(t *testing.T) {
	for container, want := range map[string]string{
		`command: [python, train.py], args: [--batch=64, --note, "a b; $(rm x)"]`: "python train.py --batch=64 --note 'a b; $(rm x)'",
		`args: [--model, llama]`:                                       "entrypoint --model llama",
		`command: [/bin/sh, -c], args: ["B=8\npython x.py $B\n"]`:      "B=8\npython x.py $B",
		`command: [bash, -l, -euo, pipefail, -c, "python x.py | tee"]`: "python x.py | tee",
		`command: [bash, --norc, run.sh]`:                              "bash --norc run.sh",
		`command: [bash, run.sh, -c, x.yaml]`:                          "bash run.sh -c x.yaml",
		`command: [train, --password, two words, "--api-key=one two"]`: "train --password 'REDACTED' --api-key='REDACTED'",
	} {
		got := script.Redact(pods.Job(podOf(t, "spec: {containers: [{image: 'torch:2', "+container+"}]}"), "").Script)
		if got != "IMAGE=torch:2\n"+want+"\n" {
			t.Errorf("%s\n got %q\nwant %q", container, got, want)
		}
	}
	escaped := podOf(t, `spec: {containers: [{command: [python, -c, "import x\nx.login(password='hunter2')"]}]}`)
	if got := script.Redact(pods.Job(escaped, "").Script); strings.Contains(got, "hunter2") || !strings.Contains(got, "x.login") {
		t.Errorf("got %s", got)
	}
	kai := podOf(t, "metadata: {annotations: {gpu-fraction-container-name: work}}, spec: {containers: [{name: proxy}, {name: work}]}")
	if name := pods.Main(kai).Name; name != "work" {
		t.Errorf("the main container is %s", name)
	}
}

// Whatever a pod holds, its job is one that the stages take, and its words stay words.
func FuzzJob(f *testing.F) {
	f.Add("nvidia.com/mig-1g.10gb", "2", "0.5", "--x=a b")
	f.Add("memory", "9E", "1e400", "'; \x00$(x)\n\xff")
	f.Add(pods.HAMiMemory, "1m", "0.0000001", "if")
	f.Add(pods.HAMiMemory, "4000", "8000", "train")
	f.Fuzz(func(t *testing.T, resource, amount, annotation, word string) {
		c := corev1.Container{Image: word, Command: []string{"run", word}}
		// A long exponent takes the library's own parser for ever.
		if len(amount) > 6 || yaml.Unmarshal(fmt.Appendf(nil, "{%q: %q}", resource, amount), &c.Resources.Limits) != nil {
			return
		}
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{c, c}}}
		pod.Annotations = map[string]string{pods.KAIFraction: annotation, pods.KAIMemory: annotation, pods.KAIDevices: annotation, pods.OriginalMemory: annotation}
		job := pods.Job(pod, "")
		job.JobId, job.SubmitMs = "pod", new(schemas.MinTimeMs)
		if err := job.Validate(); err != nil {
			t.Fatal(err)
		}
		if file, err := syntax.NewParser().Parse(strings.NewReader(job.Script), ""); err != nil || len(file.Stmts) != 2 {
			t.Fatalf("%q is not two commands: %v", job.Script, err)
		}
	})
}

func TestRestartPoliciesAndBurstableMemory(t *testing.T) {
	pod := podOf(t, `spec: {restartPolicy: Always,
  containers: [{restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}],
    resources: {requests: {memory: 4}, limits: {memory: 10}}}],
  initContainers: [{restartPolicy: Always, resources: {limits: {memory: 1}}}, {restartPolicy: OnFailure, resources: {limits: {memory: 100}}}]}`)
	job := pods.Job(pod, "")
	if job.GetMemRequestBytes() != 11 || job.GetMemReservedBytes() != 5 || job.Service {
		t.Errorf("got %v", job)
	}
	for code, want := range map[int32]bool{0: false, 1: false, 42: true} {
		if pods.Restarts(pod, &corev1.ContainerStateTerminated{ExitCode: code}) != want {
			t.Errorf("after exit code %d, a restart is not %v", code, want)
		}
	}
}
