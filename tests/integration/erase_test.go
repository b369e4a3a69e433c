//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpucast/internal/app/pilot"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/redact"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

const siteKey = "a-key-for-the-pseudonyms-of-a-test"

// twoUsers is an hour in which each user's script runs once and then waits to run again. The ids say whose a job is.
func twoUsers(key redact.Key, users ...string) []*schemas.Record {
	fromMs := time.Now().UnixMilli() - kit.Hour
	records := []*schemas.Record{kit.Heartbeat(fromMs)}
	for i, atMs := range []int64{fromMs + 30*kit.Minute, fromMs + 40*kit.Minute} {
		for who, user := range users {
			r := kit.LiveJob(fmt.Sprint(who, "0", i), atMs)
			event := r.GetJobEvent()
			event.Unsampled, event.KeyFingerprint = true, key.Fingerprint()
			job := event.Job
			job.User, job.Script = key.User(user), fmt.Sprint("python secret_project_", who, ".py")
			if i == 0 {
				job.SubmitMs, job.StartMs, job.EndMs, job.State, job.PeakMem = &fromMs, &fromMs, &atMs, schemas.StateCompleted, &schemas.Peak{Bytes: 100}
			}
			records = append(records, r)
		}
		records = append(records, kit.Heartbeat(atMs+5*kit.Minute))
	}
	return records
}

// awaitJobs waits until the dashboard lists so many jobs of a user.
func awaitJobs(p *rig.Process, user string, want int) {
	p.D.T.Helper()
	server := client.Client{URL: p.Dashboard(), Token: siteKey}
	kafkatest.Eventually(p.D.T, func() error {
		var jobs struct{ Items []any }
		if err := server.Get(p.D.T.Context(), "jobs?user="+user, &jobs); err != nil || len(jobs.Items) != want {
			return fmt.Errorf("the jobs of %s: %v", user, []any{jobs, err})
		}
		return nil
	})
}

// adminSettings has siteKey serve as the admins' token too.
func adminSettings(t *testing.T) []string {
	path := filepath.Join(t.TempDir(), "key")
	check(os.WriteFile(path, []byte(siteKey), 0o600))
	return []string{"GPUCAST_PSEUDONYM_KEY_FILE=" + path, "GPUCAST_WEB_TOKEN_FILE=" + path, "GPUCAST_SERVER_TOKEN_FILE=" + path}
}

