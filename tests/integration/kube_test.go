//go:build integration

package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/pods"
	"gpucast/internal/redact"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/tests/internal/rig"
)

// The scheduler prefers the other node, which has more CPUs and RAM. It does not know that its cards are too small for the work.
const agentsNode, otherNode = "large-cards", "small-cards"

// hamiMiB is what the work asks of HAMi, at times. The stub driver has it use 1 GiB.
const hamiMiB = 8000

// One cluster serves all the steps, since it is slow to start. Each builds on those before.
func TestKubernetes(t *testing.T) {
	k := startKubernetes(rig.NewDeployment(t))
	k.installChart()
	k.startScheduler()
	server, collector := k.startPart("server"), k.startPart("collector")
	k.write("proc/stat", "")
	k.startPart("agent", rig.StubDriver(t), "STUB_GPUS=4", "STUB_PIDS=100", "GPUCAST_PROC="+k.dir+"/proc")
	adapter := k.startPart("adapter")

	t.Log("the collector may only list and watch")
	k.expectLeastPrivilege()

	t.Log("only the control plane may reach the adapter's ports")
	k.expectNetworkPolicy()

	t.Log("the API server accepts every kind of edit")
	k.expectEditsAccepted()

	t.Log("a pod's true peak reaches ClickHouse")
	first := k.createPod("vision", "first", agentsNode, true)
	k.runPod(first)
	user := redact.Key(k.keys()["pseudonym-key"]).User("ann")
	k.ExpectSQL("SELECT raw_id, user, account, partition, state, gpus, mem_request_bytes, peak_mem_bytes, peak_mem_source, peak_vram_bytes FROM jobs WHERE job_id = 'first'",
		first.UID, user, "vision", "h200", "COMPLETED", 1, 4<<30, 300<<20, "samples", 1<<30)
	for _, record := range k.Read(topics.Jobs) {
		if strings.Contains(string(record.Value), "hunter2") || strings.Contains(string(record.Value), "/ann/") {
			t.Errorf("published: %q", record.Value)
		}
	}

	t.Log("a repeat is sized from its earlier runs, and three make the advice measured")
	k.runPod(k.createPod("vision", "second", agentsNode, true))
	k.runPod(k.createPod("vision", "third", agentsNode, true))
	k.createPod("audio", "repeat", "", true)
	k.awaitSQL("SELECT mem_estimate_bytes, vram_estimate_bytes, vram_confidence FROM sizings WHERE job_id = 'repeat'", 300<<20, 1<<30, "measured")

	t.Log("the scheduler binds pods where gpucast advises, whether they only prefer that or are held to it")
	k.expectBound(k.createPod("audio", "advised", "", false), agentsNode)
	k.expectBound(k.createPod("vision", "held", "", false), agentsNode)
	k.awaitSQL("SELECT groupArray(slot_nodes[1]), groupArray(outcome) FROM placements WHERE job_id IN ('advised', 'held')", "['large-cards','large-cards']", "['followed','followed']")

	t.Log("the API server calls the webhook, until its changes are undone")
	trail := k.dir + "/adapter/var/lib/gpucast/audit.jsonl"
	k.expectHAMi("vision", "cut", hamiMiB/2)
	k.expectHAMi("audio", "unlisted", hamiMiB)
	if text := k.Run("adapt", "undo", "--audit-file", trail); !strings.Contains(text, `Pod "cut" in "vision" has 4000 MiB in place of 8000`) {
		t.Errorf("undo says %s", text)
	}
	k.expectHAMi("vision", "undone", hamiMiB)
	k.Run("adapt", "resume", "--audit-file", trail)
	k.expectHAMi("vision", "resumed", hamiMiB/2)
	callAPI[any](k, http.MethodDelete, "/api/v1/namespaces/vision/pods/cut?gracePeriodSeconds=0", "")
	kafkatest.Eventually(t, func() error {
		if text := string(must(os.ReadFile(trail))); !strings.Contains(text, `"action":"ended"`) || !strings.Contains(text, `"action":"held","job":"held"`) {
			return fmt.Errorf("the audit trail has %s", text)
		}
		return nil
	})

	t.Log("a cut pod that fails is replaced by one with its own request")
	k.expectPutBack()

	t.Log("a collector that was killed learns what it missed")
	collector.Kill()
	oom := k.createPod("vision", "oom", otherNode, false)
	k.finishPod(oom, "Failed", `"exitCode": 137, "reason": "OOMKilled"`)
	callAPI[any](k, http.MethodDelete, "/api/v1/namespaces/vision/pods/resumed?gracePeriodSeconds=0", "")
	collector = k.startPart("collector")
	k.awaitSQL("SELECT arraySort(groupArray(state)), count() FROM jobs WHERE job_id IN ('first', 'oom', 'resumed')", "['COMPLETED','OUT_OF_MEMORY','UNKNOWN']", 3)

	t.Log("pods are admitted and bound with the server stopped, and then the adapter too")
	for i, stop := range []func(){func() { server.Stop(); collector.Stop() }, adapter.Stop} {
		stop()
		k.expectHAMi("vision", fmt.Sprint("uncut", i), hamiMiB)
		k.expectBound(k.createPod("vision", fmt.Sprint("alone", i), "", false), otherNode)
	}

	t.Log("an upgrade keeps the keys, and dcgm-exporter can stand in for the agent")
	k.switchToDCGM(k.createPod("audio", "scraped", otherNode, false))
	k.ExpectSQL("SELECT count() FROM rejected", 0)
}

