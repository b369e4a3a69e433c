package pipeline

import (
	"testing"

	"gpucast/internal/testkit/kafkatest"
	"gpucast/tests/internal/kit"
)

func TestScenariosInProcess(t *testing.T) { kit.RunScenarios(t, kit.NewLocalHost) }

func TestScenariosOnAFakeBroker(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	kit.RunScenarios(t, func(t *testing.T) kit.ScenarioHost {
		b, _ := kafkatest.Fake(t)
		return kit.NewKafkaHost(t, b)
	})
}

func TestAScenarioCanFail(t *testing.T) {
	const sent = "send @0s job_event { job { job_id: '1' submit_ms: @0s mem_request_bytes: 5 } }\n"
	for _, text := range []string{
		sent, sent + "expect 0 sizing {}", sent + "expect 1 sizing { mem { bound_bytes: 6 } }", sent + "expect 1 placement { slots {} }", sent + "hope 1 sizing {}",
	} {
		if kit.PlayScenario(kit.NewLocalHost(t), text) == nil {
			t.Errorf("%q passed", text)
		}
	}
}
