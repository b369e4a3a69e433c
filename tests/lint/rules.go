//go:build ruleguard

// Package rules holds the project's own lint rules. golangci-lint runs them through gocritic.
package rules

import "github.com/quasilyte/go-ruleguard/dsl"

// A reader takes a condition for a question, and misses that it changes something. Declaring with := is fine,
// since nothing outside the statement can see that. gocritic's initClause finds calls and increments.
func assignmentInCondition(m dsl.Matcher) {
	m.Match(`$*_ = $*_`, `$_ += $_`, `$_ -= $_`, `$_ *= $_`, `$_ /= $_`, `$_ |= $_`).
		Where(m["$$"].Node.Parent().Is("IfStmt") || m["$$"].Node.Parent().Is("SwitchStmt")).
		Report("make this assignment a statement of its own, before the condition")
}
