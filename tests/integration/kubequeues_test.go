//go:build integration

package integration

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpucast/internal/testkit/kafkatest"
	"gpucast/tests/internal/rig"
)

var withKueue = flag.Bool("kueue", false, "run Kueue's own controller, which `make test-kueue` builds")

const (
	kueueAPI = "/apis/kueue.x-k8s.io/v1beta2/"
	crdAPI   = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	// twoGPUPod is the spec of a pod that only the node with large cards takes.
	twoGPUPod = `{restartPolicy: Never, nodeSelector: {pool: h200},
  containers: [{name: main, image: "torch:2", command: [python, train.py], resources: {limits: {cpu: 1, memory: 4Gi, nvidia.com/gpu: 2}}}]}`
)

func (k *kubernetes) installCRDs(pattern string) {
	files := must(filepath.Glob("../../.tools/crds/" + pattern + ".yaml"))
	if len(files) == 0 {
		k.T.Fatal("run deploy/stack/install.sh")
	}
	for _, file := range files {
		callAPI[any](k, http.MethodPost, crdAPI, string(must(os.ReadFile(file))))
	}
}

// create waits until the kind is served.
func (k *kubernetes) create(path, body string) {
	k.T.Helper()
	kafkatest.Eventually(k.T, func() error {
		status, text := k.send(adminToken, http.MethodPost, path, body)
		if status != http.StatusCreated && status != http.StatusNotFound {
			k.T.Fatalf("%s: %s", path, text)
		}
		if status == http.StatusNotFound {
			return fmt.Errorf("%s: %s", path, text)
		}
		return nil
	})
}

func (k *kubernetes) createKueueQueue(gpus int) {
	const head = "apiVersion: kueue.x-k8s.io/v1beta2\n"
	k.create(kueueAPI+"resourceflavors", head+"kind: ResourceFlavor\nmetadata: {name: large}\nspec: {nodeLabels: {pool: h200}}")
	k.create(kueueAPI+"clusterqueues", head+fmt.Sprintf(`kind: ClusterQueue
metadata: {name: all}
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors: [{name: large, resources: [{name: cpu, nominalQuota: 64}, {name: memory, nominalQuota: 1Ti}, {name: nvidia.com/gpu, nominalQuota: %d}]}]`, gpus))
	k.create(kueueAPI+"namespaces/audio/localqueues", head+"kind: LocalQueue\nmetadata: {name: main}\nspec: {clusterQueue: all}")
}

func (k *kubernetes) awaitJob(name string, want ...any) {
	k.T.Helper()
	k.awaitSQL("SELECT count(), any(phase), any(gpus) FROM jobs WHERE job_id = '"+name+"'", append([]any{1}, want...)...)
}

