// Package sizing predicts what each submitted job will use of every one of [schemas.Quantities], from attempts
// that ended strictly before it. The method is the history-first cascade, run once per quantity:
//
//  1. History (workloads.go, internal/history). An ended attempt is filed under its workload: its user's script,
//     its workflow's step, or the job's name where the script is unknown. What it used is its label. A kill is only a lower bound.
//  2. Gate (cascade.go, internal/gate). If the workload has runs, a classifier judges whether they are reliable.
//     If so they give the estimate, and the cascade ends here.
//  3. Encoder (evidence.go, encode.go). Otherwise the script is read into knobs (internal/knobs), and the nearest
//     past runs are found by their features (internal/features). Each one's label is moved by the learned effect
//     of the knobs that differ (internal/effects). A mixture density network (internal/mixture) weighs the
//     results into one distribution, whose median is the estimate. A language model may add to it (language.go).
//  4. Blend (internal/gate). Where there is a history that the gate doubted, the estimate lies between it and the encoder's.
//  5. Bound (bounds.go). The distribution's upper quantiles are calibrated by conformal prediction, on where earlier
//     labels fell among theirs.
//  6. Training (learn.go). Ended attempts wait in a queue, and later submissions fit the models to them, so that no
//     model knows of anything that ended after the job that it sizes was submitted.
//
// Advice is a step of its own, after the cascade:
//
//  1. Kin (question.go, kin.go, edits.go). The user's earlier runs with the strongest tie to the job are summed up: the same
//     script but for its request, an edit of it, the same name or workload key, a like name, or the same request.
//     They give the confidence. Signs of other work, such as a far larger request, make it unknown, and nothing is advised.
//  2. Target (target.go, internal/margin). Their highest amount, with a margin that narrows as runs add up, is what such
//     work should ask for. It does not depend on the job's own request, so following the advice does not change it.
//  3. Exposure (exposure.go, siblings.go). A job with many unfinished siblings ahead of it is cut less, and is advised again as they end.
//  4. Cluster (cluster.go, misfits.go). The target is held within what the partition offers, and a job that cannot run is told so.
//  5. Recommendation (advice.go). The request is compared with the target, and is cut, raised or left as it is.
//
// docs/sizing.md and docs/advice.md describe the same for users.
package sizing
