package collect

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
)

// SeeNodes takes the whole inventory, and keeps the nodes. One that has gone is published as empty and unavailable.
func (t *Tracker) SeeNodes(nodes []*schemas.Node, nowMs int64) {
	changed, gone := replaceAll(t, nodeKind, t.nodes, nodes)
	for _, node := range changed {
		t.publishNode(node, nowMs)
	}
	for _, node := range gone {
		t.publishNode(&schemas.Node{Name: node.Name, Partitions: node.Partitions, Unavailable: true}, nowMs)
	}
}

// SeePartitions takes all the partitions, and keeps them. One that has gone is published with no limits.
func (t *Tracker) SeePartitions(partitions []*schemas.Partition, nowMs int64) {
	changed, gone := replaceAll(t, partitionKind, t.partitions, partitions)
	for _, partition := range changed {
		t.publishPartition(partition, nowMs)
	}
	for _, partition := range gone {
		t.publishPartition(&schemas.Partition{Name: partition.Name}, nowMs)
	}
}

type namedMessage interface {
	proto.Message
	GetName() string
}

// replaceAll makes known, and the memory of that kind, hold exactly latest. It returns what is new or has changed, and what has gone.
func replaceAll[T namedMessage](t *Tracker, kind string, known map[string]T, latest []T) (changed, gone []T) {
	unlisted := maps.Clone(known)
	for _, item := range latest {
		name := item.GetName()
		delete(unlisted, name)
		if !proto.Equal(item, known[name]) {
			known[name] = item
			t.changed[t.key(kind, name)] = item
			changed = append(changed, item)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unlisted)) {
		delete(known, name)
		t.changed[t.key(kind, name)] = nil
		gone = append(gone, unlisted[name])
	}
	return changed, gone
}

func (t *Tracker) publishNode(node *schemas.Node, nowMs int64) {
	t.first = append(t.first, &schemas.Record{TimeMs: nowMs, Body: &schemas.Record_Node{Node: node}})
}

func (t *Tracker) publishPartition(partition *schemas.Partition, nowMs int64) {
	t.first = append(t.first, &schemas.Record{TimeMs: nowMs, Body: &schemas.Record_Partition{Partition: partition}})
}
