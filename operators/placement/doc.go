// Package placement advises where and when each submission should run, and warns of trouble on the jobs that do.
//
//  1. It keeps a ledger of what each node and GPU holds (nodes.go, internal/ledger). The scheduler decides, so the ledger
//     follows each start and end, whatever was advised (follow.go).
//  2. A waiting job's need is its request, with its recommended RAM and its VRAM bound in place of what it asked for (need.go).
//  3. Jobs take turns by arrival, with a delay for their predicted size (order.go). Room may be kept for a burst that is forecast (outlook.go).
//  4. Each job that fits gets the node where it leaves the least GPU capacity unusable for the usual mix of jobs
//     (plan.go, mix.go, internal/waste).
//  5. For the others, the queue is played forward on predicted run times, which gives their expected starts (project.go).
//  6. The result is emitted as a Placement with reasons, and renewed before it expires (advice.go, reasons.go).
//  7. Node windows show what running jobs use (measure.go). A job that is heading past a limit, or is idle, gets a Warning (warn.go).
//
// docs/placement.md describes the same for users.
package placement
