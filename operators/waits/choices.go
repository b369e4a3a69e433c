package waits

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// mostChoices bounds the answer to one question.
const mostChoices = 64

// shorterLimitsH are the time limits that a job is tried with.
var shorterLimitsH = []int64{1, 2, 4, 8, 12, 24, 48}

// choices returns the wait of a job as it is asked for, and then with a shorter limit, on other models of GPU and in other partitions.
// Which of those would suit it is for sizing to say.
func (o *operator) choices(job *schemas.Job) []*schemas.WaitChoice {
	own := newEntry("", rowOf(&schemas.Attempt{Job: job}, o.nowMs))
	if job.Partition == "" {
		own = o.varied(own, func(row *state.WaitsJob) { row.Partition = o.likeliestPartition(own) })
	}
	own.EligibleMs = o.nowMs
	all := []*schemas.WaitChoice{o.choiceFor(own, o.inputs(own))}
	add := func(e *entry) *schemas.WaitChoice {
		choice := o.choiceFor(e, o.inputs(e))
		choice.UsedBefore = o.groups.Get(e.keys[ofUser]).GetStarts() > 0
		all = append(all, choice)
		return choice
	}
	for _, hours := range shorterLimitsH {
		if limitS := hours * 3600; limitS < own.LimitS {
			shorter := o.varied(own, func(row *state.WaitsJob) { row.LimitS = limitS })
			// It would still be behind the user's like jobs.
			shorter.keys[ofLike] = own.keys[ofLike]
			add(shorter).TimeLimitS = &limitS
		}
	}
	for key, g := range o.groups.Scan(partitionKey("")) {
		e := o.varied(own, func(row *state.WaitsJob) { row.Partition = strings.TrimPrefix(key, partitionKey("")) })
		mayUse := len(g.Accounts) == openToAll || o.groups.Get(e.keys[ofUser]).GetStarts() > 0
		if !mayUse || !hasRunSuch(g, e) || len(all) >= mostChoices {
			continue
		}
		models := o.modelsFor(e)
		for _, model := range models {
			if model != own.Model || e.Partition != own.Partition {
				add(o.varied(e, func(row *state.WaitsJob) { row.Model = model })).GpuModel = model
			}
		}
		if len(models) == 0 && e.Partition != own.Partition && o.hasWorkingNodes(e) {
			add(e)
		}
	}
	all[0].Guess = all[0].Guess || !o.hasWorkingNodes(own)
	return all
}

func (o *operator) varied(e *entry, change func(*state.WaitsJob)) *entry {
	row := proto.CloneOf(e.WaitsJob)
	change(row)
	return newEntry(e.id, row)
}

// hasRunSuch reports whether a partition is for jobs with GPUs just if the job is one.
func hasRunSuch(partition *state.WaitsGroup, e *entry) bool {
	return (partition.Peaks[1+gpus] > 0) == (e.Amounts[gpus] > 0)
}

func (o *operator) hasWorkingNodes(e *entry) bool {
	offer := o.inventory.offerOf(e.Partition)
	return offer == nil || offer.amounts != [resources]int64{}
}

// modelsFor returns the models that a job which names one could name in its partition.
func (o *operator) modelsFor(e *entry) []string {
	offer := o.inventory.offerOf(e.Partition)
	if e.Model == "" || offer == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(offer.gpusByModel)), func(model string) bool { return model == "" })
}

// likeliestPartition stands in for the scheduler's default: where the user has started most such jobs, or else where anyone has.
func (o *operator) likeliestPartition(e *entry) string {
	best, most := e.Partition, [2]int64{}
	for key, g := range o.groups.Scan(partitionKey("")) {
		starts := [2]int64{o.groups.Get(userPrefix(e.User) + key).GetStarts(), g.Starts}
		if hasRunSuch(g, e) && slices.Compare(starts[:], most[:]) > 0 {
			best, most = strings.TrimPrefix(key, partitionKey("")), starts
		}
	}
	return best
}
