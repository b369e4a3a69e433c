// Package demand measures each partition's demand, and the whole cluster's, in hourly windows. It forecasts that after
// every hour, and every 5 minutes while the cluster is live.
//
//  1. Each attempt claims GPUs from when it is eligible until it ends (claims.go). Node windows give the busy GPUs and
//     the VRAM in use, and the inventory gives the capacity (readings.go).
//  2. When the clock passes an hour, each series' mean over it becomes a DemandWindow (window.go). An hour that no
//     source covered is unknown, and not zero (coverage.go).
//  3. The jobs that run and wait now, and how soon such jobs have ended before, say how much of today's demand will be
//     left at each hour ahead (outlook.go, internal/survival).
//  4. The series' model learns the hour and forecasts the next 48 (internal/prism). It weighs the level, the calendar,
//     repeated shapes (internal/dictionary), cycles (internal/spectrum) and the known jobs, by online regression (internal/heads).
//  5. On a live cluster a smaller model does the same in steps of 5 minutes (steps.go).
//
// Closed hours are stored (past.go), so that the models can be rebuilt when an import changes the past (rebuild.go).
// docs/forecasting.md describes the same for users.
package demand