func (k *kubernetes) installChart() {
	for _, name := range []string{"gpucast", "vision", "audio"} {
		callAPI[any](k, http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+name+"}")
	}
	for _, node := range [][]any{{agentsNode, "h200", 143155, 8, 32}, {otherNode, "toy", 512, 64, 512}} {
		callAPI[any](k, http.MethodPost, "/api/v1/nodes", fmt.Sprintf(`metadata: {name: %s, labels: {pool: %s, nvidia.com/gpu.memory: "%d"}}
status:
  capacity: {cpu: %d, memory: %dGi, pods: 110, nvidia.com/gpu: 4}
  conditions: [{type: Ready, status: "True"}]`, node...))
	}
	callAPI[any](k, http.MethodPost, "/api/v1/nodes", `metadata:
  name: control
  labels: {node-role.kubernetes.io/control-plane: ""}
  annotations: {projectcalico.org/IPv4IPIPTunnelAddr: 192.0.2.2}
spec: {unschedulable: true}
status: {addresses: [{type: InternalIP, address: 192.0.2.1}, {type: InternalIP, address: "2001:db8::1"}, {type: Hostname, address: control}]}`)
	callAPI[any](k, http.MethodPost, "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", "{metadata: {name: kubernetes}, addressType: IPv4, endpoints: [{addresses: [192.0.2.3]}]}")
	values := k.write("values.yaml", fmt.Sprintf(`image: gpucast
agentImage: gpucast-agent
common: {brokers: [%q], topic-prefix: %s, cluster: lab}
settings: {clickhouse: "%s/%[2]s", partition-label: pool, user-label: owner, poll-every: 500ms, extender-wait: 4s}
agent: {settings: {poll: 100ms, interval: 1s}}
digest: {schedule: "0 7 * * 1"}
adapter: {enabled: true, webhook: true, applyNamespaces: [vision, unmade]}`, rig.Stack.Kafka, k.Name, rig.Stack.ClickHouse))
	k.helm("lint", "--strict", "--values", values)
	k.helm("install", "gpucast", "--values", values)
	// There is no kube-proxy. The API server still checks the certificate against the Service's name.
	callAPI[any](k, http.MethodPatch, chartObjects+"services/gpucast-adapter", `{"spec": {"type": "ExternalName", "externalName": "localhost"}}`)
	callAPI[any](k, http.MethodPatch, "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/gpucast.gpucast",
		`{"webhooks": [{"name": "gpu-memory.gpucast.internal", "clientConfig": {"service": {"port": `+portOf(k.address("adapter:8443"))+`}}}]}`)
}

func (k *kubernetes) keys() map[string][]byte {
	return callAPI[corev1.Secret](k, http.MethodGet, chartObjects+"secrets/gpucast-keys", "").Data
}

const collectorsRights = "[list watch] [jobs][list watch] [pods nodes][list watch] [workloads clusterqueues cohorts resourceflavors][list watch] [rayjobs]" +
	"[list watch] [resourceclaims resourceclaimtemplates deviceclasses resourceslices][list watch] [podgroups queues]"

func (k *kubernetes) expectLeastPrivilege() {
	for part, want := range map[string]string{"collector": collectorsRights, "adapter": "[list watch] [pods]", "server": "", "agent": "", "digest": ""} {
		_, text := k.send(k.tokenOf("gpucast-"+part), http.MethodPost, "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", "spec: {namespace: gpucast}")
		var review struct {
			Status struct {
				ResourceRules []struct{ Verbs, Resources []string }
			}
		}
		check(json.Unmarshal([]byte(text), &review))
		got := ""
		for _, rule := range review.Status.ResourceRules {
			// Anyone may ask about themselves.
			if !strings.HasPrefix(rule.Resources[0], "selfsubject") {
				got += fmt.Sprint(rule.Verbs, rule.Resources)
			}
		}
		if got != want || len(review.Status.ResourceRules) == 0 {
			k.T.Errorf("the %s may %s", part, text)
		}
	}
}

