package topics

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"gpucast/schemas"
)

func TestARejectedRecordIsPublishedWithoutItsScript(t *testing.T) {
	const secret = "/proj/patients/trial7"
	for name, script := range map[string]string{"whole": secret, "cut short": strings.Repeat(secret, 50_000)} {
		job := &schemas.Job{JobId: "4812", Name: secret, WorkloadKey: secret, Script: script}
		data, err := schemas.Encode(&schemas.Record{Cluster: "lab", Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job}}})
		if err != nil {
			t.Fatal(err)
		}
		r := schemas.Reject("cluster", data, schemas.MinTimeMs, errors.New("its time is wrong"))
		message := rejectedOf(r, r.GetRejected())
		if bytes.Contains(message.Payload, []byte(secret)) || bytes.Contains(message.Payload, []byte("4812")) != (name == "whole") || message.SizeBytes != int64(len(data)) {
			t.Errorf("%s: the payload is %.200q", name, message.Payload)
		}
	}
}
