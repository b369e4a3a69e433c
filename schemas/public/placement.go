package public

import "time"

// A Placement advises where an attempt should run.
type Placement struct {
	Header
	JobID string `json:"job_id"`
	// SchedulerID is the id by which the scheduler knows the job: Slurm's raw id, or the UID of a pod, a Workload or a PodGroup.
	SchedulerID string `json:"scheduler_id"`
	// PodIDs has the UIDs of the pods that a Kubernetes job has so far, if it is queued or has several.
	PodIDs    []string  `json:"pod_ids,omitempty"`
	Account   string    `json:"account"`
	Partition string    `json:"partition"`
	Submit    time.Time `json:"submit"`
	Time      time.Time `json:"time"`
	// Expires is when the advice ends, whatever its verdict. Use [Placement.Holds].
	Expires *time.Time `json:"expires"`
	Verdict string     `json:"verdict"`
	Need    Need       `json:"need"`
	// Slots is empty unless the verdict is "placed".
	Slots []Slot `json:"slots"`
	// Candidates are ranked, best first. For a job that waits, they are where it is expected to start, then any with room now.
	Candidates    []Candidate `json:"candidates"`
	ExpectedStart *time.Time  `json:"expected_start"`
	// StartBy is when it will have started nine times in ten.
	StartBy   *time.Time `json:"start_by"`
	QueueRank *int32     `json:"queue_rank"`
	// Mem is per node, and VRAM per GPU.
	Mem     Request  `json:"mem"`
	VRAM    Request  `json:"vram"`
	Reasons []string `json:"reasons"`
	// Outcome is nil while the job waits. Then it is "followed", "overruled", "started" or "withdrawn".
	Outcome *string `json:"outcome"`
}

// Holds reports whether the advice may be followed at the time now.
func (p Placement) Holds(now time.Time) bool {
	return !p.Imported && p.Outcome == nil && p.Expires != nil && now.Before(*p.Expires)
}

// Need is what a job takes on each of its nodes. Nil is unknown.
type Need struct {
	Nodes        int32    `json:"nodes"`
	CPUs         *float64 `json:"cpus"`
	MemBytes     *int64   `json:"mem_bytes"`
	MemWholeNode bool     `json:"mem_whole_node"`
	GPUs         *int32   `json:"gpus"`
	GPUShare     *float64 `json:"gpu_share"`
	// Shared is true when the job asked for a whole GPU, and GPUShare follows from its predicted busy share.
	Shared    bool     `json:"shared"`
	VRAMBytes *int64   `json:"vram_bytes"`
	GPUModels []string `json:"gpu_models"`
}

// A Slot is a node, and GPUs on it by their index in its inventory.
type Slot struct {
	Node string  `json:"node"`
	GPUs []int32 `json:"gpus"`
}

// A Candidate is a node that suits a job. Its Score is above 0 and at most 1, which the advised nodes have.
type Candidate struct {
	Slot
	Score float64 `json:"score"`
}

// A Request sets what a job asked for beside what it should ask for.
type Request struct {
	// LimitBytes is the request, or the card's capacity. Nil is unknown.
	LimitBytes *int64 `json:"limit_bytes"`
	// RecommendedBytes is nil when the request should be left alone. It may equal the request, or exceed it.
	RecommendedBytes *int64 `json:"recommended_bytes"`
	// Confidence is "measured", "inferred" or "unknown". Only measured advice is safe to apply without asking the job's owner.
	Confidence string `json:"confidence"`
}

// A Warning tells of trouble ahead, or of waste. Its last revision has Cleared.
type Warning struct {
	Header
	Time    time.Time  `json:"time"`
	Since   time.Time  `json:"since"`
	Cleared *time.Time `json:"cleared"`
	Trouble string     `json:"trouble"`
	// Severity is "urgent", "warning" or "notice". It may change from one revision to the next.
	Severity string `json:"severity"`
	Text     string `json:"text"`
	Slot
	// AttemptID and JobID name the job that it is about; in a collision, the one to move. They are empty for a node's trouble.
	AttemptID   string   `json:"attempt_id"`
	JobID       string   `json:"job_id"`
	OtherJobIDs []string `json:"other_job_ids"`
	UsedBytes   *int64   `json:"used_bytes"`
	LimitBytes  *int64   `json:"limit_bytes"`
	// Expected is when the limit is reached, if use goes on growing as it has.
	Expected *time.Time `json:"expected"`
	MoveTo   *Slot      `json:"move_to"`
}
