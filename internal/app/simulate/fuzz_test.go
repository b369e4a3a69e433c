package simulate

import (
	"testing"

	"gpucast/schemas"
)

// FuzzNodeSpec wants a spec to be refused, or to describe a bounded number of nodes on which a job could run.
func FuzzNodeSpec(f *testing.F) {
	f.Add("3x4,cpus=64,mem=1.5 TiB,vram=80G,model=h100,partition=gpu")
	f.Add("100001x257,cpus=Inf")
	f.Fuzz(func(t *testing.T, text string) {
		spec, err := ParseNodeSpec(text)
		if err != nil {
			return
		}
		n := spec.node("n", &schemas.Node{Cpus: new(1.0), MemBytes: new(int64(1)), Gpus: []*schemas.Gpu{{}}})
		if err := n.Validate(); err != nil || spec.count < 1 || spec.count > maxSpecNodes || n.GetCpus() <= 0 || n.GetMemBytes() <= 0 {
			t.Fatalf("got %d of %v: %v", spec.count, n, err)
		}
	})
}
