package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/proto"

	"gpucast/internal/netcause"
	"gpucast/schemas/migrations"
)

// The server's error codes that have a remedy.
const (
	codeAccessDenied = 497
	codeSignInFailed = 516
)

// connect returns a connection to the database, which it creates and brings up to date.
func (t *Target) connect(ctx context.Context) (clickhouse.Conn, error) {
	if err := t.createDatabase(ctx); err != nil {
		return nil, err
	}
	options := t.options
	conn, err := clickhouse.Open(&options)
	if err != nil {
		return nil, err
	}
	if err := setUp(ctx, conn); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func (t *Target) createDatabase(ctx context.Context) error {
	options := t.options
	options.Auth.Database = "system"
	conn, err := clickhouse.Open(&options)
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // Nothing is buffered.
	// Asking first spares a user whose database was made for it the right to make one.
	var exists uint8
	if err := conn.QueryRow(ctx, "EXISTS DATABASE `"+t.options.Auth.Database+"`").Scan(&exists); err != nil {
		return err
	}
	server, err := conn.ServerVersion()
	if err != nil {
		return err
	}
	if oldest := (proto.Version{Major: 25, Minor: 8}); !proto.CheckMinVersion(oldest, server.Version) {
		return fmt.Errorf("it is version %s, and gpucast needs %d.%d or later", server.Version, oldest.Major, oldest.Minor)
	}
	if exists == 1 {
		return nil
	}
	return conn.Exec(ctx, "CREATE DATABASE IF NOT EXISTS `"+t.options.Auth.Database+"`")
}

// setUp brings the schema up to date, and makes again a table that has been dropped.
func setUp(ctx context.Context, conn clickhouse.Conn) error {
	if err := migrate(ctx, conn); err != nil {
		return err
	}
	_, err := identify(ctx, conn, append(namesOf(append(resultTables(), samples())...), topicsTable))
	if !errors.Is(err, errTableMissing) {
		return err
	}
	// Every migration is safe to repeat. They are first marked as not applied,
	// or else a failure half way would leave the new table without its later columns.
	if err := conn.Exec(ctx, "ALTER TABLE migrations DELETE WHERE 1 SETTINGS mutations_sync = 1"); err != nil {
		return err
	}
	return migrate(ctx, conn)
}

func migrate(ctx context.Context, conn clickhouse.Conn) error {
	all, err := migrations.All()
	if err != nil {
		return err
	}
	if err := conn.Exec(ctx, `CREATE TABLE IF NOT EXISTS migrations (version UInt32, name String, applied DateTime('UTC') DEFAULT now())
		ENGINE = ReplacingMergeTree ORDER BY version`); err != nil {
		return err
	}
	var version uint32
	if err := conn.QueryRow(ctx, "SELECT max(version) FROM migrations").Scan(&version); err != nil {
		return err
	}
	if int(version) > len(all) {
		return fmt.Errorf("a newer gpucast has taken its schema to version %d, and this build writes only up to %d", version, len(all))
	}
	for _, m := range all[version:] {
		for _, statement := range m.Statements {
			if err := conn.Exec(ctx, statement); err != nil {
				return fmt.Errorf("migration %s: %w", m.Name, err)
			}
		}
		if err := conn.Exec(ctx, "INSERT INTO migrations (version, name) SELECT ?, ?", m.Version, m.Name); err != nil {
			return err
		}
	}
	return nil
}

// explain adds the address and the likely cause to an error, and takes the password out.
func (t *Target) explain(err error) error {
	cause, text := netcause.Of(err, "clickhouse"), err.Error()
	var exception *clickhouse.Exception
	errors.As(err, &exception)
	switch {
	case exception != nil && exception.Code == codeSignInFailed:
		cause = "it refused the user or password"
	case exception != nil && exception.Code == codeAccessDenied:
		cause = "the user needs CREATE, ALTER, DROP, INSERT and SELECT on " + t.options.Auth.Database + ".*"
	case strings.Contains(text, "unexpected packet"):
		cause = "that port speaks HTTP or TLS; the plain native one is usually 9000"
	}
	if password := t.options.Auth.Password; password != "" {
		text = strings.ReplaceAll(text, password, "***")
	}
	if cause != "" {
		text = cause + " (" + text + ")"
	}
	return fmt.Errorf("ClickHouse at %s: %s", strings.Join(t.options.Addr, ","), text)
}
