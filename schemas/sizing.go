package schemas

// The routes that a prediction can take.
const (
	// RouteHistory is the user's own runs of the same script, which the gate found reliable.
	RouteHistory = "history"
	// RouteBlend is those runs, moved toward the encoder's answer within the trust region.
	RouteBlend = "blend"
	// RouteEncoder is the encoder's answer from similar jobs.
	RouteEncoder = "encoder"
	// RouteLanguageModel is RouteEncoder with a language model's reading of the script as further evidence.
	RouteLanguageModel = "language_model"
	// RouteCluster is a guess from unlike jobs. The bound is the request, and nothing is recommended.
	RouteCluster = "cluster"
	// RouteRequest is no evidence at all. Estimate and bound are the request.
	RouteRequest = "request"
)
