package pilot

import (
	"errors"
	"maps"
	"slices"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
)

// History gives publish a stopped pilot's events, as an import sends them. Users keep the pseudonyms that they have.
func History(dir string, publish func(*schemas.Record) error) error {
	db, err := open(dir, nil)
	if err != nil {
		return err
	}
	return errors.Join(db.View(func(tx *bbolt.Tx) error { return playHistory(tx, publish) }), db.Close())
}

// dateBack takes out of the events what a fast clock had dated after a ClockReset. An import of them would be rejected, or would end in the future.
func dateBack(tx *bbolt.Tx, reset *schemas.Record) error {
	return eventLog.rewrite(tx, func(r *schemas.Record) *schemas.Record {
		if r.Cluster != reset.Cluster || max(r.TimeMs, r.GetCompleteThroughMs(), r.GetGap().GetUntilMs()) <= reset.TimeMs+schemas.MaxAheadMs {
			return r
		}
		r = proto.CloneOf(r)
		if gap := r.GetGap(); gap != nil {
			gap.UntilMs = max(r.TimeMs, reset.TimeMs)
		} else if r.HoldToClock(reset.TimeMs) != nil {
			return nil
		}
		return r
	})
}

// A timeline is the periods in which a cluster was seen, and how far the events have come through them.
type timeline struct {
	periods []*schemas.History
	current int
	clockMs int64
}

// timelines finds the periods. Each starts at the end of a gap.
func timelines(tx *bbolt.Tx) (map[string]*timeline, error) {
	all := map[string]*timeline{}
	return all, eventLog.each(tx, func(r *schemas.Record) error {
		t := all[r.Cluster]
		// The first gap may have made room for later events.
		if gap := r.GetGap(); gap != nil || t == nil {
			fromMs := max(r.TimeMs, gap.GetUntilMs())
			if t == nil {
				t = &timeline{current: -1}
				all[r.Cluster] = t
				if gap == nil {
					t.current = 0
				}
			}
			t.periods = append(t.periods, &schemas.History{FromMs: fromMs, UntilMs: fromMs})
		}
		last := t.periods[len(t.periods)-1]
		last.UntilMs = max(last.UntilMs, r.GetCompleteThroughMs())
		return nil
	})
}

func playHistory(tx *bbolt.Tx, publish func(*schemas.Record) error) error {
	all, err := timelines(tx)
	if err != nil {
		return err
	}
	err = eventLog.each(tx, func(r *schemas.Record) error {
		t := all[r.Cluster]
		if r.GetGap() != nil {
			t.current++
			return nil
		}
		r.History = t.periods[t.current]
		t.clockMs = max(t.clockMs, r.History.FromMs, r.GetCompleteThroughMs())
		// An import's times say how far it has come, so none may be out of order.
		r.TimeMs = max(r.TimeMs, r.History.FromMs)
		if r.GetNode() != nil || r.GetPartition() != nil {
			r.TimeMs = t.clockMs
		}
		r.CompleteThroughMs = new(t.clockMs)
		if event := r.GetJobEvent(); event != nil {
			event.KnownUntilMs = new(max(t.periods[len(t.periods)-1].UntilMs, r.TimeMs))
		}
		return publish(r)
	})
	for _, cluster := range slices.Sorted(maps.Keys(all)) {
		if t := all[cluster]; err == nil {
			err = publish(&schemas.Record{Cluster: cluster, TimeMs: t.clockMs, History: t.periods[t.current], Body: &schemas.Record_ImportEnd{ImportEnd: &schemas.ImportEnd{}}})
		}
	}
	return err
}
