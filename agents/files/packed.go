package files

import (
	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
)

// packedJobs holds jobs encoded, which takes a fifth of the memory and costs the garbage collector nothing.
type packedJobs struct {
	data []byte
	// Job i lies from ends[i] to ends[i+1].
	ends []int
	// odd has those that cannot be encoded. Whoever sends them on says why.
	odd map[int32]*schemas.Job
}

func pack(jobs []*schemas.Job) packedJobs {
	size := 0
	for _, job := range jobs {
		size += proto.Size(job)
	}
	p := packedJobs{make([]byte, 0, size), make([]int, 1, len(jobs)+1), map[int32]*schemas.Job{}}
	for i, job := range jobs {
		if data, err := (proto.MarshalOptions{}).MarshalAppend(p.data, job); err != nil {
			p.odd[int32(i)] = job
		} else {
			p.data = data
		}
		p.ends = append(p.ends, len(p.data))
	}
	return p
}

func (p packedJobs) job(i int32) *schemas.Job {
	if job := p.odd[i]; job != nil {
		return job
	}
	job := &schemas.Job{}
	_ = proto.Unmarshal(p.data[p.ends[i]:p.ends[i+1]], job) // It was encoded here.
	return job
}
