//go:build ruleguard

// Package rules holds the project's own lint rules. golangci-lint runs them through gocritic.
package rules

import "github.com/quasilyte/go-ruleguard/dsl"

// A reader takes a condition for a question, and misses that it changes something. Declaring with := is fine,
// since nothing outside the statement can see that. gocritic's initClause finds calls and increments.
func assignmentInCondition(m dsl.Matcher) {
	m.Match(`if $init; $_ { $*_ }`, `if $init; $_ { $*_ } else $_`, `switch $init; { $*_ }`, `switch $init; $_ { $*_ }`).
		Where(m["init"].Node.Is("AssignStmt") && !m["init"].Text.Matches(`^[\w, ]+:=`)).
		Report("make this assignment a statement of its own, before the condition")
}
