// Package kafkaconn sets up both Kafka clients from one description of a cluster:
// franz-go, for whatever needs transactions, and kafka-go, for publishers and subscribers.
package kafkaconn

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	kafkasasl "github.com/segmentio/kafka-go/sasl"
	kafkaplain "github.com/segmentio/kafka-go/sasl/plain"
	kafkascram "github.com/segmentio/kafka-go/sasl/scram"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"gpucast/internal/netcause"
)

// DefaultPrefix starts the name of each topic, unless a site chooses another.
const DefaultPrefix = "gpucast"

// The SASL mechanisms.
const (
	Plain       = "plain"
	ScramSHA256 = "scram-sha-256"
	ScramSHA512 = "scram-sha-512"
)

func mechanisms() []string { return []string{Plain, ScramSHA256, ScramSHA512} }

const (
	// DialTimeout bounds connecting and signing in.
	DialTimeout = 5 * time.Second
	// DefaultSessionTimeout is the least that a broker allows by default.
	DefaultSessionTimeout = 6 * time.Second
	// StopGrace is how long work in hand may go on after the order to stop.
	StopGrace = 3 * time.Second
)

// Config describes a Kafka cluster. It holds a password, so it must not be logged.
type Config struct {
	Brokers []string
	Prefix  string
	// TLS is nil for plain text.
	TLS *tls.Config
	// Mechanism is empty for no SASL.
	Mechanism, User, Password string
	// SessionTimeout is how long a silent group member keeps its partitions.
	SessionTimeout time.Duration
}

// Name returns the full name of a topic, group or transactional id.
func (c Config) Name(name string) string { return c.Prefix + "." + name }

// Franz returns a franz-go client that reads only committed records. Ending ctx fails whatever it is doing.
func (c Config) Franz(ctx context.Context, more ...kgo.Opt) (*kgo.Client, error) {
	options := []kgo.Opt{
		kgo.WithContext(ctx), kgo.SeedBrokers(c.Brokers...), kgo.ClientID(c.Prefix), kgo.DialTimeout(DialTimeout), kgo.DisableClientMetrics(),
		// Markers are kept so that a reader's position can reach the end of a partition.
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.RetryBackoffFn(func(fails int) time.Duration { return 50 * time.Millisecond << min(fails, 4) }),
	}
	if c.TLS != nil {
		options = append(options, kgo.DialTLSConfig(c.TLS))
	}
	switch auth := (scram.Auth{User: c.User, Pass: c.Password}); c.Mechanism {
	case Plain:
		options = append(options, kgo.SASL(plain.Auth{User: c.User, Pass: c.Password}.AsMechanism()))
	case ScramSHA256:
		options = append(options, kgo.SASL(auth.AsSha256Mechanism()))
	case ScramSHA512:
		options = append(options, kgo.SASL(auth.AsSha512Mechanism()))
	}
	return kgo.NewClient(append(options, more...)...)
}

// Group returns the options of a member of the named group.
func (c Config) Group(name, topic string) []kgo.Opt {
	timeout := cmp.Or(c.SessionTimeout, DefaultSessionTimeout)
	return []kgo.Opt{
		kgo.ConsumerGroup(c.Name(name)), kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.SessionTimeout(timeout), kgo.HeartbeatInterval(timeout / 10), kgo.RebalanceTimeout(timeout + 2*StopGrace),
	}
}

// SASL returns kafka-go's form of the mechanism, or nil.
func (c Config) SASL() (kafkasasl.Mechanism, error) {
	algorithm := kafkascram.SHA512
	switch c.Mechanism {
	case "":
		return nil, nil
	case Plain:
		return kafkaplain.Mechanism{Username: c.User, Password: c.Password}, nil
	case ScramSHA256:
		algorithm = kafkascram.SHA256
	}
	mechanism, err := kafkascram.Mechanism(algorithm, c.User, c.Password)
	if err != nil {
		// The library's error quotes the password.
		return nil, errors.New("the Kafka user or password holds a character that SCRAM does not allow")
	}
	return mechanism, nil
}

// Explain adds the address and the likely cause to either client's error. It returns nil for nil.
func (c Config) Explain(err error) error {
	if err == nil {
		return nil
	}
	if cause := c.cause(err); cause != "" {
		err = fmt.Errorf("%s (%w)", cause, err)
	}
	return fmt.Errorf("broker at %s: %w", strings.Join(c.Brokers, ","), err)
}

func (c Config) cause(err error) string {
	is := func(franz *kerr.Error) bool { return errors.Is(err, franz) || errors.Is(err, kafka.Error(franz.Code)) }
	var dial *net.OpError
	switch {
	case is(kerr.SaslAuthenticationFailed):
		return "it refused the user or password"
	case is(kerr.UnsupportedSaslMechanism), is(kerr.IllegalSaslState):
		return "it does not offer that SASL mechanism on that port; see --kafka-sasl"
	case is(kerr.TopicAuthorizationFailed), is(kerr.GroupAuthorizationFailed), is(kerr.TransactionalIDAuthorizationFailed), is(kerr.ClusterAuthorizationFailed):
		return "its ACLs do not let this user use names that start with " + c.Name("")
	case is(kerr.UnknownTopicOrPartition):
		return "the topic does not exist; 'gpucast serve' creates it"
	case is(kerr.InvalidSessionTimeout):
		return "it does not allow that session timeout; see --session-timeout"
	case strings.Contains(err.Error(), "tls alert"):
		return "it speaks TLS on that port; see --kafka-tls"
	case errors.As(err, &dial) && dial.Op == "dial" && dial.Addr != nil && !slices.ContainsFunc(c.Brokers, samePort(dial.Addr)):
		return fmt.Sprintf("it sends clients on to %s, which cannot be reached: that broker is down, or its advertised.listeners is wrong", dial.Addr)
	}
	return netcause.Of(err, "kafka")
}

func samePort(address net.Addr) func(broker string) bool {
	_, port, _ := net.SplitHostPort(address.String()) // Without a port it matches none.
	return func(broker string) bool { return strings.HasSuffix(broker, ":"+port) }
}

// WithGrace returns a context that ends [StopGrace] after ctx does.
func WithGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(StopGrace, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}
