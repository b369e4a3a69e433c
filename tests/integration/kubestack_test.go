//go:build integration

package integration

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpucast/internal/testkit/kafkatest"
	"gpucast/tests/internal/rig"
)

// A kubernetes is a real control plane on loopback, which lasts as long as the test. The test plays the kubelet.
type kubernetes struct {
	*rig.Deployment
	dir, url string
	client   *http.Client
	// addresses has the one that stands for each of the chart's, such as "server:8080". The rest are still free.
	addresses map[string]string
	free      []string
}

const adminToken = "token-of-the-tests"

func startKubernetes(d *rig.Deployment) *kubernetes {
	free, authorities := rig.FreeAddresses(16), x509.NewCertPool()
	authorities.AppendCertsFromPEM(must(os.ReadFile(rig.Stack.Certificates + "/ca.pem")))
	k := &kubernetes{d, d.T.TempDir(), "https://" + free[0], &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authorities}}}, map[string]string{}, free[3:]}
	etcd, peers, pair := "http://"+free[1], "http://"+free[2], rig.Stack.Certificates+"/server.pem"
	k.tool("etcd", "--data-dir", k.dir+"/etcd", "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)
	server := k.tool("kube-apiserver", "--etcd-servers", etcd, "--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", portOf(free[0]),
		"--tls-cert-file", pair, "--tls-private-key-file", pair, "--service-account-key-file", pair, "--service-account-signing-key-file", pair,
		"--service-account-issuer", k.url, "--token-auth-file", k.write("tokens", adminToken+",admin,admin,system:masters"), "--authorization-mode", "RBAC", "--allow-privileged",
		"--service-cluster-ip-range", "127.0.1.0/24", "--endpoint-reconciler-type", "none", "--disable-admission-plugins", "ServiceAccount,TaintNodesByCondition")
	kafkatest.Eventually(d.T, func() error {
		if !server.Alive() {
			d.T.Fatal(server.Log())
		}
		if status, text := k.send(adminToken, http.MethodGet, "/readyz", ""); status != http.StatusOK {
			return fmt.Errorf("the API server is not ready: %s", text)
		}
		return nil
	})
	return k
}

func portOf(address string) string { return strings.TrimPrefix(address, "127.0.0.1:") }

// write replaces a file in one step, and returns its path.
func (k *kubernetes) write(name, text string) string {
	path := filepath.Join(k.dir, name)
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path+".new", []byte(text), 0o600))
	check(os.Rename(path+".new", path))
	return path
}

func (k *kubernetes) kubeconfig(user, token string) string {
	return k.write(user+".kubeconfig", fmt.Sprintf(`current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: u, user: {token: %q}}]`, k.url, rig.Stack.Certificates+"/ca.pem", token))
}

// isolated starts a program with no variables but those before it, so that it cannot find a cluster of the developer's.
func (k *kubernetes) isolated(command ...string) *rig.Process {
	return k.StartProgram("env", slices.Concat([]string{"-i", "HOME=" + k.dir}, command)...)
}

func (k *kubernetes) tool(name string, args ...string) *rig.Process {
	path := must(filepath.Abs("../../.tools/kubernetes/bin/" + name))
	if _, err := os.Stat(path); err != nil {
		k.T.Fatalf("run deploy/stack/install.sh: %v", err)
	}
	return k.isolated(append([]string{path}, args...)...)
}

func (k *kubernetes) helm(args ...string) {
	k.T.Helper()
	k.tool("helm", append(args, "../../deploy/helm", "--namespace", "gpucast", "--kubeconfig", k.kubeconfig("admin", adminToken))...).ExpectExit(0)
}

// startScheduler uses the chart's example of its settings.
func (k *kubernetes) startScheduler() {
	text := strings.NewReplacer("/etc/kubernetes/scheduler.conf", k.kubeconfig("admin", adminToken), "ADAPTER:8888", k.address("adapter:8888")).
		Replace(string(must(os.ReadFile("../../deploy/helm/scheduler.yaml"))))
	k.tool("kube-scheduler", "--config", k.write("scheduler.yaml", text), "--leader-elect=false", "--secure-port=0")
}

