// Package jobs joins a cluster's job events with its nodes' usage, in whatever order they come, and emits an Attempt
// whenever what is known of one changes. An attempt is one run of a job: a requeue starts another.
//
//  1. An event is filed under its job id, submit time and attempt number (keys.go). An array's task has two ids,
//     and is found under either (aliases.go).
//  2. It is merged into what is known, field by field. The scheduler's word wins over a node's, and then the later
//     over the earlier (merge.go).
//  3. An array's waiting range counts only as its latest listing has it, so no task counts twice (arrays.go).
//  4. Once the attempt has ended, its nodes' usage gives its peaks, which replace accounting's if they cover enough of
//     the run (label.go). It is final when every node has reported, or a minute later.
//  5. A final attempt takes corrections for a week. Then only its hash is kept, so that a repeat is ignored (forget.go, archive.go).
//
// Attempts that stay open are emitted again every day, since results expire (repeat.go).
package jobs
