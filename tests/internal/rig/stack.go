//go:build integration

package rig

import (
	"context"
	"flag"
	"fmt"
	"net"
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
)

// The tests share one stack of their own, on free ports, since they crash it. It starts on first use.
var (
	WorkDir    string
	Stack      Services
	startStack = sync.OnceValue(Stack.up)
	sites      atomic.Int32

	brokerCount = flag.Int("brokers", 1, "how many brokers the stack has; more than one is only for TestFaults")
)

// Main runs a package's tests, and then stops the stack. Call it from TestMain.
func Main(m *testing.M) {
	WorkDir = must(os.MkdirTemp("", "gpucast-test-"))
	cleanUp := func() {
		for broker := range Stack.envs {
			check(Stack.do(broker, "down"))
		}
		check(os.RemoveAll(WorkDir))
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

// Services are a running Kafka and ClickHouse.
type Services struct {
	// envs has stack.sh's settings for each broker. The first also has ClickHouse.
	envs [][]string
	// crashes counts those of brokers, which take turns.
	crashes int
	// Addresses. MutualTLS and SASL are Kafka's other listeners.
	Kafka, MutualTLS, SASL, ClickHouse, HTTP string
	Certificates                             string
}

// TestPassword is that of the user "ann", in Kafka and in ClickHouse.
const TestPassword = "open sesame 7"

// FreeAddresses returns ports below the range that clients' own ends take, so that a service can get its own back after a crash.
func FreeAddresses(n int) []string {
	var addresses []string
	for port := 20000 + os.Getpid()%400*30; len(addresses) < n; port++ {
		if listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			addresses = append(addresses, listener.Addr().String())
			check(listener.Close())
		}
	}
	return addresses
}

func (s *Services) up() error {
	free := FreeAddresses(4 + 2**brokerCount)
	controllers, brokers := free[4:4+*brokerCount], free[4+*brokerCount:]
	s.Kafka, s.MutualTLS, s.SASL, s.ClickHouse, s.HTTP = brokers[0], free[0], free[1], free[2], free[3]
	s.Certificates = filepath.Join(WorkDir, "certificates")
	writeCertificates(s.Certificates)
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
			settings, args = settings+fmt.Sprintf(secureSettings, broker, controllers[0], s.MutualTLS, s.SASL, s.Certificates, "org.apache.kafka.common.security", TestPassword), []string{"up"}
		}
		s.envs[i] = []string{
			// The stack ends with this process, even if that panics.
			fmt.Sprint("STACK_OWNER=", os.Getpid()),
			fmt.Sprint("STACK_DIR=", WorkDir, "/stack", i), "STACK_KAFKA_PORT=" + port(broker), "STACK_CONTROLLER_PORT=" + port(controllers[i]),
			"STACK_CLICKHOUSE_PORT=" + port(s.ClickHouse), "STACK_HTTP_PORT=" + port(s.HTTP), "STACK_KAFKA_SETTINGS=" + settings,
			"STACK_CLICKHOUSE_USERS=<ann><password>" + TestPassword + "</password><networks><ip>127.0.0.1</ip></networks><profile>default</profile></ann>",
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

func (s *Services) do(broker int, args ...string) error {
	command := exec.CommandContext(context.Background(), "../../deploy/stack/stack.sh", args...)
	command.Env = append(os.Environ(), s.envs[broker]...)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("stack.sh %s: %w\n%s", args, err, output)
	}
	return nil
}
