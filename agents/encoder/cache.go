package encoder

import "gpucast/schemas"

const (
	// generationBytes is half of the cache's bound. It holds the largest batch several times over.
	generationBytes = 32 << 20
	entryBytes      = 256
)

// A reading is what became of a script. It has no encoding if the endpoint refused it.
type reading struct {
	encoding *schemas.Encoding
	outcome  outcome
}

// A cache holds readings by script hash. When the recent ones fill a generation,
// those that have not been used since the last time are dropped.
type cache struct {
	recent, older map[string]reading
	recentBytes   int
}

func (c *cache) get(hash string) (reading, bool) {
	if r, ok := c.recent[hash]; ok {
		return r, true
	}
	r, ok := c.older[hash]
	if ok {
		c.put(hash, r)
	}
	return r, ok
}

func (c *cache) put(hash string, r reading) {
	if c.recent == nil || c.recentBytes >= generationBytes {
		c.older = c.recent
		c.recent = map[string]reading{}
		c.recentBytes = 0
	}
	c.recent[hash] = r
	c.recentBytes += entryBytes + 4*len(r.encoding.GetVector())
}
