package schemas

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"google.golang.org/protobuf/proto"
)

// Limits on what a record may hold. They keep every state value under its size
// limit and all arithmetic far from overflow.
const (
	MinTimeMs      int64 = 946_684_800_000   // 2000-01-01
	MaxTimeMs      int64 = 7_258_118_400_000 // 2200-01-01
	maxScriptBytes       = 64 << 10
	MaxJobNodes          = 16_384
	MaxNodeGPUs          = 256
	MaxNodeCPUs          = 65_536
	MaxTasks             = 10_000_000
	MaxCPUTimeS          = 1e15
	MaxEnergyJ           = 1e18
	MaxXids              = 64

	maxTextBytes       = 4096
	maxNameBytes       = 255
	maxStatusBytes     = 64
	maxNodeListBytes   = 128 << 10
	maxWiringBytes     = 1024
	maxStatusListBytes = 16 << 10
	maxListLength      = 256
	maxNodeJobs        = 4096
	maxCount           = 10_000_000
	maxBytes           = 1 << 56
	maxDemand          = 1e15
)

// Validate checks an event, so that operators need not. Results are not valid input.
func (r *Record) Validate() error {
	if err := first(CheckCluster(r.Cluster), checkTime("time", &r.TimeMs), checkTime("complete_through", r.CompleteThroughMs),
		checkText("sender", r.Sender.GetSource()), checkText("boot id", r.Sender.GetBootId()), r.History.validate()); err != nil {
		return err
	}
	switch body := r.Body.(type) {
	case *Record_Heartbeat:
		if r.CompleteThroughMs == nil {
			return errors.New("heartbeat has no complete_through time")
		}
		return checkText("node", body.Heartbeat.Node)
	case *Record_Gap:
		return checkRange("gap's end", &body.Gap.UntilMs, r.TimeMs, MaxTimeMs)
	case *Record_JobEvent:
		return first(body.JobEvent.Job.Validate(), checkScript(body.JobEvent.Job), checkTime("known_until", body.JobEvent.KnownUntilMs),
			checkText("key fingerprint", body.JobEvent.KeyFingerprint))
	case *Record_Node:
		return body.Node.Validate()
	case *Record_Partition:
		return body.Partition.Validate()
	case *Record_Sample:
		return body.Sample.Validate()
	case *Record_JobUsage:
		return body.JobUsage.validate()
	case *Record_NodeWindow:
		return body.NodeWindow.validate()
	case *Record_DemandPoint:
		return body.DemandPoint.Validate()
	case *Record_Query:
		return first(checkName("query id", body.Query.Id), body.Query.Job.Validate(), checkScript(body.Query.Job),
			checkText("submitted_as", body.Query.SubmittedAs), CheckChoices(body.Query.Coverage, body.Query.Headroom))
	case *Record_ImportEnd:
		if r.History == nil {
			return errors.New("the end of an import names no period")
		}
		return nil
	case *Record_Encoding:
		return body.Encoding.Validate()
	case *Record_Erase:
		return checkName("user", body.Erase.User)
	case *Record_SourceStatus:
		return body.SourceStatus.validate()
	case *Record_Resume:
		return nil
	default:
		return errors.New("record holds no event of a known kind")
	}
}

// CheckCluster checks that a cluster can have the name.
func CheckCluster(name string) error { return checkName("cluster", name) }

func (s *SourceStatus) validate() error {
	return first(checkText("source", s.Source), checkTime("source's clock", &s.ClockMs), checkTime("last poll", s.PolledMs),
		checkList("troubles", s.Troubles, maxListLength, maxStatusListBytes), checkList("warnings", s.Warnings, maxListLength, maxStatusListBytes))
}

func (h *History) validate() error {
	if h == nil {
		return nil
	}
	return first(checkTime("history's start", &h.FromMs), checkRange("history's end", &h.UntilMs, h.FromMs, MaxTimeMs))
}

