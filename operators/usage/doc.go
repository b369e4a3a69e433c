// Package usage reduces one node's samples to peaks per job and to fixed windows per node. Samples are the only data
// of high volume, and they go no further. For each sample it does this:
//
//  1. Finds each GPU by its UUID (device.go), and notes a fault if it has one (fault.go).
//  2. Adds the GPU's readings to the open window of 5 minutes (tally.go).
//  3. Adds each job's RAM and VRAM to its run: its peaks on this node, and how much of its time was sampled (usage.go).
//  4. Emits a run as a JobUsage when the job ends. The jobs operator joins those with the scheduler's record.
//  5. When the node's clock passes the window's end, closes it. The NodeWindow is held for up to 50 s, so that a whole
//     cluster's do not arrive at once (hold.go).
//
// It works on plain Go values, for speed, and puts them into its tables just before a commit (state.go).
package usage
