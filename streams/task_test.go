package streams_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

const t0 = schemas.MinTimeMs

// counter counts queries by id, reports each count, and forgets an id 10 ms after its last query.
type counter struct {
	env    *streams.Env
	counts *streams.Table[*state.Instant]
}

func (c *counter) say(format string, args ...any) {
	c.env.Emit(&schemas.Record{Body: &schemas.Record_Reply{Reply: &schemas.Reply{QueryId: fmt.Sprintf(format, args...)}}})
}

func (c *counter) Step(r *schemas.Record) {
	if id := r.GetQuery().GetId(); id != "" {
		c.counts.Put(id, &state.Instant{Ms: c.counts.Get(id).GetMs() + 1})
		c.env.SetTimer(id, r.TimeMs+10)
		c.say("%s=%d", id, c.counts.Get(id).Ms)
	}
}

func (c *counter) Wake(id string, _ int64) {
	c.counts.Delete(id)
	c.say("forgot %s at %d", id, c.env.ClockMs()-t0)
}

func stage(version uint32) streams.Stage {
	return streams.Stage{
		Name: "test",
		Key:  func(r *schemas.Record) (string, bool) { return r.Cluster, r.Cluster != "elsewhere" },
		Operators: []streams.Spec{{Name: "counter", Build: func(env *streams.Env) streams.Operator {
			return &counter{env, streams.OpenTable[*state.Instant](env, "counts", version)}
		}}},
	}
}

func query(id string, ms int64) *schemas.Record {
	return &schemas.Record{Cluster: "c", TimeMs: t0 + ms, Body: &schemas.Record_Query{Query: &schemas.Query{
		Id: id, Job: &schemas.Job{JobId: "1", SubmitMs: new(t0)},
	}}}
}

