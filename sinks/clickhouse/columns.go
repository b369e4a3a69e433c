package clickhouse

import (
	"strings"
	"time"

	"gpucast/schemas"
)

// An arrival is a record, and when Kafka stored it.
type arrival struct {
	*schemas.Record
	received time.Time
	// revisionBase is added to a result's revision.
	revisionBase int32
}

// A table turns records into its columns. There are none if no record is for it. They last until the next call.
type table struct {
	name    string
	columns func([]arrival) []column
}

// A column holds a slice of values, one per row.
type column struct {
	name   string
	values any
}

// A row is the part of a record that one row is made from.
type row[B any] struct {
	arrival
	body B
}

// A field makes one column from rows.
type field[B any] func([]row[B]) column

// of returns the field whose values come from a row's body.
func of[B, V any](name string, get func(B) V) field[B] {
	return ofRow(name, func(r row[B]) V { return get(r.body) })
}

func ofRow[B, V any](name string, get func(row[B]) V) field[B] {
	var values []V
	return func(rows []row[B]) column {
		values = values[:0]
		for _, r := range rows {
			values = append(values, get(r))
		}
		return column{name, values}
	}
}

// timeField returns the field of the record's own time.
func timeField[B any](name string) field[B] {
	return ofRow(name, func(r row[B]) time.Time { return time.UnixMilli(r.TimeMs) })
}

func importedField[B any]() field[B] {
	return ofRow("imported", func(r row[B]) bool { return r.History != nil })
}

// tableOf returns a table with a row for each body that a record has. Every table also has the cluster and the time received.
func tableOf[B any](name string, bodies func(*schemas.Record) []B, fields ...field[B]) table {
	fields = append(fields,
		ofRow("cluster", func(r row[B]) string { return r.Cluster }),
		ofRow("received", func(r row[B]) time.Time { return r.received }))
	var rows []row[B]
	return table{name, func(arrivals []arrival) []column {
		rows = rows[:0]
		for _, a := range arrivals {
			for _, body := range bodies(a.Record) {
				rows = append(rows, row[B]{a, body})
			}
		}
		if len(rows) == 0 {
			return nil
		}
		columns := make([]column, len(fields))
		for i, f := range fields {
			columns[i] = f(rows)
		}
		return columns
	}}
}

// one adapts the getter of a record's body.
func one[T any](get func(*schemas.Record) *T) func(*schemas.Record) []*T {
	return func(r *schemas.Record) []*T {
		if body := get(r); body != nil {
			return []*T{body}
		}
		return nil
	}
}

type result interface {
	GetId() string
	GetRevision() int32
}

// resultTable returns the table of a kind of result that has an id and revisions.
func resultTable[B result](name string, bodies func(*schemas.Record) []B, fields ...field[B]) table {
	revision := ofRow("revision", func(r row[B]) int32 { return r.revisionBase + r.body.GetRevision() })
	return tableOf(name, bodies, append(fields, of("id", B.GetId), revision, importedField[B]())...)
}

func insertStatement(table string, columns []column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = "`" + c.name + "`"
	}
	return "INSERT INTO " + table + " (" + strings.Join(names, ", ") + ")"
}

func timeOrNull(ms *int64) *time.Time {
	if ms == nil {
		return nil
	}
	return new(time.UnixMilli(*ms))
}

func each[T, V any](items []T, get func(T) V) []V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = get(item)
	}
	return values
}