// The definitions are the projects' own. The test plays their controllers.
func TestKubernetesQueuesAndClaims(t *testing.T) {
	k := startKubernetes(rig.NewDeployment(t))
	k.installChart()
	k.installCRDs("kueue.*")
	k.startPart("server")
	collector := k.startPart("collector")
	k.write("proc/stat", "")
	k.startPart("agent", rig.StubDriver(t), "STUB_GPUS=4", "STUB_PIDS=100", "GPUCAST_PROC="+k.dir+"/proc")

	t.Log("a Workload is sized and placed before it has pods, and its pods may share a node")
	k.createKueueQueue(3)
	k.create(kueueAPI+"namespaces/audio/workloads", `apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: w, ownerReferences: [{apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: pair, uid: "1", controller: true}]}
spec: {queueName: main, podSets: [{name: worker, count: 2, template: {spec: `+twoGPUPod+`}}]}`)
	k.awaitJob("pair", "pending", 4)
	k.awaitSQL("SELECT count() FROM sizings WHERE job_id = 'pair'", 1)
	k.awaitSQL("SELECT verdict, slot_nodes FROM placements WHERE job_id = 'pair'", "placed", "['large-cards']")

	t.Log("its pods are one job, which has the peak that was sampled of them")
	var pair []corev1.Pod
	for _, name := range []string{"pair-worker-0", "pair-worker-1"} {
		pair = append(pair, callAPI[corev1.Pod](k, http.MethodPost, "/api/v1/namespaces/audio/pods", `metadata:
  name: `+name+`
  ownerReferences: [{apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: pair, uid: "1", controller: true}]
spec: `+strings.Replace(twoGPUPod, "{", "{nodeName: "+agentsNode+", ", 1)))
	}
	k.awaitJob("pair", "running", 4)
	k.samplePod(pair[1])()
	collector.Kill()
	for _, pod := range pair {
		k.finishPod(pod, "Succeeded", `"exitCode": 0`)
	}
	callAPI[any](k, http.MethodDelete, kueueAPI+"namespaces/audio/workloads/w", "")
	collector = k.startPart("collector")
	k.awaitSQL("SELECT count(), any(state), any(peak_mem_bytes) FROM jobs", 1, "COMPLETED", 300<<20)

	t.Log("Volcano is followed once it is installed, and its pending groups are demand")
	k.installCRDs("*.volcano.sh_*")
	k.create("/apis/scheduling.volcano.sh/v1beta1/namespaces/audio/podgroups", `apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: gang-1, ownerReferences: [{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: gang, uid: "2", controller: true}]}
spec: {minMember: 6, minResources: {nvidia.com/gpu: 12}}`)
	k.awaitJob("gang", "pending", 12)
	k.create("/apis/batch.volcano.sh/v1alpha1/namespaces/audio/jobs", `apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: gang}
spec: {tasks: [{name: worker, replicas: 6, template: {spec: `+twoGPUPod+`}}]}`)
	k.awaitSQL("SELECT mem_request_bytes, script_hash != '' FROM jobs WHERE job_id = 'gang'", 4<<30, 1)

	t.Log("a RayJob's pods end as it does")
	k.installCRDs("ray.io_*")
	const rayJobs = "/apis/ray.io/v1/namespaces/audio/rayjobs"
	k.create(rayJobs, "{apiVersion: ray.io/v1, kind: RayJob, metadata: {name: tune}, spec: {entrypoint: python tune.py}}")
	callAPI[any](k, http.MethodPatch, rayJobs+"/tune/status", `{"status": {"rayClusterName": "tune-x", "jobStatus": "SUCCEEDED"}}`)
	collector.Await("rayjobs")
	callAPI[any](k, http.MethodPost, "/api/v1/namespaces/audio/pods", `metadata:
  name: tune-x-worker
  ownerReferences: [{apiVersion: ray.io/v1, kind: RayCluster, name: tune-x, uid: "3", controller: true}]
spec: `+strings.Replace(twoGPUPod, "{", "{nodeName: "+agentsNode+", ", 1))
	k.awaitJob("tune", "running", 2)
	callAPI[any](k, http.MethodDelete, "/api/v1/namespaces/audio/pods/tune-x-worker?gracePeriodSeconds=0", "")
	k.awaitSQL("SELECT state FROM jobs WHERE job_id = 'tune'", "COMPLETED")

	t.Log("GPUs that are asked for through a claim are seen")
	k.create("/apis/resource.k8s.io/v1/namespaces/audio/resourceclaimtemplates", `metadata: {name: three}
spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com, count: 3}}]}}}`)
	callAPI[any](k, http.MethodPost, "/api/v1/namespaces/audio/pods", `metadata: {name: claimant}
spec:
  resourceClaims: [{name: cards, resourceClaimTemplateName: three}]
  containers: [{name: main, image: torch, resources: {claims: [{name: cards}]}}]`)
	k.awaitJob("claimant", "pending", 3)
	k.ExpectSQL("SELECT count() FROM rejected", 0)
}

func TestAKubernetesPilotHasVRAMLabelsFromAnAgent(t *testing.T) {
	k := startKubernetes(rig.NewDeployment(t))
	token := k.write("agents", "the-token-of-the-agents")
	url := k.isolated(k.Binary, "serve", "--state", k.dir+"/state", "--scheduler", "kube", "--kubeconfig", k.kubeconfig("admin", adminToken), "--poll-every", "500ms",
		"--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", "--web-socket", "off", "--web-agent-token-file", token).Dashboard()
	pod := k.createPod("default", "sampled", agentsNode, false)
	group := "/kubepods.slice/kubepods-pod" + strings.ReplaceAll(string(pod.UID), "-", "_") + ".slice"
	k.write("proc/stat", "")
	k.write("sys/fs/cgroup"+group+"/memory.stat", "anon 1000000\n")
	k.write("proc/100/comm", "python\n")
	k.write("proc/100/cgroup", "0::"+group+"/cri-containerd-0123.scope\n")
	k.isolated(rig.StubDriver(t), "STUB_GPUS=1", "STUB_PIDS=100", rig.AgentBinary(), "--scheduler", "kube", "--node", agentsNode, "--poll", "100ms", "--interval", "500ms",
		"--proc", k.dir+"/proc", "--sys", k.dir+"/sys", "--server", url, "--server-token-file", token)
	awaitPage(t, url+"/v1/nodes", "GPU-0")
	time.Sleep(3 * time.Second)
	k.finishPod(pod, "Succeeded", `"exitCode": 0`)
	check(os.RemoveAll(k.dir + "/sys/fs/cgroup" + group))
	awaitPage(t, url+"/v1/jobs", "1073741824")
}

