// Package migrations holds the ClickHouse schema as numbered SQL files.
//
// A released file never changes. ClickHouse has no transactions over statements,
// and several processes may start at once, so each statement must be safe to repeat.
package migrations

import (
	"embed"
	"fmt"
	"strings"
)

//go:embed *.sql
var files embed.FS

// A Migration takes the schema from the version before to its own.
type Migration struct {
	Version    uint32
	Name       string
	Statements []string
}

// All returns the migrations in order. A statement ends with a semicolon at the end of a line.
func All() ([]Migration, error) {
	entries, err := files.ReadDir(".")
	if err != nil {
		return nil, err
	}
	var all []Migration
	for i, entry := range entries {
		m := Migration{Version: uint32(i + 1), Name: entry.Name()}
		if !strings.HasPrefix(m.Name, fmt.Sprintf("%04d_", m.Version)) {
			return nil, fmt.Errorf("migration %s is not number %d", m.Name, m.Version)
		}
		text, err := files.ReadFile(m.Name)
		if err != nil {
			return nil, err
		}
		m.Statements = strings.Split(strings.TrimSuffix(strings.TrimSpace(string(text)), ";"), ";\n")
		all = append(all, m)
	}
	return all, nil
}
