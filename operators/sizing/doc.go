// Package sizing predicts what each submitted job will use of every one of [schemas.Quantities], from attempts
// that ended strictly before it. The method is the history-first cascade, run once per quantity:
//
//  1. History (workloads.go, internal/history). An ended attempt is filed under its workload: its user's script,
//     or the job's name where the script is unknown. What it used is its label. A kill is only a lower bound.
//  2. Gate (cascade.go, internal/gate). If the workload has runs, a classifier judges whether they are reliable.
//     If so they give the estimate, and the cascade ends here.
//  3. Encoder (evidence.go, encode.go). Otherwise the script is read into knobs (internal/knobs), and the nearest
//     past runs are found by their features (internal/features). Each one's label is moved by the learned effect
//     of the knobs that differ (internal/effects). A mixture density network (internal/mixture) weighs the
//     results into one distribution, whose median is the estimate. A language model may add to it (language.go).
//  4. Blend (internal/gate). Where there is a history that the gate doubted, the estimate lies between it and the encoder's.
//  5. Bound (bounds.go). The distribution's upper quantiles are calibrated by conformal prediction, on where earlier
//     labels fell among theirs. The recommended request is a higher quantile, plus headroom.
//  6. Training (learn.go). Ended attempts wait in a queue, and later submissions fit the models to them, so that no
//     model knows of anything that ended after the job that it sizes was submitted.
//
// docs/sizing.md describes the same for users.
package sizing
