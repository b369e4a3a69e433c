package clickhouse

import (
	"cmp"
	"errors"
	"net"
	"regexp"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/spf13/pflag"

	"gpucast/internal/config"
)

const defaultDatabase = "gpucast"

// Flags are the settings for reaching ClickHouse.
type Flags struct {
	dsn, user, passwordFile string
	tls                     config.TLS
}

// Register adds the flags.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.dsn, "clickhouse", "", "ClickHouse `DSN`, such as clickhouse://host:9000/gpucast, or just the host")
	flags.StringVar(&f.user, "clickhouse-user", "", "ClickHouse user `NAME`")
	flags.StringVar(&f.passwordFile, "clickhouse-password-file", "", "`FILE` that holds its password")
	f.tls.Register(flags, "clickhouse")
}

// A Target is a database and how to reach it. It holds a password, so it must not be logged.
type Target struct{ options clickhouse.Options }

var (
	databasePattern = regexp.MustCompile(`^[A-Za-z_]\w{0,127}$`)
	schemePattern   = regexp.MustCompile(`^(clickhouse|tcp|https?)://`)
	addressPattern  = regexp.MustCompile(`^[\w.:%\[\]-]+$`)
)

// Load checks the flags and reads the files that they name. It returns nil if no database is given.
func (f *Flags) Load() (*Target, error) {
	tls, err := f.tls.Load()
	switch {
	case err != nil:
		return nil, err
	case f.dsn == "" && (tls != nil || f.user+f.passwordFile != ""):
		return nil, errors.New("the ClickHouse settings need its address: give --clickhouse")
	case f.dsn == "":
		return nil, nil
	}
	dsn := f.dsn
	if !strings.Contains(dsn, "://") {
		dsn = "clickhouse://" + dsn
	}
	// The driver's own error may quote the password.
	malformed := errors.New("--clickhouse must look like clickhouse://user:password@host:9000/database, with special characters percent-encoded")
	options, err := clickhouse.ParseDSN(dsn)
	if err != nil || !schemePattern.MatchString(dsn) || strings.Count(dsn, "@") > 1 || (strings.Contains(dsn, "@") && options.Auth.Username == "") {
		return nil, malformed
	}
	options.TLS = cmp.Or(tls, options.TLS)
	for i, address := range options.Addr {
		if !addressPattern.MatchString(address) {
			return nil, malformed
		}
		if _, _, err := net.SplitHostPort(address); err != nil {
			options.Addr[i] = address + ":" + defaultPort(options)
		}
	}
	auth := &options.Auth
	auth.Database = cmp.Or(auth.Database, defaultDatabase)
	if !databasePattern.MatchString(auth.Database) {
		return nil, errors.New("--clickhouse: the database's name may hold only letters, digits and underscores")
	}
	auth.Username = cmp.Or(f.user, auth.Username)
	if f.passwordFile != "" {
		auth.Password, err = config.ReadSecret("clickhouse-password-file", f.passwordFile)
		if err != nil {
			return nil, err
		}
	}
	options.DialTimeout = cmp.Or(options.DialTimeout, 5*time.Second)
	options.Compression = cmp.Or(options.Compression, &clickhouse.Compression{Method: clickhouse.CompressionLZ4})
	// An insert must be stored when it returns, and history may span any number of months.
	options.Settings["async_insert"], options.Settings["max_partitions_per_insert_block"] = 0, 0
	return &Target{*options}, nil
}

func defaultPort(options *clickhouse.Options) string {
	switch http, secure := options.Protocol == clickhouse.HTTP, options.TLS != nil; {
	case http && secure:
		return "8443"
	case http:
		return "8123"
	case secure:
		return "9440"
	default:
		return "9000"
	}
}