// expectNetworkPolicy reads the policy. There is no network plugin here to enforce it.
func (k *kubernetes) expectNetworkPolicy() {
	policy := callAPI[networkingv1.NetworkPolicy](k, http.MethodGet, "/apis/networking.k8s.io/v1/namespaces/gpucast/networkpolicies/gpucast-adapter", "")
	got := policy.Spec.PodSelector.MatchLabels["app.kubernetes.io/component"]
	for _, rule := range policy.Spec.Ingress {
		got += ";"
		for _, port := range rule.Ports {
			got += " " + port.Port.String()
		}
		for _, peer := range rule.From {
			if peer.IPBlock != nil {
				got += " " + peer.IPBlock.CIDR
			} else {
				got += " " + peer.NamespaceSelector.MatchLabels[corev1.LabelMetadataName]
			}
		}
	}
	if want := "adapter; 8888 8443 kube-system 192.0.2.1/32 192.0.2.2/32 192.0.2.3/32 2001:db8::1/128; 9464"; got != want {
		k.T.Errorf("the policy is %q, want %q", got, want)
	}
}

// expectPutBack plays the controller of a pod that restarts in place.
func (k *kubernetes) expectPutBack() {
	create := func(name string) corev1.Pod {
		manifest := podManifest(name, otherNode, true)
		manifest = strings.Replace(manifest, "restartPolicy: Never", "restartPolicy: OnFailure", 1)
		manifest = strings.Replace(manifest, "labels:", "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: train, uid: j, controller: true}], labels:", 1)
		return callAPI[corev1.Pod](k, http.MethodPost, "/api/v1/namespaces/vision/pods", manifest)
	}
	var pod corev1.Pod
	tries := 0
	// On a busy machine the webhook may give up waiting for advice.
	awaitText(k.T, fmt.Sprint(hamiMiB), func() string {
		tries++
		pod = create(fmt.Sprint("failing", tries))
		return pod.Annotations[pods.OriginalMemory]
	})
	k.finishPod(pod, "Running", `"exitCode": 1`)
	awaitText(k.T, "deletionTimestamp", func() string {
		_, text := k.send(adminToken, http.MethodGet, pathOf(pod), "")
		return text
	})
	if second := create("replacement"); pods.Asked(&second.Spec.Containers[0], pods.HAMiMemory) != hamiMiB {
		k.T.Errorf("its replacement has %v", second.Spec.Containers[0].Resources)
	}
	awaitText(k.T, "gpucast cut its VRAM from 7.81 GiB to 3.91 GiB", func() string {
		explain := k.Start("explain", pod.Name, "--server", "http://"+k.address("server:8080"), "--server-token-file", k.write("admin-token", string(k.keys()["admin-token"])))
		<-explain.Exited
		return explain.Log()
	})
}

// createPod makes a run of the same work each time. One for HAMi with no node is gated, since HAMi's scheduler is not here.
func (k *kubernetes) createPod(namespace, name, node string, forHAMi bool) corev1.Pod {
	k.T.Helper()
	return callAPI[corev1.Pod](k, http.MethodPost, "/api/v1/namespaces/"+namespace+"/pods", podManifest(name, node, forHAMi))
}

func podManifest(name, node string, forHAMi bool) string {
	memory, gates := "", ""
	if forHAMi {
		memory = fmt.Sprint("nvidia.com/gpumem: ", hamiMiB)
	}
	if forHAMi && node == "" {
		gates = "{name: hami}"
	}
	return fmt.Sprintf(`metadata: {name: %s, labels: {owner: ann, app: train}}
spec:
  nodeName: %q
  restartPolicy: Never
  schedulingGates: [%s]
  containers:
    - name: main
      image: torch:2
      command: [python, /home/ann/train.py, --batch=64, --api-key, hunter2]
      resources: {limits: {cpu: 1, memory: 4Gi, nvidia.com/gpu: 1, %s}}`, name, node, gates, memory)
}

func pathOf(pod corev1.Pod) string {
	return "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name
}

func (k *kubernetes) finishPod(pod corev1.Pod, phase, how string) {
	callAPI[any](k, http.MethodPatch, pathOf(pod)+"/status", fmt.Sprintf(`{"status": {"phase": %q, "containerStatuses": [{"name": "main", "state": {"terminated": {%s, "finishedAt": %q}}}]}}`,
		phase, how, time.Now().UTC().Format(time.RFC3339)))
}

const cgroupRoot = "agent/host/sys/fs/cgroup"