func TestEraseOnKafkaAndClickHouse(t *testing.T) {
	d, key := rig.NewDeployment(t), redact.Key(siteKey)
	d.Env = adminSettings(t)
	p := d.Serve().AwaitReady()
	records := twoUsers(key, "ann", "bob")
	kit.Send(t, d.Broker, records...)
	d.Settle(rig.AllGroups...)
	for who, user := range []string{"ann", "bob"} {
		bad := kit.LiveJob("bad", kit.Today)
		bad.GetJobEvent().Job.User, bad.GetJobEvent().Job.Gpus = key.User(user), new(int32(-1))
		d.Produce(topics.Jobs, schemas.DefaultName, must(schemas.Encode(bad)))
		warning := &schemas.Warning{Id: user, AttemptId: records[1+who].GetJobEvent().Job.AttemptID(schemas.DefaultName), JobId: fmt.Sprint(who, "00"), SinceMs: records[0].TimeMs}
		d.Produce(topics.Results, schemas.DefaultName, must(schemas.Encode(&schemas.Record{Cluster: schemas.DefaultName, TimeMs: warning.SinceMs, Body: &schemas.Record_Warning{Warning: warning}})))
	}
	d.Settle(rig.AllGroups...)
	const whose = `SELECT (SELECT arraySort(groupUniqArray(left(job_id, 1))) FROM %s), (SELECT count() FROM rejected)`
	expect := func(owners string, rejected int) {
		t.Helper()
		for _, table := range []string{"job_rows", "sizing_rows", "placement_rows", "warning_rows WHERE job_id != ''"} {
			d.ExpectSQL(fmt.Sprintf(whose, table), owners, rejected)
		}
	}
	expect("['0','1']", 2)
	awaitJobs(p, "ann", 2)

	flags := []string{"--server", p.Dashboard(), "--clickhouse", rig.Stack.ClickHouse + "/" + d.Name}
	if said := d.Run(append([]string{"erase", `o'neil\ $1?`}, flags...)...); !strings.Contains(said, "had no job of") {
		t.Errorf("a name that nobody has passed in silence:\n%s", said)
	}
	d.Settle(rig.AllGroups...)
	expect("['0','1']", 2)
	said := d.Run(append([]string{"erase", "ann"}, flags...)...)
	if !strings.Contains(said, "Erased ann ("+key.User("ann")+")") || !strings.Contains(said, "until retention ends") || strings.Contains(said, "warning") {
		t.Error(said)
	}
	expect("['1']", 1)
	awaitJobs(p, "ann", 0)
	awaitJobs(p, "bob", 2)

	state := map[string]string{}
	for _, r := range kit.AwaitClusterState(t, d.Broker) {
		state[string(r.Key)] = string(r.Value)
	}
	mentions := func(text string) (keys []string) {
		for key, value := range state {
			if value != "" && strings.Contains(key+value, text) {
				keys = append(keys, key)
			}
		}
		return keys
	}
	if left := slices.Concat(mentions(key.User("ann")), mentions("secret_project_0")); len(left) > 0 || len(mentions(key.User("bob"))) == 0 {
		t.Errorf("the state still has %q, or lacks the other user", left)
	}

	// Neither a repeat of the events nor a sink that starts again brings the rows back. A new job is stored.
	next := kit.LiveJob("2", time.Now().UnixMilli())
	next.GetJobEvent().Job.User = key.User("ann")
	kit.Send(t, d.Broker, append(records, next)...)
	d.Settle(rig.AllGroups...)
	p.Stop()
	must(d.Admin.DeleteGroup(t.Context(), d.Conn.Name("clickhouse.results")))
	d.Serve("--roles", "clickhouse")
	d.Settle("clickhouse.results")
	d.ExpectSQL("SELECT DISTINCT job_id FROM job_rows WHERE user = '"+key.User("ann")+"'", 2)
}

func TestEraseAndDoctorWithoutKafka(t *testing.T) {
	dir, key := t.TempDir(), redact.Key(siteKey)
	state := must(pilot.Open(pilot.Config{Dir: dir, Stages: pipeline.Stages(pipeline.Config{}), Key: key, Result: func(*schemas.Record) {}}))
	check(state.Store(twoUsers(key, "ann", "bob"), nil))
	check(state.Close())
	scheduler := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "down for repairs", http.StatusForbidden) }))
	defer scheduler.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	check(os.WriteFile(kubeconfig, fmt.Appendf(nil, "{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", scheduler.URL), 0o600))
	d := &rig.Deployment{T: t, Name: "unused", Binary: rig.GpucastBinary(), Env: append(adminSettings(t), "GPUCAST_BROKERS=")}
	serve := func() *rig.Process {
		return d.Start("serve", "--state", dir, "--scheduler", "kube", "--kubeconfig", kubeconfig)
	}

	p := serve()
	awaitJobs(p, "ann", 2)
	doctor := d.Start("doctor", "--server", p.Dashboard())
	doctor.ExpectExit(1)
	doctor.Await(`STOP +server +kube`)
	d.Run("erase", "ann", "--server", p.Dashboard())
	awaitJobs(p, "ann", 0)
	p.Stop()

	p = serve()
	awaitJobs(p, "bob", 2)
	awaitJobs(p, "ann", 0)
	p.Stop()
	var scripts []string
	check(pilot.History(dir, func(r *schemas.Record) error {
		if job := r.GetJobEvent().GetJob(); job != nil {
			scripts = append(scripts, job.Script)
		}
		return nil
	}))
	if want := "python secret_project_1.py"; !slices.Equal(scripts, []string{want, want}) {
		t.Errorf("the folder keeps %q", scripts)
	}
}
