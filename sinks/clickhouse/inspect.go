package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"gpucast/schemas/migrations"
)

// The server's error codes for what the sink has yet to create.
const (
	codeUnknownTable    = 60
	codeUnknownDatabase = 81
)

// ErrNoSchema means that the server answered, and that no sink has set the database up.
var ErrNoSchema = errors.New("the database has no tables")

// Contents sums up a database.
type Contents struct {
	// Version is the schema's, and Known the one that this build writes.
	Version, Known int
	// Attempts counts revisions too, until their parts merge.
	Attempts, Forecasts uint64
}

// Inspect looks at the database, and changes nothing.
func (t *Target) Inspect(ctx context.Context) (c Contents, err error) {
	all, err := migrations.All()
	if err != nil {
		return c, err
	}
	var version uint32
	err = t.ask(func(conn clickhouse.Conn, database string) error {
		return conn.QueryRow(ctx, fmt.Sprintf("SELECT max(version), (SELECT count() FROM %[1]s.job_rows), (SELECT count() FROM %[1]s.forecast_rows) FROM %[1]s.migrations", database)).
			Scan(&version, &c.Attempts, &c.Forecasts)
	})
	c.Version, c.Known = int(version), len(all)
	return c, err
}

// AttemptsOf counts the attempts of a user that Kafka had stored by a time.
func (t *Target) AttemptsOf(ctx context.Context, clusters []string, user string, by time.Time) (n uint64, err error) {
	err = t.ask(func(conn clickhouse.Conn, database string) error {
		return conn.QueryRow(ctx, "SELECT uniqExact(id) FROM "+database+".job_rows WHERE has(?, cluster) AND user = ? AND received <= toDateTime(?)",
			clusters, user, by.Unix()).Scan(&n)
	})
	return n, err
}

// ask gives query the database's quoted name. It signs in to another, since that one may not exist.
func (t *Target) ask(query func(conn clickhouse.Conn, database string) error) error {
	options := t.options
	options.Auth.Database = "system"
	conn, err := clickhouse.Open(&options)
	if err == nil {
		err = errors.Join(query(conn, "`"+t.options.Auth.Database+"`"), conn.Close())
	}
	if exception, ok := errors.AsType[*clickhouse.Exception](err); ok && (exception.Code == codeUnknownTable || exception.Code == codeUnknownDatabase) {
		return fmt.Errorf("ClickHouse, database %s: %w", t.options.Auth.Database, ErrNoSchema)
	}
	if err != nil {
		return t.explain(err)
	}
	return nil
}
