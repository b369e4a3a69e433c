package slurm

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"gpucast/sinks/adapt"
)

var forVision = adapt.Policy{Accounts: []string{"vision"}, MaxCut: 0.5}

const (
	cutNote     = "[gpucast: --mem was 4000M, now 2000M; --comment=gpucast=off prevents this]"
	putBackNote = "[gpucast: requeued with its own --mem=4000M, since our cut to 2000M killed it]"
)

// asOwner spells a change to a job's memory.
func asOwner(id any, memory, comment string) string {
	return fmt.Sprintf("--uid=1001 update JobId=%v ExcNodeList= MinMemory%s Comment=%s", id, memory, comment)
}

func cutCall(id any) string { return asOwner(id, "Node=2000", cutNote) }

func noteCall(id any) string {
	return fmt.Sprintf("update JobId=%v Comment=[gpucast: --mem=1000M would do (measured)]", id)
}

// The advice has reasons, which no comment may repeat.
func TestByDefaultItOnlyAddsToComments(t *testing.T) {
	c := newController(t, adapt.Policy{})
	c.submit("PENDING", "vision", "mine; $(id)")
	c.submit("PENDING", "vision", "old [gpucast: best on n9] words")
	c.submit("PENDING", "vision", "gpucast=off")
	c.submit("PENDING", "vision", strings.Repeat("x", 1020))
	c.submit("RUNNING", "vision", "(null)")
	c.submit("PENDING", "vision", "(null)")["SubmitTime"] = "200"
	c.expectRound("update JobId=1 Comment=mine; $(id) [gpucast: --mem=1000M would do (measured)]", "update JobId=2 Comment=old words [gpucast: --mem=1000M would do (measured)]")
	c.expectRound()
}

func TestItCutsCoveredJobsOnceAndNoFurtherThanAllowed(t *testing.T) {
	c := newController(t, forVision)
	c.submit("PENDING", "vision", "(null)")
	c.submit("PENDING", "nlp", "(null)")
	c.expectRound(cutCall(1), noteCall(2))
	c.expectRound()
	if e := c.Guard.Audit.Latest("1/100"); e.Action != adapt.Applied || e.FromMiB != 4000 || e.ToMiB != 2000 {
		t.Errorf("the trail has %v", e)
	}
}

func (c *controller) expectUndo(want ...string) {
	c.t.Helper()
	c.updates = nil
	stopErr := c.Guard.Audit.Write(adapt.Entry{Action: adapt.Stopped})
	restored, err := Undo(c.t.Context(), c.run, c.Login, c.Guard.Audit)
	if errors.Join(stopErr, err) != nil || restored != len(want) || fmt.Sprint(c.updates) != fmt.Sprint(want) {
		c.t.Fatalf("%v\n got: %q\nwant: %q", errors.Join(stopErr, err), c.updates, want)
	}
}

func TestARequestPerCPUStaysPerCPU(t *testing.T) {
	c := newController(t, forVision)
	for _, account := range []string{"vision", "nlp"} {
		j := c.submit("PENDING", account, "")
		j["kind"], j["MinMemory"], j["tres-alloc"] = "CPU", "1000M", "cpu=8,mem=8000M,node=2"
	}
	c.submit("PENDING", "vision", "")["kind"] = "CPU"
	c.expectRound(
		asOwner(1, "CPU=500", "[gpucast: --mem-per-cpu was 1000M, now 500M; --comment=gpucast=off prevents this]"),
		"update JobId=2 Comment=[gpucast: --mem-per-cpu=250M would do (measured)]",
		asOwner(3, "CPU=2000", "[gpucast: --mem-per-cpu was 4000M, now 2000M; --comment=gpucast=off prevents this]"))
	c.expectUndo(asOwner(1, "CPU=1000", ""), asOwner(3, "CPU=4000", ""))
}

