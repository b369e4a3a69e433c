//go:build integration

package tests

import (
	"fmt"
	"os"
	"os/user"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
)

type composeService struct {
	Image                   string
	Command, Ports, Volumes []string
	Environment             map[string]string
	Healthcheck             struct{ Test []string }
}

func composeServices() map[string]composeService {
	var file struct{ Services map[string]composeService }
	check(yaml.Unmarshal(must(os.ReadFile("../docker-compose.yml")), &file))
	return file.Services
}

func TestComposeIsPinnedAndStaysOnLoopback(t *testing.T) {
	pinned := regexp.MustCompile(`:(\d+\.\d+\.\d+|[a-z]+-\d{8})`)
	for name, service := range composeServices() {
		if service.Image != "" && (!pinned.MatchString(service.Image) || len(service.Volumes) == 0) {
			t.Errorf("%s is not pinned, or has no volume", name)
		}
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") || len(service.Healthcheck.Test) == 0 {
				t.Errorf("%s opens %s, or has no health check", name, port)
			}
		}
	}
	for line := range strings.Lines(string(must(os.ReadFile("../deploy/Dockerfile")))) {
		if strings.HasPrefix(line, "FROM") && !pinned.MatchString(line) {
			t.Errorf("not pinned: %s", line)
		}
	}
}

// startCompose runs the compose file's two gpucast services on the stack, and waits for this hour's forecast.
func startCompose(d *deployment) (fleet *process) {
	addresses := strings.NewReplacer("kafka:9094", theStack.kafka, "clickhouse:9000", theStack.clickhouse+"/"+d.name, ":9464", "127.0.0.1:0", ":8080", "127.0.0.1:0")
	hourStart := time.Now().Truncate(time.Hour).Unix()
	for _, name := range []string{"gpucast", "fleet"} {
		service := composeServices()[name]
		d.env = nil
		for variable, value := range service.Environment {
			d.env = append(d.env, variable+"="+addresses.Replace(value))
		}
		fleet = d.start(service.Command...)
		if name == "gpucast" {
			fleet.awaitReady()
		}
	}
	kafkatest.Eventually(d.t, func() error {
		if got := d.sql(fmt.Sprint("SELECT uniqExact(partition) FROM forecasts WHERE observed_steps > 400 AND origin >= ", hourStart)); got != "3" {
			return fmt.Errorf("%s series have a forecast", got)
		}
		return nil
	})
	return fleet
}

func TestComposesCommandsGiveForecastsAndSurviveARestart(t *testing.T) {
	d := newDeployment(t)
	fleet := startCompose(d)
	const past = "SELECT count(), round(sum(value)) FROM demand WHERE time BETWEEN %[1]d - 1641600 AND %[1]d - 172800"
	query := fmt.Sprintf(past, time.Now().Unix())
	fleet.stop()
	d.Settle(allGroups...)
	before := d.sql(query)
	d.run(append(composeServices()["fleet"].Command, "--duration", "1s")...)
	d.Settle(allGroups...)
	d.expectSQL(query, before)
	if rejected := d.Read(topics.Rejected); len(rejected) > 0 {
		t.Errorf("%.300s", rejected[0].Value)
	}
}

func TestComposesAgentReportsAJob(t *testing.T) {
	d, service := newDeployment(t), composeServices()["agent"]
	d.Ensure(topics.Options{})
	pid, _ := startJob(t, "cat")
	env := []string{"-i", stubDriver(t), "STUB_GPUS=1", "STUB_PIDS=" + pid, "GPUCAST_TOPIC_PREFIX=" + d.name, "GPUCAST_INTERVAL=1s"}
	for variable, value := range service.Environment {
		env = append(env, variable+"="+strings.NewReplacer("kafka:9094", theStack.kafka, "/var/lib/gpucast", t.TempDir()).Replace(value))
	}
	d.startProgram("env", append(append(env, agentBinary()), service.Command...)...)
	kafkatest.Eventually(t, func() error {
		for _, record := range d.Read(topics.Jobs) {
			if job := must(schemas.Decode(record.Value)).GetJobEvent().GetJob(); strings.HasSuffix(job.GetJobId(), "."+pid) && job.User == must(user.Current()).Username {
				return nil
			}
		}
		return fmt.Errorf("process %s is no job", pid)
	})
}
