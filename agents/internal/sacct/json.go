package sacct

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/slurm"
	"gpucast/schemas"
)

// jsonJob holds the fields that gpucast uses, in the forms of every release from 21.08 on.
type jsonJob struct {
	JobID                                                       slurm.Number `json:"job_id"`
	Name, User, Account, QOS, Partition, Cluster, Nodes, Script string
	Priority                                                    slurm.Number
	Hold                                                        bool
	Association                                                 struct{ User string }
	Comment                                                     struct{ Administrator, Job string }
	SubmitLine                                                  string `json:"submit_line"`
	Required                                                    struct {
		// Memory is of releases before 23.02, which do not say what it counts by.
		Memory  slurm.Number
		PerCPU  slurm.Number `json:"memory_per_cpu"`
		PerNode slurm.Number `json:"memory_per_node"`
	}
	Array struct {
		JobID  slurm.Number `json:"job_id"`
		TaskID slurm.Number `json:"task_id"`
		Task   string
		Limits struct {
			Max struct{ Running struct{ Tasks slurm.Number } }
		}
	}
	Het struct {
		JobID  slurm.Number `json:"job_id"`
		Offset slurm.Number `json:"job_offset"`
	}
	State struct {
		Current slurm.Words
		Reason  string
	}
	Time struct {
		Submission, Eligible, Start, End, Limit slurm.Number
		Total                                   jsonCPUTime
	}
	TRES  struct{ Allocated, Requested jsonTRES }
	Steps []jsonStep
}

type jsonStep struct {
	Step  struct{ ID json.RawMessage }
	State slurm.Words
	Time  struct {
		Start, End slurm.Number
		Total      jsonCPUTime
	}
	Tasks struct{ Count slurm.Number }
	Nodes struct {
		Count slurm.Number
		Range string
	}
	TRES struct {
		Allocated jsonTRES
		// Despite its name, this is what the step used: TRESUsageIn.
		Requested struct{ Max, Total jsonTRES }
	}
}

type jsonCPUTime struct{ Seconds, Microseconds slurm.Number }

// String returns the time in seconds.
func (t jsonCPUTime) String() string {
	return strconv.FormatFloat(float64(t.Seconds.Value)+float64(t.Microseconds.Value)/1e6, 'f', -1, 64)
}

type jsonTRES []struct {
	Type, Name string
	Count      slurm.Number
}

// String spells the list as sacct's text does, so that one reader serves both.
func (t jsonTRES) String() string {
	var entries []string
	for _, entry := range t {
		if entry.Count.Set {
			entries = append(entries, strings.TrimSuffix(entry.Type+"/"+entry.Name, "/")+"="+entry.Count.String())
		}
	}
	return strings.Join(entries, ",")
}

// A JSONReader collects the jobs of `sacct --json`.
type JSONReader struct{ builder *builder }

// NewJSONReader returns a reader that reports its problems to f.
func NewJSONReader(f *scan.File) *JSONReader { return &JSONReader{newBuilder(f)} }

// Add reads one element of the document's "jobs".
func (r *JSONReader) Add(raw json.RawMessage, line int) {
	f := r.builder.file
	var j jsonJob
	if err := json.Unmarshal(raw, &j); err != nil || len(j.State.Current) == 0 {
		var queued struct {
			State slurm.Words `json:"job_state"`
		}
		if json.Unmarshal(raw, &queued) == nil && len(queued.State) > 0 {
			f.Fail(errors.New("it is the output of squeue or scontrol, which has no history; give the output of sacct"))
		}
		if err != nil {
			f.Skip(line, errors.New(strings.TrimPrefix(err.Error(), "json: ")))
			return
		}
	}
	id := j.id()
	job := r.builder.addRow(line, rowOf(map[string]string{
		"jobid": id, "jobidraw": j.JobID.String(), "jobname": j.Name, "user": cmp.Or(j.User, j.Association.User),
		"account": j.Account, "qos": j.QOS, "partition": j.Partition, "cluster": j.Cluster, "priority": j.Priority.String(),
		"state": strings.Join(j.State.Current, ","), "reason": j.State.Reason, "admincomment": j.Comment.Administrator,
		"submit": j.Time.Submission.String(), "eligible": j.Time.Eligible.String(), "start": j.Time.Start.String(), "end": j.end(),
		"timelimit": j.Time.Limit.String(), "nodelist": j.Nodes, "alloctres": j.TRES.Allocated.String(), "reqtres": j.TRES.Requested.String(),
		"comment": j.Comment.Job, "submitline": j.SubmitLine, "totalcpu": j.Time.Total.String(), "minmemory": j.Required.Memory.String(), "memper": j.memoryIsPer(),
	}))
	if job == nil {
		return
	}
	job.Script = j.Script
	if j.Hold && job.StartMs == nil {
		job.Held = new(true)
	}
	if tasks := taskBits(j.Array.Task); tasks != nil && job.ArrayTasks != nil {
		job.ArrayTasks = new(int32(countBits(tasks)))
	}
	for i, s := range j.Steps {
		err := r.builder.addStep(line, id, s.name(i), rowOf(map[string]string{
			"state": strings.Join(s.State, ","), "start": s.Time.Start.String(), "end": s.Time.End.String(),
			"ntasks": s.Tasks.Count.String(), "nnodes": s.Nodes.Count.String(), "nodelist": s.Nodes.Range, "alloctres": s.TRES.Allocated.String(),
			"tresusageinmax": s.TRES.Requested.Max.String(), "tresusageintot": s.TRES.Requested.Total.String(), "totalcpu": s.Time.Total.String(),
		}))
		if err != nil {
			f.Doubt(line, fmt.Errorf("a step cannot be read, so the job's peaks are left out: %w", err))
			r.builder.lose(id + ".")
		}
	}
}

