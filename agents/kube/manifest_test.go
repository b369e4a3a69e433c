package kube

import (
	"fmt"
	"strings"
	"testing"
)

const (
	workSpec = "spec: {restartPolicy: Never, containers: [{image: torch, args: [x], resources: {limits: {nvidia.com/gpu: 2}}}]}"
	named    = "metadata: {name: train, namespace: vision}\n"
)

var manifests = map[string]string{
	"kind: Pod\n" + named + workSpec: "vision train 2",
	"\ufeff# A job.\r\n---\r\nkind: Service\nspec: {ports: [{port: 80}]}\n---\n---\nkind: Job\n" + named + "spec: {template: {" + workSpec + "}}": "vision train 2",

	"kind: CronJob\n" + named + "spec: {jobTemplate: {metadata: {name: x}, spec: {template: {" + workSpec + "}}}}":                         "vision train 2",
	"kind: Job\n" + named + "spec: {tasks: [{template: {spec: {containers: [{image: launcher}]}}}, {template: {" + workSpec + "}}]}":       "vision train 2",
	"kind: PyTorchJob\n" + named + "spec: {pytorchReplicaSpecs: {Worker: {template: {metadata: {labels: {app: gan}}, " + workSpec + "}}}}": "vision gan 2",
	`{"kind": "List", "items": [{"kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [{"image": "torch", "args": ["x"]}]}}]}`: " p 0",

	"":                          "has no pod",
	"#!/bin/bash\npython x.py":  "has no pod",
	"kind: Pod\n  spec: [":      "cannot be read: ",
	"spec: {containers: wrong}": "pod cannot be read: ",
}

func TestManifests(t *testing.T) {
	for text, want := range manifests {
		job, err := JobOfManifest([]byte(text))
		if err != nil {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %s", text, err, want)
			}
		} else if got := fmt.Sprintf("%s %s %d", job.User, job.Name, job.GetGpus()); got != want || job.Script != "IMAGE=torch\nentrypoint x\n" {
			t.Errorf("%s: got %q and %q, want %q", text, got, job.Script, want)
		}
	}
}

func FuzzManifest(f *testing.F) {
	for text := range manifests {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if job, err := JobOfManifest(data); err == nil && !strings.HasPrefix(job.GetScript(), "IMAGE=") {
			t.Fatalf("got %v", job)
		}
	})
}