// Kueue, the Job controller and the scheduler are all real. The test plays the kubelet.
func TestKueuesOwnController(t *testing.T) {
	if !*withKueue {
		t.Skip("run make test-kueue")
	}
	k := startKubernetes(rig.NewDeployment(t))
	k.installChart()
	k.installCRDs("kueue.*")
	k.startScheduler()
	k.tool("kube-controller-manager", "--kubeconfig", k.kubeconfig("admin", adminToken), "--controllers", "job", "--leader-elect=false", "--secure-port=0")
	k.startKueue()
	k.startPart("server")
	k.startPart("collector")
	k.createKueueQueue(4)
	submit := func(name string) {
		k.create("/apis/batch/v1/namespaces/audio/jobs", `metadata: {name: `+name+`, labels: {kueue.x-k8s.io/queue-name: main}}
spec: {suspend: true, parallelism: 2, completions: 2, completionMode: Indexed, template: {spec: `+twoGPUPod+`}}`)
	}

	t.Log("the first Job takes the quota, and the second waits with no pods")
	submit("first")
	k.awaitSQL("SELECT count(), any(phase), any(gpus), any(node_list) FROM jobs", 1, "running", 4, "['large-cards','large-cards']")
	submit("second")
	k.awaitJob("second", "pending", 4)
	k.awaitSQL("SELECT verdict FROM placements WHERE job_id = 'second'", "wait")

	t.Log("it runs when the first completes")
	for _, pod := range callAPI[corev1.PodList](k, http.MethodGet, "/api/v1/namespaces/audio/pods", "").Items {
		k.finishPod(pod, "Succeeded", `"exitCode": 0`)
	}
	k.awaitJob("second", "running", 4)
	k.awaitSQL("SELECT count(), any(state) FROM jobs WHERE job_id = 'first'", 1, "COMPLETED")

	t.Log("a Job that is evicted waits again")
	callAPI[any](k, http.MethodPatch, kueueAPI+"clusterqueues/all", `{"spec": {"stopPolicy": "HoldAndDrain"}}`)
	kafkatest.Eventually(t, func() error {
		for _, pod := range callAPI[corev1.PodList](k, http.MethodGet, "/api/v1/namespaces/audio/pods", "").Items {
			if pod.DeletionTimestamp != nil {
				k.send(adminToken, http.MethodDelete, pathOf(pod)+"?gracePeriodSeconds=0", "")
			}
		}
		if got := k.SQL("SELECT arraySort(groupArray(if(phase = 'pending', 'pending', state))) FROM jobs WHERE job_id = 'second'"); got != "['PREEMPTED','pending']" {
			time.Sleep(200 * time.Millisecond)
			return fmt.Errorf("the second Job is %s", got)
		}
		return nil
	})
	k.ExpectSQL("SELECT count() FROM jobs", 3)
}

// startKueue runs it with no webhooks, so a Job must be made suspended.
func (k *kubernetes) startKueue() {
	k.create(chartObjects+"secrets", "metadata: {name: kueue-webhook-server-cert}")
	// It does not start until it has put its authority into these definitions. Nothing here needs converting.
	conversion := `{"spec": {"conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://` + k.address("kueue") + `/convert"}}}}}`
	for _, crd := range callAPI[metav1.PartialObjectMetadataList](k, http.MethodGet, crdAPI, "").Items {
		callAPI[any](k, http.MethodPatch, crdAPI+"/"+crd.Name, conversion)
	}
	pair := string(must(os.ReadFile(rig.Stack.Certificates + "/server.pem")))
	k.write("kueue/tls.crt", pair)
	k.write("kueue/tls.key", pair)
	config := k.write("kueue.yaml", fmt.Sprintf(`apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: gpucast
health: {healthProbeBindAddress: "0"}
metrics: {bindAddress: "0"}
leaderElection: {leaderElect: false}
webhook: {host: 127.0.0.1, port: %s, certDir: %s/kueue}
integrations: {frameworks: [batch/job]}
featureGates: {VisibilityOnDemand: false}`, portOf(k.address("kueue")), k.dir))
	k.isolated(must(filepath.Abs("../../.tools/kueue")), "--config", config, "--kubeconfig", k.kubeconfig("admin", adminToken)).Await("Starting workers")
}