func heartbeat(ms int64) *schemas.Record {
	return &schemas.Record{Cluster: "c", TimeMs: t0 + ms, CompleteThroughMs: new(t0 + ms), Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func feedBytes(task *streams.Task, in streams.Input) []string {
	var said []string
	for _, output := range must(task.Process(in)) {
		r := must(schemas.Decode(output))
		said = append(said, r.GetReply().GetQueryId()+r.GetRejected().GetReason())
	}
	return said
}

func feed(task *streams.Task, records ...*schemas.Record) []string {
	var said []string
	for _, r := range records {
		said = append(said, feedBytes(task, streams.Input{Value: must(schemas.Encode(r))})...)
	}
	return said
}

func commit(task *streams.Task) []streams.Change {
	changes := must(task.Prepare())
	task.Commit()
	return changes
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyAPromiseMovesTheClockAndTimersFireInOrder(t *testing.T) {
	task := streams.NewTask(stage(1))
	expect(t, feed(task, query("b", 1), query("a", 5), query("z", 500)), "b=1", "a=1", "z=1")
	expect(t, feed(task, heartbeat(10)))
	expect(t, feed(task, heartbeat(100)), "forgot b at 11", "forgot a at 15")
	expect(t, feed(task, heartbeat(0), query("late", 2)), "late=1", "forgot late at 100")
}

func TestKeysHaveTheirOwnStateAndClock(t *testing.T) {
	task := streams.NewTask(stage(1))
	other := query("a", 0)
	other.Cluster = "d"
	expect(t, feed(task, query("a", 0), other, heartbeat(50), other), "a=1", "a=1", "forgot a at 10", "a=2")
}

func TestRepeatsAreDroppedBySourceBootAndSequence(t *testing.T) {
	from := func(source, boot string, sequence uint64) *schemas.Record {
		r := query("a", 0)
		r.Sender = &schemas.Sender{Source: source, BootId: boot, Sequence: sequence}
		return r
	}
	task := streams.NewTask(stage(1))
	expect(t, feed(task, from("s", "1", 0), from("s", "1", 1), from("s", "1", 0), from("s", "1", 1)), "a=1", "a=2")
	expect(t, feed(task, from("s", "2", 0), from("t", "1", 0), from("s", "1", 1)), "a=3", "a=4")
	commit(task)
	if task.Counts()["task.repeats"] != 3 {
		t.Errorf("counts: %v", task.Counts())
	}
}

func TestRollbackUndoesTablesClockTimersAndSequences(t *testing.T) {
	task := streams.NewTask(stage(1))
	feed(task, query("a", 0))
	commit(task)
	numbered := query("a", 1)
	numbered.Sender = &schemas.Sender{Source: "s"}
	batch := []*schemas.Record{numbered, query("b", 2), heartbeat(11), numbered}
	for _, prepared := range []bool{false, true, false} {
		expect(t, feed(task, batch...), "a=2", "b=1", "forgot a at 11")
		if prepared {
			must(task.Prepare())
		}
		task.Rollback()
	}
	if changes := commit(task); len(changes) != 0 || len(task.Counts()) != 0 {
		t.Errorf("left behind: %q, %v", changes, task.Counts())
	}
	expect(t, feed(task, heartbeat(20)), "forgot a at 10")
}

func TestChangesHoldOnlyWhatChangedAndRestoreTheTask(t *testing.T) {
	task := streams.NewTask(stage(1))
	feed(task, query("a", 0), query("b", 50), query("c", 50))
	changelog := commit(task)
	feed(task, query("b", 50), query("brief", 1), heartbeat(20))
	var keys []string
	for _, change := range must(task.Prepare()) {
		keys = append(keys, fmt.Sprintf("%s %t", strings.ReplaceAll(change.Key, "\x00", "|"), change.Value != nil))
		changelog = append(changelog, change)
	}
	task.Commit()
	expect(t, keys, "c|counter.counts|a false", "c|counter.counts|b true", "c|task.clock| true", "c|task.clock|live true", "c|task.timers|counter|a false")

	restored := must(streams.RestoreTask(stage(1), changelog))
	if !reflect.DeepEqual(restored.Snapshot(), task.Snapshot()) {
		t.Error("the changelog gives other state than the task has")
	}
	expect(t, feed(restored, query("b", 55), heartbeat(99)), "b=3", "forgot c at 60", "forgot b at 65")
}

func TestNewerOrDamagedStateIsRefused(t *testing.T) {
	newer := streams.NewTask(stage(2))
	feed(newer, query("a", 0))
	for want, changes := range map[string][]streams.Change{
		"newer gpucast (version 2": commit(newer),
		"does not know":            {{Key: "c\x00counter.future\x00a", Value: []byte{8, 1}}},
		"it is damaged":            {{Key: "c\x00counter.counts\x00a", Value: []byte{0xff}}},
		"not a state key":          {{Key: "c", Value: []byte{8, 1}}},
	} {
		if _, err := streams.RestoreTask(stage(1), changes); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBadRecordsAreRejectedAndChangeNothing(t *testing.T) {
	changed := func(change func(*schemas.Record)) []byte {
		r := query("a", 0)
		r.Version = schemas.Version
		change(r)
		return must(proto.Marshal(r))
	}
	task := streams.NewTask(stage(1))
	cases := map[string][]byte{
		"not a gpucast record": {0xff, 0xff},
		"where the limit is":   make([]byte, streams.MaxRecordBytes+1),
		"format version 99":    changed(func(r *schemas.Record) { r.Version = 99 }),
		"no event of a known":  changed(func(r *schemas.Record) { r.Body = nil }),
		"outside the years":    changed(func(r *schemas.Record) { r.TimeMs = 1 << 60 }),
		"301 s ahead":          changed(func(r *schemas.Record) { r.CompleteThroughMs = new(t0 + 301_000) }),
		"not for this stage":   changed(func(r *schemas.Record) { r.Cluster = "elsewhere" }),
	}
	for want, value := range cases {
		if said := feedBytes(task, streams.Input{Value: value, AppendMs: t0}); len(said) != 1 || !strings.Contains(said[0], want) {
			t.Errorf("got %q, want %q", said, want)
		}
	}
	if changes := commit(task); len(changes) != 0 || task.Counts()["task.rejected"] != int64(len(cases)) {
		t.Errorf("changes %q, counts %v", changes, task.Counts())
	}
	expect(t, feedBytes(task, streams.Input{Value: changed(func(r *schemas.Record) { r.TimeMs += 300_000 }), AppendMs: t0}), "a=1")
}

type stepFunc func(*schemas.Record)

func (f stepFunc) Step(r *schemas.Record) { f(r) }
func (stepFunc) Wake(string, int64)       {}

func TestOutputReachesLaterOperatorsBeforeItsCause(t *testing.T) {
	var seen []string
	chain := stage(1)
	chain.Operators = append(chain.Operators, streams.Spec{Name: "watcher", Build: func(*streams.Env) streams.Operator {
		return stepFunc(func(r *schemas.Record) { seen = append(seen, r.GetReply().GetQueryId()+r.GetQuery().GetId()) })
	}})
	feed(streams.NewTask(chain), query("a", 0))
	expect(t, seen, "a=1", "a")
}

func withTable[V proto.Message](use func(*streams.Table[V])) *streams.Task {
	s := stage(1)
	s.Operators = []streams.Spec{{Name: "user", Build: func(env *streams.Env) streams.Operator {
		table := streams.OpenTable[V](env, "table", 1)
		return stepFunc(func(*schemas.Record) { use(table) })
	}}}
	task := streams.NewTask(s)
	feed(task, query("a", 0))
	return task
}

func TestTrimEvictsTheOldestAndScanFollowsAPrefix(t *testing.T) {
	var evicted, left []string
	withTable(func(table *streams.Table[*state.Instant]) {
		for i := range int64(21) {
			table.Put(fmt.Sprintf("%02d", i), &state.Instant{Ms: 100 - i})
			for _, value := range table.Trim(20, (*state.Instant).GetMs) {
				evicted = append(evicted, fmt.Sprint(value.Ms))
			}
		}
		for key := range table.Scan("1") {
			left = append(left, key)
		}
	})
	expect(t, evicted, "80", "81", "82")
	expect(t, left, "10", "11", "12", "13", "14", "15", "16", "17")
}

func TestAnOversizedValueCannotBeCommitted(t *testing.T) {
	task := withTable(func(table *streams.Table[*state.Entry]) {
		table.Put("big", &state.Entry{Value: make([]byte, streams.MaxValueBytes)})
	})
	if _, err := task.Prepare(); err == nil || !strings.Contains(err.Error(), "where the limit is 262144") {
		t.Errorf("got %v", err)
	}
}

func TestARecordThatComesAgainChangesOnlyState(t *testing.T) {
	task := streams.NewTask(stage(1))
	expect(t, feedBytes(task, streams.Input{Value: must(schemas.Encode(query("a", 0))), Again: true}))
	expect(t, feedBytes(task, streams.Input{Value: []byte("bad"), Again: true}))
	expect(t, feed(task, query("a", 0)), "a=2")
	commit(task)
	if len(task.Counts()) != 0 {
		t.Errorf("counts: %v", task.Counts())
	}
}

// Random changes, commits, rollbacks and restores are made to a table and to a map.
func TestBothKindsOfTableActLikeAMap(t *testing.T) {
	kinds := []func(*streams.Env, string, uint32) *streams.Table[*state.Instant]{streams.OpenTable[*state.Instant], streams.OpenPackedTable[*state.Instant]}
	// A table changes its form as it grows.
	for i, keys := range []int{6, 6, 70, 70, 300, 300} {
		open := kinds[i%2]
		random := rand.New(rand.NewPCG(1, 1))
		model, committed := map[string]int64{}, map[string]int64{}
		s := stage(1)
		s.Operators[0].Build = func(env *streams.Env) streams.Operator {
			table := open(env, "table", 1)
			return stepFunc(func(*schemas.Record) {
				if key := fmt.Sprint(random.IntN(keys)); random.IntN(2) == 0 {
					model[key] = random.Int64N(3)
					table.Put(key, &state.Instant{Ms: model[key]})
				} else {
					delete(model, key)
					table.Delete(key)
				}
				got := map[string]int64{}
				for key, value := range table.Scan("") {
					got[key] = value.Ms
				}
				if !maps.Equal(got, model) || table.Len() != len(model) {
					t.Fatalf("got %v, want %v", got, model)
				}
				from, sorted := fmt.Sprint(random.IntN(keys)), append(slices.Sorted(maps.Keys(model)), "")
				at, _ := slices.BinarySearch(sorted[:len(model)], from)
				if first, found := table.First(from); first != sorted[at] || found != (at < len(model)) {
					t.Fatalf("the first key from %s is %q among %v", from, first, sorted)
				}
			})
		}
		task := streams.NewTask(s)
		var changelog []streams.Change
		for range 2000 {
			feed(task, query("a", 0))
			switch random.IntN(10) {
			case 0, 1:
				changelog, committed = append(changelog, commit(task)...), maps.Clone(model)
			case 2:
				must(task.Prepare())
				fallthrough
			case 3:
				task.Rollback()
				model = maps.Clone(committed)
			case 4:
				task, model = must(streams.RestoreTask(s, task.Snapshot())), maps.Clone(committed)
			case 5:
				task, model = must(streams.RestoreTask(s, changelog)), maps.Clone(committed)
			}
		}
	}
}

func TestKeysPastTheLimitAreRejectedOrMakeRoom(t *testing.T) {
	of := func(cluster string, r *schemas.Record) *schemas.Record {
		r.Cluster = cluster
		return r
	}
	for evict, want := range map[bool][]string{
		false: {"the task already has 2 tests, which is the limit", "a=2", "a=2"},
		true:  {"a=1", "a=2", "a=1"},
	} {
		s := stage(1)
		s.MaxKeys, s.EvictKeys = 2, evict
		task := streams.NewTask(s)
		feed(task, of("recent", heartbeat(5)), of("recent", query("a", 5)), of("silent", heartbeat(1)), of("silent", query("a", 1)))
		changelog := commit(task)
		expect(t, feed(task, of("new", query("a", 6))), want[0])
		task = must(streams.RestoreTask(s, append(changelog, commit(task)...)))
		expect(t, feed(task, of("recent", query("a", 6)), of("silent", query("a", 6))), want[1:]...)
	}
}

type idle struct{}

func (idle) Step(*schemas.Record) {}
func (idle) Wake(string, int64)   {}

func TestATaskThatHasLetGoOfItsStateRefusesToGoBackToIt(t *testing.T) {
	s := stage(1)
	s.Operators = append(s.Operators, streams.Spec{Name: "saver", Build: func(env *streams.Env) streams.Operator {
		streams.OpenSaverTable[*state.Instant](env, "rows", 1)
		return idle{}
	}})
	task := streams.NewTask(s)
	feed(task, heartbeat(1))
	must(task.Prepare())
	if !task.DropValues() {
		t.Fatal("it has dropped nothing")
	}
	task.Rollback()
	if _, err := task.Prepare(); err == nil {
		t.Error("it goes on after a rollback")
	}
	defer func() {
		if recover() == nil {
			t.Error("it gives a snapshot")
		}
	}()
	task.Snapshot()
}
