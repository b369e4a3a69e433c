package collect

import (
	"fmt"
	"hash/crc32"
	"strings"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// A collector's memory holds nothing that tells whose a job is or what it runs, so erasing a user need not reach it.

// namesHash is long enough to show a change, and too short to be traced back to a name.
func namesHash(job *schemas.Job) uint32 {
	return crc32.ChecksumIEEE([]byte(job.User + "\x00" + job.Account + "\x00" + job.Name + job.WorkloadKey))
}

// dropNames takes the names out of an attempt's job, and keeps their hash.
func dropNames(c *state.Collected) {
	if hasNames(c.Job) {
		c.NamesHash = namesHash(c.Job)
	}
	c.Job.Anonymise()
	// A pod's id is its name, and no more events will need it.
	if c.Settled {
		c.Job.JobId = c.Job.SchedulerID()
	}
}

func hasNames(job *schemas.Job) bool {
	return job.GetUser()+job.GetAccount()+job.GetName()+job.GetWorkloadKey() != ""
}

// DropNames returns the change that takes the names out of a memory that release 0.1 wrote, for every cluster in it.
func DropNames(memory Memory) (Memory, error) {
	change := Memory{}
	for key, data := range memory {
		if !strings.Contains(key, "\x00"+attemptKind) {
			continue
		}
		c := &state.Collected{}
		if err := proto.Unmarshal(data, c); err != nil {
			return nil, fmt.Errorf("the collector's memory of %q is damaged: %w", key, err)
		}
		if !hasNames(c.Job) {
			continue
		}
		dropNames(c)
		data, err := proto.Marshal(c)
		if err != nil {
			return nil, err
		}
		change[key] = data
	}
	return change, nil
}
