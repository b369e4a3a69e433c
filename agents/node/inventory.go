package node

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"google.golang.org/protobuf/proto"

	"gpucast/agents/gpu"
	"gpucast/schemas"
)

// An inventory says when the node's description must be sent: when it changes, and hourly in case it was lost.
type inventory struct {
	// gpus is what the last one was made from.
	gpus   []*schemas.Gpu
	sentMs int64
}

func (inv *inventory) changed(c Config, devices []*deviceUse, nowMs int64) *schemas.Node {
	var gpus []*schemas.Gpu
	for _, d := range devices {
		// A sliced card is on offer only as its slices, and a lost one not at all.
		if !d.Gpu.Sliced && d.Status != gpu.StatusLost {
			gpus = append(gpus, d.Gpu)
		}
	}
	if nowMs-inv.sentMs < schemas.HourMs && slices.EqualFunc(gpus, inv.gpus, func(a, b *schemas.Gpu) bool { return proto.Equal(a, b) }) {
		return nil
	}
	inv.gpus, inv.sentMs = gpus, nowMs
	node := &schemas.Node{Name: c.Node, FromNode: true}
	for _, g := range gpus {
		g = proto.CloneOf(g)
		if g.Wiring.GetPciAddress() != "" {
			locate(g.Wiring, c.Sys)
		}
		node.Gpus = append(node.Gpus, g)
	}
	// Slurm numbers GPUs by their device files.
	slices.SortStableFunc(node.Gpus, func(a, b *schemas.Gpu) int { return cmp.Compare(a.Wiring.GetMinor(), b.Wiring.GetMinor()) })
	if fs, err := procfs.NewFS(c.Proc); err == nil {
		if memory, err := fs.Meminfo(); err == nil && memory.MemTotalBytes != nil {
			node.MemBytes = new(int64(*memory.MemTotalBytes))
		}
		if system, err := fs.Stat(); err == nil && len(system.CPU) > 0 {
			node.Cpus = new(float64(len(system.CPU)))
		}
	}
	return node
}

// locate adds a GPU's place in the PCIe tree, which the kernel knows without asking the driver.
func locate(w *schemas.Wiring, sys string) {
	device := filepath.Join(sys, "bus/pci/devices", w.PciAddress)
	if target, err := os.Readlink(device); err == nil {
		for part := range strings.SplitSeq(filepath.Dir(target), "/") {
			if strings.Contains(part, ":") {
				w.PciBridges = append(w.PciBridges, part)
			}
		}
	}
	text, _ := os.ReadFile(filepath.Join(device, "numa_node")) // It is then no number.
	if n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 32); err == nil && n >= 0 {
		w.NumaNode = new(int32(n))
	}
}