// Jobs returns what was read. The release that wrote the document says what MaxRSS means.
func (r *JSONReader) Jobs(release string) []*schemas.Job {
	// Releases are named year.month, so they sort as text. Page cache came into MaxRSS with 23.11.
	return r.builder.file.DropStrayJobs(r.builder.finish(release == "" || release >= "23.11"))
}

func rowOf(values map[string]string) row {
	return func(column string) (string, bool) {
		value, found := values[column]
		return value, found
	}
}

// end returns the job's end as sacct's text would show it. Slurm's mark for no value then
// reads as a date in 2106, and so a job that is over but has no end is a bad row in both forms.
func (j *jsonJob) end() string {
	if mark := j.Time.End.Mark; mark != 0 {
		return strconv.FormatInt(mark, 10)
	}
	return j.Time.End.String()
}

// memoryIsPer returns "cpu" or "node", or "" if the job does not say.
func (j *jsonJob) memoryIsPer() string {
	switch {
	case j.Required.PerCPU.Value > 0:
		return "cpu"
	case j.Required.PerNode.Value > 0:
		return "node"
	}
	return ""
}

// id returns the job's id as sacct's text would show it.
func (j *jsonJob) id() string {
	switch array := j.Array; {
	case array.JobID.Value > 0 && array.TaskID.Set:
		return array.JobID.String() + "_" + array.TaskID.String()
	case array.JobID.Value > 0 && array.Task != "":
		tasks := array.Task
		if bits := taskBits(tasks); bits != nil {
			tasks = formatBits(bits)
		}
		if limit := array.Limits.Max.Running.Tasks; limit.Value > 0 && !strings.Contains(tasks, "%") {
			tasks += "%" + limit.String()
		}
		return array.JobID.String() + "_[" + tasks + "]"
	case j.Het.JobID.Value > 0 && j.Het.Offset.Set:
		return j.Het.JobID.String() + "+" + j.Het.Offset.String()
	}
	return j.JobID.String()
}

// name returns the part of the step's id after the job's: "batch", "0". Releases give it in three forms.
func (s jsonStep) name(position int) string {
	var wrapped struct {
		StepID json.RawMessage `json:"step_id"`
	}
	id := s.Step.ID
	if json.Unmarshal(id, &wrapped) == nil {
		id = wrapped.StepID
	}
	text := strings.Trim(string(id), `"`)
	return cmp.Or(text[strings.LastIndex(text, ".")+1:], strconv.Itoa(position))
}

// taskBits reads a set of array tasks given as a bit mask in hex, or returns nil.
func taskBits(text string) *big.Int {
	digits, isHex := strings.CutPrefix(text, "0x")
	bits, ok := new(big.Int).SetString(digits, 16)
	if !isHex || !ok || bits.Sign() <= 0 {
		return nil
	}
	return bits
}

func countBits(bits *big.Int) (n int) {
	for i := range bits.BitLen() {
		n += int(bits.Bit(i))
	}
	return n
}

// formatBits spells the set as ranges: "0-9,12". A long one keeps its first ranges and its last task.
func formatBits(bits *big.Int) string {
	const maxRanges = 8
	var ranges []string
	for i := 0; i < bits.BitLen(); i++ {
		if bits.Bit(i) == 0 {
			continue
		}
		first := i
		for bits.Bit(i+1) == 1 {
			i++
		}
		if len(ranges) == maxRanges {
			i = bits.BitLen() - 1
		}
		ranges = append(ranges, strconv.Itoa(first))
		if i > first {
			ranges[len(ranges)-1] += "-" + strconv.Itoa(i)
		}
	}
	return strings.Join(ranges, ",")
}
