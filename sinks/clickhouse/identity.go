package clickhouse

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
)

var errTableMissing = errors.New("it has been dropped")

func namesOf(tables ...table) []string {
	return each(tables, func(t table) string { return t.name })
}

// identify returns an id that changes if one of the tables is dropped and made again, or is
// that of another database. It rests on the UUID that ClickHouse gives each table that it creates.
func identify(ctx context.Context, conn clickhouse.Conn, tables []string) (string, error) {
	type listed struct {
		Name string `ch:"name"`
		ID   string `ch:"id"`
	}
	var found []listed
	err := conn.Select(ctx, &found, "SELECT name, concat(database, '.', toString(uuid)) AS id FROM system.tables WHERE database = currentDatabase()")
	if err != nil {
		return "", err
	}
	var ids []string
	for _, name := range tables {
		i := slices.IndexFunc(found, func(t listed) bool { return t.Name == name })
		if i < 0 {
			return "", fmt.Errorf("table %s: %w", name, errTableMissing)
		}
		ids = append(ids, found[i].ID)
	}
	sum := sha256.Sum256([]byte(strings.Join(ids, " ")))
	return hex.EncodeToString(sum[:8]), nil
}
