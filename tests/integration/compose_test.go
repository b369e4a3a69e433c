//go:build integration

package integration

import (
	"fmt"
	"os"
	"os/user"
	"regexp"
	"strings"
	"testing"
	"time"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/tests/internal/rig"
)

func TestComposeIsPinnedAndStaysOnLoopback(t *testing.T) {
	pinned := regexp.MustCompile(`:(\d+\.\d+\.\d+|[a-z]+-\d{8})`)
	for name, service := range rig.ComposeServices() {
		if service.Image != "" && (!pinned.MatchString(service.Image) || len(service.Volumes) == 0) {
			t.Errorf("%s is not pinned, or has no volume", name)
		}
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") || len(service.Healthcheck.Test) == 0 {
				t.Errorf("%s opens %s, or has no health check", name, port)
			}
		}
	}
	for line := range strings.Lines(string(must(os.ReadFile("../../deploy/Dockerfile")))) {
		if strings.HasPrefix(line, "FROM") && !pinned.MatchString(line) {
			t.Errorf("not pinned: %s", line)
		}
	}
}

func TestComposesCommandsGiveForecastsAndSurviveARestart(t *testing.T) {
	d := rig.NewDeployment(t)
	fleet := rig.StartCompose(d)
	const past = "SELECT count(), round(sum(value)) FROM demand WHERE time BETWEEN %[1]d - 1641600 AND %[1]d - 172800"
	query := fmt.Sprintf(past, time.Now().Unix())
	fleet.Stop()
	d.Settle(rig.AllGroups...)
	before := d.SQL(query)
	d.Run(append(rig.ComposeServices()["fleet"].Command, "--duration", "1s")...)
	d.Settle(rig.AllGroups...)
	d.ExpectSQL(query, before)
	if rejected := d.Read(topics.Rejected); len(rejected) > 0 {
		t.Errorf("%.300s", rejected[0].Value)
	}
}

func TestComposesAgentReportsAJob(t *testing.T) {
	d, service := rig.NewDeployment(t), rig.ComposeServices()["agent"]
	d.Ensure(topics.Options{})
	pid, _ := rig.StartJob(t, "cat")
	env := []string{"-i", rig.StubDriver(t), "STUB_GPUS=1", "STUB_PIDS=" + pid, "GPUCAST_TOPIC_PREFIX=" + d.Name, "GPUCAST_INTERVAL=1s"}
	for variable, value := range service.Environment {
		env = append(env, variable+"="+strings.NewReplacer("kafka:9094", rig.Stack.Kafka, "/var/lib/gpucast", t.TempDir()).Replace(value))
	}
	d.StartProgram("env", append(append(env, rig.AgentBinary()), service.Command...)...)
	kafkatest.Eventually(t, func() error {
		for _, record := range d.Read(topics.Jobs) {
			if job := must(schemas.Decode(record.Value)).GetJobEvent().GetJob(); strings.HasSuffix(job.GetJobId(), "."+pid) && job.User == must(user.Current()).Username {
				return nil
			}
		}
		return fmt.Errorf("process %s is no job", pid)
	})
}
