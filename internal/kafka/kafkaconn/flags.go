package kafkaconn

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"gpucast/internal/config"
)

// Flags are the settings of every command that uses Kafka.
type Flags struct {
	brokers                               []string
	prefix, mechanism, user, passwordFile string
	tls                                   config.TLS
}

// Register adds the flags.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.brokers, "brokers", nil, "Kafka `HOSTS`, such as kafka1:9092,kafka2:9092")
	flags.StringVar(&f.prefix, "topic-prefix", DefaultPrefix, "`NAME` that topics, groups and transactional ids start with")
	flags.StringVar(&f.mechanism, "kafka-sasl", "", "SASL `MECHANISM`: "+strings.Join(mechanisms(), ", "))
	flags.StringVar(&f.user, "kafka-user", "", "SASL user `NAME`")
	flags.StringVar(&f.passwordFile, "kafka-password-file", "", "`FILE` that holds the SASL password")
	f.tls.Register(flags, "kafka")
}

var (
	prefixPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$`)
	hostPattern   = regexp.MustCompile(`^[\w.:%-]+$`)
)

// Load checks the flags and reads the files that they name.
func (f *Flags) Load() (Config, error) {
	c := Config{Prefix: f.prefix, Mechanism: strings.ToLower(f.mechanism), User: f.user}
	for i, broker := range f.brokers {
		address, ok := withPort(strings.TrimSpace(broker))
		if !ok {
			return c, fmt.Errorf("--brokers: entry %d is not HOST or HOST:PORT", i+1)
		}
		c.Brokers = append(c.Brokers, address)
	}
	var err error
	switch {
	case len(c.Brokers) == 0:
		return c, errors.New("give Kafka's address with --brokers")
	case !prefixPattern.MatchString(f.prefix):
		return c, errors.New("--topic-prefix may hold only letters, digits, dots, dashes and underscores")
	case f.mechanism+f.user+f.passwordFile == "":
	case !slices.Contains(mechanisms(), c.Mechanism):
		return c, fmt.Errorf("--kafka-sasl must be one of %s", strings.Join(mechanisms(), ", "))
	case f.user == "" || f.passwordFile == "":
		return c, errors.New("--kafka-sasl needs --kafka-user and --kafka-password-file")
	default:
		c.Password, err = config.ReadSecret("kafka-password-file", f.passwordFile)
		if err != nil {
			return c, err
		}
	}
	c.TLS, err = f.tls.Load()
	return c, err
}

func withPort(broker string) (string, bool) {
	host, port, err := net.SplitHostPort(broker)
	if err != nil {
		host, port, err = net.SplitHostPort(broker + ":9092")
	}
	number, portErr := strconv.ParseUint(port, 10, 16)
	return net.JoinHostPort(host, port), err == nil && portErr == nil && number != 0 && hostPattern.MatchString(host)
}
