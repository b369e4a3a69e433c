package client

import (
	"cmp"
	"strings"

	"gpucast/schemas"
)

// A Question is the body of POST /v1/advice: a job that has not been submitted.
// Options override the script's #SBATCH lines, and the fields after them override both.
type Question struct {
	// Cluster defaults to that of the user's latest job.
	Cluster string `json:"cluster,omitempty"`
	// User is a login name. The server makes the pseudonym.
	User string `json:"user,omitempty"`
	// Script may also be a pod's manifest.
	Script string `json:"script,omitempty"`
	// FileName names a job that nothing else names, as sbatch does.
	FileName string `json:"file_name,omitempty"`
	// Options are sbatch's, such as "--mem=16G".
	Options []string `json:"options,omitempty"`
	// Syntax is that of the answer's lines to paste: "sbatch" or "pod". The default follows Script.
	Syntax string `json:"syntax,omitempty"`

	Name             string   `json:"name,omitempty"`
	Partition        string   `json:"partition,omitempty"`
	Account          string   `json:"account,omitempty"`
	QOS              string   `json:"qos,omitempty"`
	Nodes            *int32   `json:"nodes,omitempty"`
	CPUs             *float64 `json:"cpus,omitempty"`
	GPUs             *int32   `json:"gpus,omitempty"`
	GPUShare         *float64 `json:"gpu_share,omitempty"`
	GPUModels        []string `json:"gpu_models,omitempty"`
	GPUCapacityBytes *int64   `json:"gpu_capacity_bytes,omitempty"`
	MemRequestBytes  *int64   `json:"mem_request_bytes,omitempty"`
	TimeLimitS       *int64   `json:"time_limit_s,omitempty"`
	// ScriptHash stands for a script that is left out or cut short.
	ScriptHash string `json:"script_hash,omitempty"`
	// These are the [schemas.Job] fields of the same names. MemBasis is "node", "cpu" or "gpu".
	Tasks        *int32 `json:"tasks,omitempty"`
	MemBasis     string `json:"mem_basis,omitempty"`
	MemWholeNode bool   `json:"mem_whole_node,omitempty"`
	Exclusive    bool   `json:"exclusive,omitempty"`
	ArrayRange   string `json:"array_range,omitempty"`
	Part         *int32 `json:"part,omitempty"`
	WorkloadKey  string `json:"workload_key,omitempty"`
	// Config is what the asker has read of the files that the script names. The server opens none of them.
	// ConfigText may be given instead: the text of one such file. ConfigHash stands for a config that a job has run with.
	Config     *Config `json:"config,omitempty"`
	ConfigText string  `json:"config_text,omitempty"`
	ConfigHash string  `json:"config_hash,omitempty"`
	// SubmittedAs is the id that the job has just been given. Its config is then joined to it, if the caller is its owner.
	SubmittedAs string `json:"submitted_as,omitempty"`
	// FieldsOnly says that the fields are the whole request. Script is then only the work, and its directives are not read.
	FieldsOnly bool `json:"fields_only,omitempty"`

	Choices
}

// A Config is the settings in a job's files, by dotted name, and the files' names.
type Config struct {
	Files    []string          `json:"files"`
	Settings map[string]string `json:"settings"`
}

// ConfigOf returns a job's config as a question has it. It may be nil.
func ConfigOf(config *schemas.Config) *Config {
	if config == nil {
		return nil
	}
	return &Config{config.Files, config.Settings}
}

// Choices replace the server's settings for one question. Nil keeps the server's own.
type Choices struct {
	Coverage      *float64 `json:"coverage,omitempty"`
	Headroom      *float64 `json:"headroom,omitempty"`
	RecommendTime *bool    `json:"recommend_time,omitempty"`
}

// questionOf returns the question that describes a job.
func questionOf(job *schemas.Job) Question {
	return Question{
		Cluster: job.Cluster, User: job.User, Script: job.Script, ScriptHash: job.ScriptHash, Name: job.Name, Partition: job.Partition,
		Account: job.Account, QOS: job.Qos, Nodes: job.Nodes, CPUs: job.Cpus, GPUs: job.Gpus, GPUShare: job.GpuShare, GPUModels: job.GpuModelsWanted,
		GPUCapacityBytes: job.GpuCapacityBytes, MemRequestBytes: job.MemRequestBytes, TimeLimitS: job.TimeLimitS,
		Tasks: job.Tasks, MemBasis: job.MemBasis.Word(), MemWholeNode: job.MemWholeNode, Exclusive: job.Exclusive, ArrayRange: job.ArrayRange,
		Part: job.Part, WorkloadKey: job.WorkloadKey, Config: ConfigOf(job.Config), ConfigHash: job.ConfigHash,
	}
}

// Resizes reports whether the question's fields override a size in the script, whose lines then no longer say what is asked for.
func (q Question) Resizes() bool {
	return cmp.Or(q.Nodes, q.GPUs, q.Tasks) != nil || cmp.Or(q.MemRequestBytes, q.TimeLimitS) != nil || q.CPUs != nil ||
		len(q.GPUModels) > 0 || q.MemBasis != "" || q.MemWholeNode || q.Exclusive
}

// Override sets those of a job's fields that the question gives.
func (q Question) Override(job *schemas.Job) {
	job.User = q.User
	job.Name = cmp.Or(q.Name, job.Name, q.FileName)
	job.ScriptHash = cmp.Or(q.ScriptHash, job.ScriptHash)
	job.WorkloadKey = cmp.Or(q.WorkloadKey, job.WorkloadKey)
	job.ArrayRange = cmp.Or(q.ArrayRange, job.ArrayRange)
	job.Part = cmp.Or(q.Part, job.Part)
	job.ConfigHash = q.ConfigHash
	if q.Config != nil {
		job.Config = &schemas.Config{Files: q.Config.Files, Settings: q.Config.Settings}
	}

	job.Partition = cmp.Or(q.Partition, job.Partition)
	job.Account = cmp.Or(q.Account, job.Account)
	job.Qos = cmp.Or(q.QOS, job.Qos)
	job.TimeLimitS = cmp.Or(q.TimeLimitS, job.TimeLimitS)
	job.Nodes = cmp.Or(q.Nodes, job.Nodes)
	job.Tasks = cmp.Or(q.Tasks, job.Tasks)
	job.Cpus = cmp.Or(q.CPUs, job.Cpus)
	job.Exclusive = job.Exclusive || q.Exclusive

	job.Gpus = cmp.Or(q.GPUs, job.Gpus)
	job.GpuShare = cmp.Or(q.GPUShare, job.GpuShare)
	job.GpuCapacityBytes = cmp.Or(q.GPUCapacityBytes, job.GpuCapacityBytes)
	if len(q.GPUModels) > 0 {
		job.GpuModelsWanted = q.GPUModels
	}

	if q.MemRequestBytes != nil {
		job.MemRequestBytes, job.MemWholeNode = q.MemRequestBytes, false
	}
	if q.MemWholeNode {
		job.MemRequestBytes, job.MemWholeNode = nil, true
	}
	if basis := schemas.MemBasis_value["MEM_BASIS_"+strings.ToUpper(q.MemBasis)]; basis != 0 {
		job.MemBasis = schemas.MemBasis(basis)
	}
}
