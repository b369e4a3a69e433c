package slurm

import "testing"

func TestTheQueueTellsHowAJobAskedForMemory(t *testing.T) {
	// The job has 2 CPUs and 4G on one node, unless its cells say otherwise.
	for want, cells := range map[string]map[string]string{
		"7@5 asks per cpu 2 tasks":    {"MinMemory": "2048M", "NumTasks": "2", "OverSubscribe": "OK", "mem-per-tres": "N/A"},
		"7@5 asks per node exclusive": {"MinMemory": "4096M", "OverSubscribe": "NO"},
		"7@5 asks per gpu":            {"MinMemory": "2048M", "mem-per-tres": "gres:gpu:4096"},
		"7@5 asks":                    {"MinMemory": "4096M", "tres-alloc": "cpu=1,mem=4G,node=1"},
	} {
		l := startedLab(t)
		l.queue = []*fakeJob{{id: "7", state: "PENDING", submit: 5, cells: cells}}
		l.expectPoll(10, want)
		l.expectPoll(20)
	}
}

func TestTheScriptTellsWhatTheQueueCannot(t *testing.T) {
	const script = "#SBATCH --mem-per-cpu=4G # not --mem\n# gpucast-workload=big\n"
	l := startedLab(t)
	j := &fakeJob{id: "7", state: "PENDING", submit: 5, script: script,
		cells: map[string]string{"MinMemory": "4096M", "tres-alloc": "cpu=1,mem=4G,node=1", "Comment": "rule_trim"}}
	l.queue = []*fakeJob{j}
	l.expectPoll(10, "7@5 asks "+script+" as big per cpu")
	l.restart()
	l.expectPoll(20)
	// A later event must not take back the script's key, but the owner may declare another.
	j.priority = "2000"
	l.expectPoll(30, "7@5 asks")
	j.cells["Comment"] = "gpucast-workload=small"
	l.expectPoll(40, "7@5 asks as small")
}

func TestEachPartOfAHeterogeneousJobGetsItsLeadersScript(t *testing.T) {
	const script = "#SBATCH --mem=4G\n#SBATCH hetjob\n#SBATCH --mem-per-cpu=2G --exclusive\n"
	l := startedLab(t)
	l.queue = []*fakeJob{{id: "7+1", raw: "8", state: "PENDING", submit: 5, script: "exit 0"}, {id: "7+0", raw: "7", state: "PENDING", submit: 5, script: script}}
	l.expectPoll(10, "7+1@5 asks "+script+" per cpu exclusive", "7+0@5 asks "+script+" per node")
}

func TestPartitionsArePublishedWhenTheyChange(t *testing.T) {
	l := newLab(t, "MaxMemPerCPU = 4000")
	l.partitions = "PartitionName=gpu MaxTime=01:00:00 MaxMemPerNode=UNLIMITED\nPartitionName=big MaxTime=UNLIMITED MaxMemPerCPU=9000\n"
	l.expectPoll(1, "unseen until -3599", "n1 has 2 GPUs", "gpu allows 3600 s and 4000M a CPU", "big allows 0 s and 9000M a CPU")
	l.restart()
	l.expectPoll(100)
	l.partitions = "PartitionName=gpu MaxTime=02:00:00\n"
	l.expectPoll(200, "gpu allows 7200 s and 4000M a CPU", "big allows 0 s and 0M a CPU")
}
