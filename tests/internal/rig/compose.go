//go:build integration

package rig

import (
	"fmt"
	"os"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"gpucast/internal/testkit/kafkatest"
)

// ComposeService is the part of a Compose service that tests look at.
type ComposeService struct {
	Image                   string
	Command, Ports, Volumes []string
	Environment             map[string]string
	Healthcheck             struct{ Test []string }
}

// ComposeServices returns the services of docker-compose.yml, by name.
func ComposeServices() map[string]ComposeService {
	var file struct{ Services map[string]ComposeService }
	check(yaml.Unmarshal(must(os.ReadFile("../../docker-compose.yml")), &file))
	return file.Services
}

// StartCompose runs the compose file's two gpucast services on the stack, and waits for this hour's forecast.
func StartCompose(d *Deployment) (fleet *Process) {
	addresses := strings.NewReplacer("kafka:9094", Stack.Kafka, "clickhouse:9000", Stack.ClickHouse+"/"+d.Name, ":9464", "127.0.0.1:0", ":8080", "127.0.0.1:0")
	hourStart := time.Now().Truncate(time.Hour).Unix()
	for _, name := range []string{"gpucast", "fleet"} {
		service := ComposeServices()[name]
		d.Env = nil
		for variable, value := range service.Environment {
			d.Env = append(d.Env, variable+"="+addresses.Replace(value))
		}
		fleet = d.Start(service.Command...)
		if name == "gpucast" {
			fleet.AwaitReady()
		}
	}
	kafkatest.Eventually(d.T, func() error {
		if got := d.SQL(fmt.Sprint("SELECT uniqExact(partition) FROM forecasts WHERE observed_steps > 400 AND origin >= ", hourStart)); got != "3" {
			return fmt.Errorf("%s series have a forecast", got)
		}
		return nil
	})
	return fleet
}