// send takes YAML, or JSON for a patch.
func (k *kubernetes) send(token, method, path, body string) (int, string) {
	request := must(http.NewRequestWithContext(k.T.Context(), method, k.url+path, strings.NewReader(body)))
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/yaml"}}
	isCustom := strings.Contains(path, ".x-k8s.io/") || strings.Contains(path, "/ray.io/")
	if method == http.MethodPatch && isCustom {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	} else if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	response, err := k.client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { check(response.Body.Close()) }()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

// callAPI does something as the admin, and returns the answer.
func callAPI[T any](k *kubernetes, method, path, body string) (answer T) {
	k.T.Helper()
	status, text := k.send(adminToken, method, path, body)
	if status/100 != 2 {
		k.T.Fatalf("%s %s: %s", method, path, text)
	}
	check(json.Unmarshal([]byte(text), &answer))
	return answer
}

func (k *kubernetes) address(name string) string {
	if k.addresses[name] == "" {
		k.addresses[name], k.free = k.free[0], k.free[1:]
	}
	return k.addresses[name]
}

const chartObjects = "/api/v1/namespaces/gpucast/"

func (k *kubernetes) tokenOf(account string) string {
	return callAPI[struct{ Status struct{ Token string } }](k, http.MethodPost, chartObjects+"serviceaccounts/"+account+"/token", "spec: {}").Status.Token
}

var listenSetting = regexp.MustCompile(`listen: .*`)

// startPart runs one of the chart's workloads as the API server has it: with its arguments, variables,
// volumes and service account. Its paths are moved under a folder, and its ports to free ones on loopback.
func (k *kubernetes) startPart(part string, env ...string) *rig.Process {
	k.T.Helper()
	kind, binary := "deployments", k.Binary
	if part == "agent" {
		kind, binary = "daemonsets", rig.AgentBinary()
	}
	spec := callAPI[struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}](k, http.MethodGet, "/apis/apps/v1/namespaces/gpucast/"+kind+"/gpucast-"+part, "").Spec.Template.Spec
	container, moves := spec.Containers[0], []string{"gpucast-server:8080", k.address("server:8080")}
	for _, mount := range container.VolumeMounts {
		moves = append(moves, mount.MountPath, filepath.Join(k.dir, part, mount.MountPath))
	}
	move := strings.NewReplacer(moves...).Replace
	for _, mount := range container.VolumeMounts {
		check(os.MkdirAll(move(mount.MountPath), 0o700))
		for name, text := range k.filesOf(spec.Volumes[slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]) {
			k.write(filepath.Join(part, mount.MountPath, name), listenSetting.ReplaceAllStringFunc(move(text), func(line string) string {
				return "listen: " + k.address(part+line[strings.LastIndex(line, ":"):])
			}))
		}
	}
	for _, variable := range container.Env {
		if variable.ValueFrom != nil && variable.ValueFrom.FieldRef.FieldPath == "spec.nodeName" {
			variable.Value = agentsNode
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	if *callAPI[corev1.ServiceAccount](k, http.MethodGet, chartObjects+"serviceaccounts/"+spec.ServiceAccountName, "").AutomountServiceAccountToken {
		env = append(env, "GPUCAST_KUBECONFIG="+k.kubeconfig(part, k.tokenOf(spec.ServiceAccountName)))
	}
	env = append(env, binary)
	for _, arg := range container.Args {
		env = append(env, move(arg))
	}
	p := k.isolated(env...).AwaitReady()
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
		if status, text := rig.Get(k.T, "http://"+k.address(fmt.Sprint(part, ":", container.Ports[0].ContainerPort))+probe.HTTPGet.Path, ""); status == 0 || status == http.StatusNotFound {
			k.T.Errorf("%s's probe: %s", part, text)
		}
	}
	return p
}

func (k *kubernetes) filesOf(v corev1.Volume) map[string]string {
	files := map[string]string{}
	switch {
	case v.ConfigMap != nil:
		return callAPI[corev1.ConfigMap](k, http.MethodGet, chartObjects+"configmaps/"+v.ConfigMap.Name, "").Data
	case v.PersistentVolumeClaim != nil:
		callAPI[any](k, http.MethodGet, chartObjects+"persistentvolumeclaims/"+v.PersistentVolumeClaim.ClaimName, "")
	case v.Secret != nil:
		for key, data := range callAPI[corev1.Secret](k, http.MethodGet, chartObjects+"secrets/"+v.Secret.SecretName, "").Data {
			if v.Secret.Items == nil || slices.ContainsFunc(v.Secret.Items, func(item corev1.KeyToPath) bool { return item.Key == key && item.Path == key }) {
				files[key] = string(data)
			}
		}
	}
	return files
}
