//go:build integration

package tests

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/testkit/kafkatest"
)

// The tests share one stack of their own, on free ports, since they crash it. It starts on first use.
var (
	workDir    string
	theStack   stack
	startStack = sync.OnceValue(theStack.up)
	sites      atomic.Int32

	brokerCount = flag.Int("brokers", 1, "how many brokers the stack has; more than one is only for TestFaults")
)

func TestMain(m *testing.M) {
	workDir = must(os.MkdirTemp("", "gpucast-test-"))
	cleanUp := func() {
		for broker := range theStack.envs {
			check(theStack.do(broker, "down"))
		}
		check(os.RemoveAll(workDir))
	}
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-interrupted
		cleanUp()
		os.Exit(1)
	}()
	defer cleanUp()
	m.Run()
}

type stack struct {
	// envs has stack.sh's settings for each broker. The first also has ClickHouse.
	envs [][]string
	// crashes counts those of brokers, which take turns.
	crashes int
	// Addresses. mutualTLS and sasl are Kafka's other listeners.
	kafka, mutualTLS, sasl, clickhouse, http string
	certificates                             string
}

const testPassword = "open sesame 7"

// freeAddresses returns ports below the range that clients' own ends take, so that a service can get its own back after a crash.
func freeAddresses(n int) []string {
	var addresses []string
	for port := 20000 + os.Getpid()%400*30; len(addresses) < n; port++ {
		if listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			addresses = append(addresses, listener.Addr().String())
			check(listener.Close())
		}
	}
	return addresses
}

func (s *stack) up() error {
	free := freeAddresses(4 + 2**brokerCount)
	controllers, brokers := free[4:4+*brokerCount], free[4+*brokerCount:]
	s.kafka, s.mutualTLS, s.sasl, s.clickhouse, s.http = brokers[0], free[0], free[1], free[2], free[3]
	s.certificates = filepath.Join(workDir, "certificates")
	writeCertificates(s.certificates)
	port := func(address string) string { return strings.TrimPrefix(address, "127.0.0.1:") }
	var voters []string
	for i, controller := range controllers {
		voters = append(voters, fmt.Sprint(i+1, "@", controller))
	}
	var starts errgroup.Group
	s.envs = make([][]string, len(brokers))
	for i, broker := range brokers {
		settings, args := fmt.Sprintf(brokerSettings, i+1, strings.Join(voters, ","), len(brokers), min(2, len(brokers))), []string{"start", "kafka"}
		if i == 0 {
			settings, args = settings+fmt.Sprintf(secureSettings, broker, controllers[0], s.mutualTLS, s.sasl, s.certificates, "org.apache.kafka.common.security", testPassword), []string{"up"}
		}
		s.envs[i] = []string{
			// The stack ends with this process, even if that panics.
			fmt.Sprint("STACK_OWNER=", os.Getpid()),
			fmt.Sprint("STACK_DIR=", workDir, "/stack", i), "STACK_KAFKA_PORT=" + port(broker), "STACK_CONTROLLER_PORT=" + port(controllers[i]),
			"STACK_CLICKHOUSE_PORT=" + port(s.clickhouse), "STACK_HTTP_PORT=" + port(s.http), "STACK_KAFKA_SETTINGS=" + settings,
			"STACK_CLICKHOUSE_USERS=<ann><password>" + testPassword + "</password><networks><ip>127.0.0.1</ip></networks><profile>default</profile></ann>",
		}
		starts.Go(func() error { return s.do(i, args...) })
	}
	return starts.Wait()
}

const brokerSettings = `node.id=%d
controller.quorum.voters=%s
offsets.topic.replication.factor=%d
transaction.state.log.replication.factor=%[3]d
transaction.state.log.min.isr=%d
group.min.session.timeout.ms=1000
log.cleaner.backoff.ms=2000
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:CN=client
`