// Validate checks that the job can be identified and that its values are
// possible. Errors use the job file's field names.
func (j *Job) Validate() error {
	if j == nil {
		return errors.New("the job is missing")
	}
	if j.SubmitMs == nil && j.StartMs == nil {
		return errors.New("neither submit nor start is given")
	}
	err := first(
		checkName("job_id", j.JobId), checkLength("job_id_raw", len(j.RawId), maxNameBytes), checkLength("cluster", len(j.Cluster), maxNameBytes),
		checkText("user", j.User), checkLength("sealed user", len(j.SealedUser), 2*maxTextBytes), checkText("account", j.Account), checkText("qos", j.Qos), checkText("name", j.Name),
		checkText("partition", j.Partition), checkText("state", j.State), checkText("pending_reason", j.PendingReason),
		checkText("gpu_model", j.GpuModel), checkText("array_id", j.ArrayId), checkText("script hash", j.ScriptHash),
		checkList("state_flags", j.StateFlags, maxListLength, maxTextBytes),
		checkList("gpu_models_wanted", j.GpuModelsWanted, maxListLength, maxTextBytes),
		checkList("node_list", j.NodeList, MaxJobNodes, maxNodeListBytes),
		checkTime("submit", j.SubmitMs), checkTime("eligible", j.EligibleMs), checkTime("start", j.StartMs), checkTime("end", j.EndMs),
		checkRange("attempt", &j.Attempt, 0, maxCount), checkRange("nodes", j.Nodes, 1, MaxJobNodes),
		checkRange("cpus", j.Cpus, 0, maxCount), checkRange("gpus", j.Gpus, 0, MaxJobNodes*MaxNodeGPUs),
		checkRange("gpu_share", j.GpuShare, 0.001, 1), checkRange("gpu_busy", j.GpuBusy, 0, 1),
		checkRange("array_tasks", j.ArrayTasks, 1, maxCount), checkRange("array_limit", j.ArrayLimit, 1, maxCount),
		checkRange("time_limit_s", j.TimeLimitS, 0, MaxTimeMs/SecondMs),
		checkRange("mem_request_bytes", j.MemRequestBytes, 1, maxBytes), checkRange("gpu_capacity_bytes", j.GpuCapacityBytes, 1, maxBytes),
		checkText("workload_key", j.WorkloadKey), checkText("array range", j.ArrayRange), checkRange("part", j.Part, 0, maxCount),
		checkRange("tasks", j.Tasks, 1, MaxTasks), checkRange("cpu_time_s", j.CpuTimeS, 0, MaxCPUTimeS), checkRange("gpu_energy_j", j.GpuEnergyJ, 0, MaxEnergyJ),
		checkRange("mem_basis", (*int32)(&j.MemBasis), 0, int32(MemBasis_MEM_BASIS_GPU)),
		checkRange("pods", j.Pods, 1, MaxJobNodes), checkList("pod ids", j.PodIds, MaxJobPods, maxNodeListBytes),
		checkTime("work start", j.WorkStartMs), checkRange("reserved memory", j.MemReservedBytes, 1, maxBytes),
		checkTime("planned start", j.PlannedStartMs), j.Config.Validate(), checkText("config hash", j.ConfigHash),
		j.PeakMem.validate("peak_mem"), j.PeakVram.validate("peak_vram"))
	switch {
	case err != nil:
		return err
	case j.StartMs != nil && *j.StartMs < j.ArrivalMs():
		return errors.New("start is before submit")
	case j.EndMs != nil && *j.EndMs < j.GetStartMs():
		return errors.New("end is before start")
	case j.EndMs != nil && *j.EndMs < j.ArrivalMs():
		return errors.New("end is before submit")
	}
	return nil
}

func checkScript(j *Job) error { return checkLength("script", len(j.GetScript()), maxScriptBytes) }

func (p *Peak) validate(field string) error {
	if p == nil {
		return nil
	}
	return first(checkRange(field+"_bytes", &p.Bytes, 1, maxBytes), checkText(field+"_source", p.Source),
		checkRange(field+" coverage", p.Coverage, 0, 1))
}

// Validate checks the node's name and sizes.
func (n *Node) Validate() error {
	err := first(checkName("node", n.Name), checkList("partitions", n.Partitions, maxListLength, 4*maxTextBytes),
		checkRange("cpus", n.Cpus, 0, maxCount), checkRange("memory", n.MemBytes, 0, maxBytes),
		checkLength("the list of GPUs", len(n.Gpus), MaxNodeGPUs))
	for _, gpu := range n.Gpus {
		err = first(err, gpu.validate())
	}
	return err
}

// Validate checks the partition's name and limits.
func (p *Partition) Validate() error {
	return first(checkName("partition", p.Name), checkRange("time limit", p.MaxTimeS, 0, MaxTimeMs/SecondMs),
		checkRange("limit on nodes", p.MaxNodes, 0, maxCount), checkRange("limit on CPUs per node", p.MaxCpusPerNode, 0, maxCount),
		checkRange("limit on memory per node", p.MaxMemPerNodeBytes, 1, maxBytes),
		checkRange("quota of GPUs", p.GpuQuota, 0, MaxJobNodes*MaxNodeGPUs),
		checkRange("limit on memory per CPU", p.MaxMemPerCpuBytes, 1, maxBytes))
}

func (g *Gpu) validate() error {
	if g == nil {
		return errors.New("a reading names no GPU")
	}
	return first(checkLength("GPU uuid", len(g.Uuid), maxNameBytes), checkLength("GPU model", len(g.Model), maxNameBytes),
		checkRange("GPU capacity", g.CapacityBytes, 1, maxBytes), checkLength("GPU's parent", len(g.ParentUuid), maxNameBytes),
		g.Wiring.validate())
}

func (w *Wiring) validate() error {
	if w == nil {
		return nil
	}
	return checkLength("GPU's wiring", proto.Size(w), maxWiringBytes)
}

