package streams

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/btree"
	"google.golang.org/protobuf/proto"
)

const (
	// fewRows is how many rows an index keeps in a list. Most tables are a node's, and have less.
	fewRows = 32
	// btreeDegree suits short keys; any value from 8 to 64 does about as well.
	btreeDegree = 16
)

// A cell is what a table holds under one key.
type cell struct {
	// data is a state.Entry. Where there is a value, it follows that only at a commit.
	data []byte
	// value is nil in a packed row.
	value proto.Message
	// epoch is the table's at the cell's last change.
	epoch uint64
}

type row struct {
	key string
	cell
}

// An index is an ordered map. To keep many keys in order costs more than to hash
// them, so that begins only when they are first asked for from some point on.
type index struct {
	// few is in order of key. It gives way to many.
	few   []row
	many  map[string]cell
	order *btree.BTreeG[string]
}

func (x *index) len() int { return len(x.few) + len(x.many) }

func (x *index) find(key string) (int, bool) {
	return slices.BinarySearchFunc(x.few, key, func(r row, key string) int { return strings.Compare(r.key, key) })
}

func (x *index) get(key string) (c cell, found bool) {
	if x.many != nil {
		c, found = x.many[key]
	} else if i, ok := x.find(key); ok {
		c, found = x.few[i].cell, true
	}
	return c, found
}

func (x *index) set(key string, c cell) {
	if x.many == nil {
		switch i, found := x.find(key); {
		case found:
			x.few[i].cell = c
			return
		case len(x.few) < fewRows:
			x.few = slices.Insert(x.few, i, row{key, c})
			return
		}
		x.many = make(map[string]cell, 2*fewRows)
		for _, r := range x.few {
			x.many[r.key] = r.cell
		}
		x.few = nil
	}
	before := len(x.many)
	x.many[key] = c
	if x.order != nil && len(x.many) > before {
		x.order.ReplaceOrInsert(key)
	}
}

func (x *index) delete(key string) {
	if i, found := x.find(key); found {
		x.few = slices.Delete(x.few, i, i+1)
	}
	before := len(x.many)
	delete(x.many, key)
	if x.order != nil && len(x.many) < before {
		x.order.Delete(key)
	}
}

// each yields every row, in no order. The loop may set the cells of those keys.
func (x *index) each(yield func(string, cell) bool) {
	for _, r := range x.few {
		if !yield(r.key, r.cell) {
			return
		}
	}
	maps.All(x.many)(yield)
}

// ascend yields the keys that are not below from, in order. The loop must not change the index.
func (x *index) ascend(from string, yield func(string) bool) {
	if x.many == nil {
		for i, _ := x.find(from); i < len(x.few); i++ {
			if !yield(x.few[i].key) {
				break
			}
		}
		return
	}
	if x.order == nil {
		x.order = btree.NewOrderedG[string](btreeDegree)
		for _, key := range slices.Sorted(maps.Keys(x.many)) {
			x.order.ReplaceOrInsert(key)
		}
	}
	x.order.AscendGreaterOrEqual(from, yield)
}

// list returns the rows whose keys start with prefix, in order.
func (x *index) list(prefix string) (list []row) {
	if prefix == "" {
		list = make([]row, 0, x.len())
		if x.order == nil {
			for key, c := range x.each {
				list = append(list, row{key, c})
			}
			slices.SortFunc(list, func(a, b row) int { return strings.Compare(a.key, b.key) })
			return list
		}
	}
	x.ascend(prefix, func(key string) bool {
		if !strings.HasPrefix(key, prefix) {
			return false
		}
		c, _ := x.get(key)
		list = append(list, row{key, c})
		return true
	})
	return list
}