const secureSettings = `listeners=PLAINTEXT://%s,CONTROLLER://%s,SSL://%s,SASL_SSL://%s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location=%[5]s/server.pem
ssl.truststore.type=PEM
ssl.truststore.location=%[5]s/ca.pem
listener.name.ssl.ssl.client.auth=required
listener.name.sasl_ssl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=%[6]s.plain.PlainLoginModule required user_ann="%[7]s";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=%[6]s.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=%[6]s.scram.ScramLoginModule required;`

func (s *stack) do(broker int, args ...string) error {
	command := exec.CommandContext(context.Background(), "../deploy/stack/stack.sh", args...)
	command.Env = append(os.Environ(), s.envs[broker]...)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("stack.sh %s: %w\n%s", args, err, output)
	}
	return nil
}

// A deployment is a set of topics and a database of its own on the real services.
type deployment struct {
	*kafkatest.Broker
	t testing.TB
	// name is the topics' prefix and the database's name.
	name string
	// binary is the gpucast that it runs.
	binary string
	// env is added to its processes' environment.
	env []string
}

func newDeployment(t testing.TB) *deployment {
	if err := startStack(); err != nil {
		t.Fatal(err)
	}
	name := fmt.Sprint("site", sites.Add(1))
	return &deployment{kafkatest.Use(t, kafkaconn.Config{Brokers: []string{theStack.kafka}, Prefix: name}), t, name, gpucastBinary(), nil}
}

// crash ends a service as kill -9 does, and returns the function that starts it again.
func (d *deployment) crash(service string) (restart func()) {
	broker := 0
	if service == "kafka" {
		broker, theStack.crashes = theStack.crashes%len(theStack.envs), theStack.crashes+1
	}
	check(theStack.do(broker, "kill", service))
	restart = sync.OnceFunc(func() { check(theStack.do(broker, "start", service)) })
	d.t.Cleanup(restart)
	return restart
}

var allGroups = []string{"usage", "cluster", "topics", "clickhouse.samples", "clickhouse.results"}

func get(t testing.TB, url, body string) (int, string) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))))
	if err != nil {
		return 0, err.Error()
	}
	defer func() { check(response.Body.Close()) }()
	return response.StatusCode, strings.TrimSpace(string(must(io.ReadAll(response.Body))))
}

// sql returns a query's answer, with spaces between values.
func (d *deployment) sql(query string) string {
	d.t.Helper()
	var status int
	var answer string
	// The stack's engine may be starting again.
	kafkatest.Eventually(d.t, func() error {
		status, answer = get(d.t, "http://"+theStack.http+"/?database="+d.name, query)
		if status == 0 {
			return errors.New(answer)
		}
		return nil
	})
	if status != http.StatusOK {
		d.t.Fatalf("%s: %s", query, answer)
	}
	return strings.ReplaceAll(answer, "\t", " ")
}

func (d *deployment) expectSQL(query string, want ...any) {
	d.t.Helper()
	if got, want := d.sql(query), strings.TrimSpace(fmt.Sprintln(want...)); got != want {
		d.t.Errorf("%s\n got: %.600s\nwant: %.600s", query, got, want)
	}
}

var gpucastBinary = sync.OnceValue(func() string { return build("gpucast", "gpucast", nil) })

// build compiles a command with some of its source files replaced, by path from the repository's root.
func build(name, command string, replaced map[string]string) string {
	overlay := map[string]string{}
	for path, text := range replaced {
		copyPath := filepath.Join(workDir, name+"-"+filepath.Base(path))
		check(os.WriteFile(copyPath, []byte(text), 0o600))
		overlay[must(filepath.Abs("../"+path))] = copyPath
	}
	binary := filepath.Join(workDir, name)
	check(os.WriteFile(binary+".json", must(json.Marshal(map[string]any{"Replace": overlay})), 0o600))
	if output, err := exec.CommandContext(context.Background(), "go", "build", "-overlay", binary+".json", "-o", binary, "../cmd/"+command).CombinedOutput(); err != nil {
		panic(string(output))
	}
	return binary
}
