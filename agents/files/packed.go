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
	// recent has the latest that were decoded, by number, since a job's events mostly come close together.
	recent *[recentJobs]numberedJob
}

const recentJobs = 256

type numberedJob struct {
	number int32
	job    *schemas.Job
}

func pack(jobs []*schemas.Job) packedJobs {
	size := 0
	for _, job := range jobs {
		size += proto.Size(job)
	}
	p := packedJobs{make([]byte, 0, size), make([]int, 1, len(jobs)+1), map[int32]*schemas.Job{}, new([recentJobs]numberedJob)}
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

// job returns one that must not be changed. It is not safe for concurrent use.
func (p packedJobs) job(i int32) *schemas.Job {
	if job := p.odd[i]; job != nil {
		return job
	}
	kept := &p.recent[i%recentJobs]
	if kept.job == nil || kept.number != i {
		*kept = numberedJob{i, &schemas.Job{}}
		_ = proto.Unmarshal(p.data[p.ends[i]:p.ends[i+1]], kept.job) // It was encoded here.
	}
	return kept.job
}