func TestTheTrailOfTheFirstReleaseIsUndone(t *testing.T) {
	c := newController(t, forVision)
	c.submit("PENDING", "vision", "mine "+cutNote)["MinMemory"] = "2000M"
	const entry = `{"time":"2026-03-01T00:00:00Z","action":"applied","key":"1/100","job":"1","account":"vision","from_mib":4000,"to_mib":2000}`
	if err := os.WriteFile(c.path, []byte(entry+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	c.restart(forVision)
	c.expectUndo(asOwner(1, "Node=4000", "mine"))
}

func TestACutIsUndoneAfterAPreemptionButNotOverTheOwnersChoice(t *testing.T) {
	c := newController(t, forVision)
	preempted, raised := c.submit("PENDING", "vision", ""), c.submit("PENDING", "vision", "")
	c.expectRound(cutCall(1), cutCall(2))
	preempted["SubmitTime"], preempted["RestartCnt"] = "300", "1"
	raised["MinMemory"] = "3000M"
	c.expectRound()
	c.expectUndo(asOwner(1, "Node=4000", ""))
	preempted["MinMemory"] = "2000M"
	c.expectUndo()
}

func TestNoCutExemptsAJobFromAMemoryLimit(t *testing.T) {
	asOperator := strings.TrimPrefix(cutCall(1), "--uid=1001 ")
	for name, c := range map[string]struct{ login, level, ownerLevel, entity, limits, want string }{
		"an administrator acts as the owner":  {"gpucast", "Administrator", "None", "qos", "||||||mem=3000M||", cutCall(1)},
		"so does SlurmUser":                   {"slurm", "", "None", "qos", "||||||mem=3000M||", cutCall(1)},
		"but not for an owner who has rights": {"root", "", "Operator", "qos", "||||||mem=3000M||", noteCall(1)},
		"an operator under a QOS's limit":     {"gpucast", "Operator", "None", "qos", "|||||||cpu=4,mem=1T|", noteCall(1)},
		"an operator under an association's":  {"gpucast", "Operator", "None", "association", "|||||\nmem=1T|||||", noteCall(1)},
		"an operator where only GPUs are":     {"gpucast", "Operator", "None", "qos", "gres/gpu=8,gres/gpumem=1T||", asOperator},
		"a coordinator has no such power":     {"gpucast", "None", "None", "qos", "mem=1T||", asOperator},
	} {
		t.Run(name, func(t *testing.T) {
			site := newController(t, forVision)
			site.Login = c.login
			site.levels = map[string]string{c.login: c.level, "ann": c.ownerLevel}
			site.limits[c.entity] = c.limits
			site.submit("PENDING", "vision", "")
			site.expectRound(c.want)
		})
	}
}

func TestAnOperatorRestoresNothingOnceThereIsALimit(t *testing.T) {
	c := newController(t, forVision)
	killed := c.submit("PENDING", "vision", "")
	c.submit("PENDING", "vision", "")
	c.expectRound(cutCall(1), cutCall(2))
	c.Login, c.updates = "gpucast", nil
	c.levels["gpucast"], c.limits["qos"] = "Operator", "mem=1T|"
	c.end(killed, "OUT_OF_MEMORY", "OUT_OF_MEMORY", 2000)
	c.jobs[1]["Comment"] = "gpucast=off"
	if _, err := c.round(t.Context()); !errors.Is(err, errWouldExempt) || len(c.updates) > 0 {
		t.Errorf("got %v and %q", err, c.updates)
	}
}

func TestWhatIsNotCut(t *testing.T) {
	for name, change := range map[string]func(*controller, map[string]string){
		"steps with their own memory": func(_ *controller, j map[string]string) { j["script"] = "srun -n1 \\\n  --mem=1G work &\n" },
		"a heterogeneous job":         func(_ *controller, j map[string]string) { j["JobArrayID"] = "1+0" },
		"a name that imitates a line": func(_ *controller, j map[string]string) { j["Name"] = "x\n   MinCPUsNode=1 MinMemoryCPU=1M" },
		"a job that another waits for": func(c *controller, _ map[string]string) {
			c.submit("PENDING", "nlp", "gpucast=off")["Dependency"] = "afterok:1(unfulfilled)"
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newController(t, forVision)
			j := c.submit("PENDING", "vision", "")
			change(c, j)
			c.expectRound(noteCall(j["JobArrayID"]))
		})
	}
	c := newController(t, forVision)
	c.submit("PENDING", "vision", strings.Repeat("x", 1000))
	c.submit("PENDING", "vision", "")["script"] = "#SBATCH --mem=4000\nsrun work\n"
	c.expectRound(cutCall(2))
}

func TestADryRunOnlyWritesTheTrailAndHoldsNothingBack(t *testing.T) {
	dry := forVision
	dry.DryRun = true
	c := newController(t, dry)
	c.submit("PENDING", "vision", "(null)")
	c.expectRound()
	c.expectRound(noteCall(1))
	if c.Guard.Audit.Latest("1/100").Action != adapt.DryRun {
		t.Error(c.Guard.Audit.Open())
	}
	c.restart(forVision)
	c.expectRound(cutCall(1))
}

func TestAJobThatHasJustStartedIsNotShrunk(t *testing.T) {
	for _, excluded := range []string{"(null)", "n[1-2]", "n1,"} {
		c := newController(t, forVision)
		c.startsFirst = true
		c.submit("PENDING", "vision", "(null)")["excluded"] = excluded
		c.expectRound()
		if c.Guard.Audit.Latest("1/100").Action != adapt.Refused {
			t.Error(excluded, c.Guard.Audit.Open())
		}
	}
}

func TestOnlyAJobThatDiedOfItsCutIsPutBackAndOnlyOnce(t *testing.T) {
	for name, c := range map[string]struct {
		state, stepState, requeue string
		peakMiB                   int64
		putBack                   bool
	}{
		"a control group's kill":          {"OUT_OF_MEMORY", "OUT_OF_MEMORY", "1", 100, true},
		"OverMemoryKill":                  {"FAILED", "CANCELLED by 0", "1", 2100, true},
		"a script that ignores its step":  {"COMPLETED", "OUT_OF_MEMORY", "1", 100, true},
		"a hang after a step was killed":  {"TIMEOUT", "OUT_OF_MEMORY", "1", 100, true},
		"a failure with a full cache":     {"FAILED", "FAILED", "1", 2000, false},
		"a timeout":                       {"TIMEOUT", "CANCELLED", "1", 100, false},
		"cancelled by its owner":          {"CANCELLED", "OUT_OF_MEMORY", "1", 2100, false},
		"one submitted with --no-requeue": {"OUT_OF_MEMORY", "OUT_OF_MEMORY", "0", 2100, false},
	} {
		t.Run(name, func(t *testing.T) {
			site := newController(t, forVision)
			j := site.submit("PENDING", "vision", "")
			j["Requeue"] = c.requeue
			site.expectRound(cutCall(1))
			site.end(j, c.state, c.stepState, c.peakMiB)
			if !c.putBack {
				site.expectRound()
				return
			}
			site.expectRound("requeuehold 1", asOwner(1, "Node=4000", putBackNote), "release 1")
			// Neither a restart nor the loss of the note lets it be cut again.
			site.restart(forVision)
			j["Comment"] = ""
			site.adviseOn(j)
			site.expectRound(noteCall(1))
			site.end(j, "OUT_OF_MEMORY", "OUT_OF_MEMORY", 5000)
			site.expectRound()
		})
	}
}

func TestPuttingBackIsFinishedAfterACrashAtAnyStep(t *testing.T) {
	calls := []string{"requeuehold 1", asOwner(1, "Node=4000", putBackNote), "release 1"}
	for i, call := range calls {
		c := newController(t, forVision)
		j := c.submit("PENDING", "vision", "")
		c.expectRound(cutCall(1))
		c.end(j, "OUT_OF_MEMORY", "OUT_OF_MEMORY", 2000)
		c.failing = call
		if _, err := c.round(t.Context()); err == nil {
			t.Errorf("the failure of %q was not reported", call)
		}
		c.failing = ""
		c.restart(forVision)
		c.expectRound(calls[i:]...)
		c.expectRound()
	}
}

func TestAKilledTaskGivesItsWholeArrayItsRequestBack(t *testing.T) {
	c := newController(t, forVision)
	c.submit("PENDING", "vision", "")["JobArrayID"] = "1_[1-9]"
	c.expectRound(cutCall("1_[1,2,3]"))
	c.expectRound(noteCall("1_[4,5,6,7,8,9]"))
	first := c.jobs[1]
	task := maps.Clone(first)
	task["JobArrayID"], task["JobID"], first["JobArrayID"] = "1_1", "9", "1_[2-3]"
	c.jobs = append(c.jobs, task)
	// The script went on after its step was killed, so the task counts as one that ended well.
	c.end(task, "COMPLETED", "OUT_OF_MEMORY", 2000)
	c.expectRound("requeuehold 1_1", asOwner("1_[2-3]", "Node=4000", ""), asOwner("1_1", "Node=4000", putBackNote), "release 1_1")
	c.restart(forVision)
	c.expectRound()
}

func TestAnArrayIsCutAFewTasksAtATimeWhileTheyEndWell(t *testing.T) {
	c := newController(t, forVision)
	c.submit("PENDING", "vision", "")["JobArrayID"] = "1_[0-24:2]"
	c.expectRound(cutCall("1_[0,2,4]"))
	c.expectRound(noteCall("1_[6,8,10,12,14,16,18,20,22,24]"))
	first := c.jobs[1]
	endTask := func(name, left, state string) {
		task := maps.Clone(first)
		task["JobArrayID"], task["JobID"], first["JobArrayID"] = name, fmt.Sprint(100+len(c.jobs)), left
		c.jobs = append(c.jobs, task)
		c.end(task, state, state, 100)
	}
	endTask("1_0", "1_[2,4]", "COMPLETED")
	c.expectRound(cutCall("1_[6,8]"))
	c.expectRound()
	// What has ended well outlasts a restart, and counts once.
	c.restart(forVision)
	c.expectRound()
	endTask("1_2", "1_4", "FAILED")
	c.end(first, "COMPLETED", "COMPLETED", 100)
	c.expectRound()
}

func TestOnlyMeasuredAdviceIsApplied(t *testing.T) {
	c := newController(t, forVision)
	for _, c.confidence = range []string{"inferred", "unknown"} {
		c.submit("PENDING", "vision", "")
	}
	c.expectRound("update JobId=1 Comment=[gpucast: --mem=1000M would do (inferred)]")
}

func TestANoteOnRAMPerGPUIsPerGPU(t *testing.T) {
	c := newController(t, forVision)
	j := c.submit("PENDING", "vision", "")
	j["mem-per-tres"], j["tres-alloc"] = "gres:gpu:2000", "cpu=2,mem=200M,node=2,gres/gpu=4"
	c.expectRound("update JobId=1 Comment=[gpucast: --mem-per-gpu=500M would do (measured)]")
}

func TestTimeoutsStopItAcrossRestartsAndGiveWaitingJobsTheirRequestsBack(t *testing.T) {
	c := newController(t, forVision)
	var want []string
	for id := range 5 {
		c.submit("PENDING", "vision", "")
		want = append(want, cutCall(id+1))
	}
	c.expectRound(want...)
	c.jobs[3]["State"] = "RUNNING"
	for _, j := range c.jobs[:2] {
		c.end(j, "TIMEOUT", "CANCELLED", 100)
		c.expectRound()
		c.restart(forVision)
	}
	c.end(c.jobs[2], "TIMEOUT", "CANCELLED", 100)
	c.expectRound(asOwner(5, "Node=4000", ""))
	c.submit("PENDING", "vision", "(null)")
	c.expectRound(noteCall(5), noteCall(6))
}

func TestAForgedNoteNeitherStopsItNorRequeuesAJob(t *testing.T) {
	c := newController(t, forVision)
	for range 5 {
		j := c.submit("RUNNING", "vision", cutNote)
		j["MinMemory"] = "2000M"
		c.end(j, "OUT_OF_MEMORY", "OUT_OF_MEMORY", 2000)
	}
	c.expectRound()
	if c.Guard.Audit.Stopped() {
		t.Error("it stopped")
	}
}
