package streams

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

var errForgotten = errors.New("the task has let go of its committed state")

// Change is one state key's new value. A nil Value deletes the key.
type Change struct {
	Key   string
	Value []byte
}

// Owner returns the key, such as a cluster, whose state has changed.
func (c Change) Owner() string {
	key, _, _ := strings.Cut(c.Key, separator)
	return key
}

// RestoreTask returns a task with the state that a changelog or a snapshot
// describes. It fails on state that is damaged or from a newer version.
func RestoreTask(stage Stage, changes []Change) (restored *Task, err error) {
	t := NewTask(stage)
	// An operator may meet values that decode, and yet are none that it could have written.
	defer func() {
		if cause := recover(); cause != nil {
			t.fail(fmt.Errorf("the state is damaged: %v", cause))
			restored, err = nil, t.err
		}
	}()
	for _, change := range changes {
		scopeKey, rest, _ := strings.Cut(change.Key, separator)
		name, key, ok := strings.Cut(rest, separator)
		if !ok {
			return nil, fmt.Errorf("stage %s: %q is not a state key", stage.Name, change.Key)
		}
		t.scope(scopeKey).table(name).load(strings.Clone(key), change.Value)
	}
	for _, key := range slices.Sorted(maps.Keys(t.scopes)) {
		t.scopes[key].open()
		if t.err != nil {
			return nil, t.err
		}
	}
	return t, nil
}

// Prepare returns the keys whose values differ from the committed ones, in key
// order. Only Commit or Rollback may follow it.
func (t *Task) Prepare() ([]Change, error) {
	var changes []Change
	for _, s := range t.touched {
		s.save()
		for _, table := range s.tables {
			table.changes(t, collect(&changes, s, table))
		}
	}
	if t.err != nil {
		return nil, t.err
	}
	slices.SortFunc(changes, byKey)
	return changes, nil
}

func collect(changes *[]Change, s *scope, table *rows) func(key string, data []byte) {
	return func(key string, data []byte) {
		*changes = append(*changes, Change{s.key + separator + table.name + separator + key, data})
	}
}

// DropValues frees the prepared values that no operator will read, for a host that can restore them.
// It reports whether there were any. If so, the task can no longer be rolled back.
func (t *Task) DropValues() (some bool) {
	for _, s := range t.touched {
		for _, table := range s.tables {
			if table.writeOnly {
				table.dropValues()
				some = true
			}
		}
	}
	t.forgetful = t.forgetful || some
	return some
}

// Commit makes the prepared changes the state that Rollback returns to.
func (t *Task) Commit() {
	for _, s := range t.touched {
		s.touched = false
		for _, table := range s.tables {
			table.commit()
		}
		if !s.holdsState() {
			delete(t.scopes, s.key)
		}
	}
	t.touched = t.touched[:0]
	t.CommitOutputs()
}

// CommitOutputs says that the outputs so far are stored, which makes their counts final.
// Rollback still returns to the last Commit.
func (t *Task) CommitOutputs() {
	for reason, n := range t.pendingCounts {
		t.counts[reason] += n
	}
	clear(t.pendingCounts)
}

// Rollback undoes everything since the last commit, clocks and timers included.
// After DropValues there is nothing to return to, so the task fails from then on, and the host must restore another.
func (t *Task) Rollback() {
	if t.forgetful {
		t.fail(errForgotten)
		return
	}
	for _, s := range t.touched {
		s.rollback()
		if !s.holdsState() {
			delete(t.scopes, s.key)
		}
	}
	clear(t.pendingCounts)
	t.touched, t.err = nil, nil
}

// Snapshot returns the whole committed state, in key order. It panics after DropValues, since a part of the state would pass for all of it.
func (t *Task) Snapshot() []Change {
	if t.forgetful {
		panic(errForgotten)
	}
	var changes []Change
	for _, s := range t.scopes {
		if t.isReplay {
			s.encode()
		}
		for _, table := range s.tables {
			table.committed(collect(&changes, s, table))
		}
	}
	slices.SortFunc(changes, byKey)
	return changes
}

// Counts returns the committed totals of what was dropped or evicted, by reason.
func (t *Task) Counts() map[string]int64 { return maps.Clone(t.counts) }

func byKey(a, b Change) int { return strings.Compare(a.Key, b.Key) }
