package clickhouse

import (
	"context"
	"encoding/hex"
	"fmt"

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
	const theirs = " IN (SELECT id FROM job_rows WHERE cluster = $1 AND user = $2)"
	for _, d := range []struct{ table, where string }{
		{"rejected_rows", "cluster IN ($1, '') AND position(payload, unhex($3)) > 0"},
		{"warning_rows", "cluster = $1 AND attempt_id" + theirs},
		{"placement_rows", "cluster = $1 AND id" + theirs},
		{"sizing_rows", "cluster = $1 AND id" + theirs},
		{"job_rows", "cluster = $1 AND id" + theirs},
	} {
		if err := conn.Exec(ctx, "ALTER TABLE "+d.table+" DELETE WHERE "+d.where+" SETTINGS mutations_sync = 1", cluster, user, hex.EncodeToString(feed.UserField(user))); err != nil {
			return fmt.Errorf("erase a user from %s: %w", d.table, err)
		}
	}
	return nil
}