// samplePod gives a pod a process on a GPU, and a control group that holds 200 MiB, and for a while 300, beside 3 GiB of page cache.
func (k *kubernetes) samplePod(pod corev1.Pod) (endProcess func()) {
	k.T.Helper()
	group := "/kubepods.slice/kubepods-pod" + strings.ReplaceAll(string(pod.UID), "-", "_") + ".slice"
	for _, mib := range []int{200, 300, 200} {
		k.write(cgroupRoot+group+"/memory.stat", fmt.Sprintf("anon %d\nfile %d\nshmem 0\n", mib<<20, 3<<30))
		k.write("proc/100/comm", "python\n")
		k.write("proc/100/cgroup", "0::"+group+"/cri-containerd-0123.scope\n")
		k.awaitSQL(fmt.Sprintf("SELECT count() > 0 FROM samples WHERE has(job_ids, '%s') AND toUnixTimestamp64Milli(time) > %d", pod.UID, time.Now().UnixMilli()+500), 1)
	}
	return func() {
		check(errors.Join(os.RemoveAll(k.dir+"/proc/100"), os.RemoveAll(filepath.Join(k.dir, cgroupRoot, group))))
	}
}

func (k *kubernetes) runPod(pod corev1.Pod) {
	k.T.Helper()
	began := time.Now()
	endProcess := k.samplePod(pod)
	// A peak counts only if samples cover most of the pod's life.
	time.Sleep(time.Until(began.Add(2 * began.Sub(pod.CreationTimestamp.Time))))
	k.finishPod(pod, "Succeeded", `"exitCode": 0`)
	endProcess()
	// Only what ended in an earlier second is a new pod's history.
	time.Sleep(time.Second)
	k.awaitSQL("SELECT phase, peak_mem_bytes IS NOT NULL FROM jobs WHERE job_id = '"+pod.Name+"'", "final", 1)
}

func (k *kubernetes) awaitSQL(query string, want ...any) {
	k.T.Helper()
	kafkatest.Eventually(k.T, func() error {
		if got, want := k.SQL(query), strings.TrimSpace(fmt.Sprintln(want...)); got != want {
			time.Sleep(100 * time.Millisecond)
			return fmt.Errorf("%s\n got: %s\nwant: %s", query, got, want)
		}
		return nil
	})
}

func (k *kubernetes) expectBound(pod corev1.Pod, node string) {
	k.T.Helper()
	kafkatest.Eventually(k.T, func() error {
		pod = callAPI[corev1.Pod](k, http.MethodGet, pathOf(pod), "")
		if pod.Spec.NodeName == "" {
			return fmt.Errorf("%s is not bound: %v", pod.Name, pod.Status.Conditions)
		}
		return nil
	})
	if pod.Spec.NodeName != node {
		k.Settle(rig.AllGroups...)
		k.T.Fatalf("%s is on %s, and not %s:\n%s", pod.Name, pod.Spec.NodeName, node,
			k.SQL("SELECT * FROM placements JOIN sizings USING id WHERE job_id = '"+pod.Name+"' FORMAT TSKV"))
	}
}

// expectHAMi makes a pod until it has the request. On a busy machine the webhook may give up waiting for advice, which leaves it uncut.
func (k *kubernetes) expectHAMi(namespace, name string, wantMiB int64) {
	k.T.Helper()
	kafkatest.Eventually(k.T, func() error {
		pod := k.createPod(namespace, name, "", true)
		limit, request := pod.Spec.Containers[0].Resources.Limits["nvidia.com/gpumem"], pod.Spec.Containers[0].Resources.Requests["nvidia.com/gpumem"]
		if limit.Value() == wantMiB && request.Value() == wantMiB {
			return nil
		}
		err := fmt.Errorf("%s has %v MiB, and not %d", name, &limit, wantMiB)
		if limit.Value() != hamiMiB {
			k.T.Fatal(err)
		}
		callAPI[any](k, http.MethodDelete, pathOf(pod)+"?gracePeriodSeconds=0", "")
		time.Sleep(time.Second)
		return err
	})
}

func (k *kubernetes) switchToDCGM(pod corev1.Pod) {
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, "DCGM_FI_DEV_FB_USED{UUID=\"GPU-toy\",Hostname=%q,namespace=%q,pod=%q} 100\n", otherNode, pod.Namespace, pod.Name) // The scraper has gone.
	}))
	defer exporter.Close()
	keys := fmt.Sprint(k.keys())
	k.helm("upgrade", "gpucast", "--values", k.dir+"/values.yaml", "--set", "agent.enabled=false,adapter.webhook=false,adapter.enabled=false,dcgm.exporters={"+exporter.URL+"}")
	if fmt.Sprint(k.keys()) != keys {
		k.T.Error("the keys have changed")
	}
	k.startPart("server")
	scraper := k.startPart("dcgm")
	k.awaitSQL("SELECT any(job_ids[1]), any(used_bytes) FROM samples WHERE node = '"+otherNode+"'", pod.UID, 100<<20)
	scraper.Stop()
}