func (g *GpuSample) validate() error {
	err := first(g.Gpu.validate(), checkName("GPU uuid", g.Gpu.GetUuid()), checkLength("GPU status", len(g.Status), maxStatusBytes),
		checkRange("used memory", g.UsedBytes, 0, maxBytes), checkRange("unattributed memory", g.UnattributedBytes, 0, maxBytes),
		checkRange("utilisation", g.Busy, 0, 1), checkRange("power", g.PowerWatts, 0, math.MaxUint32),
		checkRange("temperature", g.TemperatureCelsius, 0, math.MaxUint32), checkLength("the list of Xids", len(g.Xids), MaxXids))
	for _, xid := range g.Xids {
		err = first(err, checkTime("an Xid's time", &xid.TimeMs))
	}
	return err
}

// Validate checks that the sample's readings are possible.
func (s *Sample) Validate() error {
	err := first(checkName("node", s.Node), checkRange("interval_ms", &s.IntervalMs, 1, DayMs),
		checkLength("the list of GPUs", len(s.Gpus), MaxNodeGPUs), checkLength("the list of jobs", len(s.Jobs), maxNodeJobs))
	for _, g := range s.Gpus {
		err = first(err, g.validate())
	}
	for _, j := range s.Jobs {
		err = first(err, checkName("job id", j.JobId), checkTime("job start", j.StartMs), checkRange("job memory", j.MemBytes, 0, maxBytes),
			checkRange("job's busy CPUs", j.BusyCpus, 0, MaxNodeCPUs), checkLength("a job's list of GPUs", len(j.Gpus), MaxNodeGPUs))
		for _, g := range j.Gpus {
			err = first(err, checkName("GPU uuid", g.Uuid), checkRange("job VRAM", g.VramBytes, 0, maxBytes))
		}
	}
	return err
}

func (u *JobUsage) validate() error {
	return first(checkName("job id", u.JobId), checkName("node", u.Node), checkTime("usage end", &u.ToMs),
		checkRange("usage start", &u.FromMs, 0, u.ToMs), checkRange("covered_ms", &u.CoveredMs, 0, MaxTimeMs),
		checkRange("peak memory", u.PeakMemBytes, 0, maxBytes), validateGPUUsage(u.Gpus),
		checkRange("cpu_measured_ms", &u.CpuMeasuredMs, 0, MaxTimeMs), checkRange("cpu_time_ms", &u.CpuTimeMs, 0, MaxNodeCPUs*float64(u.CpuMeasuredMs)))
}

func (w *NodeWindow) validate() error {
	err := first(checkName("node", w.Node), checkRange("window start", &w.FromMs, 0, MaxTimeMs), validateGPUUsage(w.Gpus))
	for _, u := range w.Jobs {
		err = first(err, u.validate())
	}
	return err
}

func validateGPUUsage(gpus []*GpuUsage) error {
	err := checkLength("the list of GPUs", len(gpus), MaxNodeGPUs)
	for _, g := range gpus {
		err = first(err, g.Gpu.validate(), checkRange("peak VRAM", g.PeakBytes, 0, maxBytes), checkText("GPU fault", g.Fault),
			checkRange("energy_j", &g.EnergyJ, 0, math.MaxFloat64), checkRange("powered_ms", &g.PoweredMs, 0, MaxTimeMs),
			checkRange("measured_ms", &g.MeasuredMs, 0, MaxTimeMs), checkRange("busy_ms", &g.BusyMs, 0, float64(g.MeasuredMs)))
	}
	return err
}

// first is cmp.Or, which takes several times as long to compare errors.
func first(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// checkRange passes an unset value and fails NaN.
func checkRange[T int32 | int64 | float64](field string, value *T, low, high T) error {
	if value == nil || (*value >= low && *value <= high) {
		return nil
	}
	return fmt.Errorf("%s is %v, outside %v to %v", field, *value, low, high)
}

func checkTime(field string, ms *int64) error {
	if ms != nil && (*ms < MinTimeMs || *ms > MaxTimeMs) {
		return fmt.Errorf("%s is outside the years 2000 to 2199", field)
	}
	return nil
}

// checkName checks text that becomes part of a state key, where NUL is the separator.
func checkName(field, name string) error {
	if name == "" {
		return fmt.Errorf("%s is missing", field)
	}
	if strings.IndexByte(name, 0) >= 0 {
		return fmt.Errorf("%s holds a NUL character", field)
	}
	return checkLength(field, len(name), maxNameBytes)
}

func checkText(field, text string) error { return checkLength(field, len(text), maxTextBytes) }

func checkList(field string, list []string, maxItems, maxTotalBytes int) error {
	total := 0
	for _, item := range list {
		total += len(item)
	}
	return first(checkLength(field, len(list), maxItems), checkLength(field, total, maxTotalBytes))
}

func checkLength(field string, length, limit int) error {
	if length > limit {
		return tooLong(field, length, limit)
	}
	return nil
}

// tooLong is apart so that checkLength is inlined.
//
//go:noinline
func tooLong(field string, length, limit int) error {
	return fmt.Errorf("%s is too long: %d, where the limit is %d", field, length, limit)
}
