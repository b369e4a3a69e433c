package clickhouse

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"gpucast/sinks/internal/feed"
)

// erase deletes all rows about a user's attempts. It rewrites the parts, since a plain
// DELETE only hides rows. Only job_rows says whose an attempt is, so it goes last, and an erasure
// that fails half way can be repeated.
func erase(ctx context.Context, conn clickhouse.Conn, cluster, user string) error {
	if user == "" {
		return nil
	}
	err := deleteRows(ctx, conn, "rejected_rows", "cluster IN ($1, '') AND position(payload, unhex($2)) > 0", cluster, hex.EncodeToString(feed.UserField(user)))
	if err != nil {
		return err
	}
	// Replicated tables refuse a mutation with a subquery, so the attempts are listed first.
	hashes, err := attemptsOf(ctx, conn, cluster, user)
	if err != nil {
		return fmt.Errorf("list a user's attempts: %w", err)
	}
	for some := range slices.Chunk(hashes, maxListed) {
		theirs := " IN (" + strings.Join(some, ",") + ")"
		for _, d := range []struct{ table, id string }{{"warning_rows", "attempt_id"}, {"placement_rows", "id"}, {"sizing_rows", "id"}, {"job_rows", "id"}} {
			if err := deleteRows(ctx, conn, d.table, "cluster = $1 AND sipHash64("+d.id+")"+theirs, cluster); err != nil {
				return err
			}
		}
	}
	return nil
}

// maxListed keeps a statement within ClickHouse's default limit of 256 KiB.
const maxListed = 10_000

// attemptsOf returns the hashes of the ids, in digits, which are a third as long as the ids.
func attemptsOf(ctx context.Context, conn clickhouse.Conn, cluster, user string) (hashes []string, err error) {
	rows, err := conn.Query(ctx, "SELECT DISTINCT toString(sipHash64(id)) FROM job_rows WHERE cluster = $1 AND user = $2", cluster, user)
	if err != nil {
		return nil, err
	}
	defer rows.Close() //nolint:errcheck // Err reports what matters.
	for rows.Next() {
		var hash string
		if err := rows.Scan(&hash); err != nil {
			return nil, err
		}
		hashes = append(hashes, hash)
	}
	return hashes, rows.Err()
}

func deleteRows(ctx context.Context, conn clickhouse.Conn, table, where string, args ...any) error {
	if err := conn.Exec(ctx, "ALTER TABLE "+table+" DELETE WHERE "+where+" SETTINGS mutations_sync = 1", args...); err != nil {
		return fmt.Errorf("erase a user from %s: %w", table, err)
	}
	return nil
}
