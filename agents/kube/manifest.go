package kube

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"gpucast/internal/pods"
	"gpucast/schemas"
)

// JobOfManifest returns the request of a pod, or a template of one, in some YAML or JSON documents: the first
// with a GPU, or else the first. The job has no id or times, and has a user only if the manifest names a namespace.
func JobOfManifest(data []byte) (first *schemas.Job, err error) {
	for documents := yaml.NewYAMLToJSONDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff")))); ; {
		var document any
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF) && first == nil:
			return nil, errors.New("the manifest has no pod, and no template of one")
		case errors.Is(err, io.EOF):
			return first, nil
		case err != nil:
			return nil, fmt.Errorf("the manifest cannot be read: %w", err)
		}
		for template, owner := range templates(document, nil) {
			pod, err := podOf(template, owner)
			if err != nil {
				return nil, fmt.Errorf("the manifest's pod cannot be read: %w", err)
			}
			job := pods.Job(pod, "")
			first = cmp.Or(first, job)
			if job.GetGpus() > 0 {
				return job, nil
			}
		}
	}
}

type object = map[string]any

// templates yields whatever has containers, at any depth, with the metadata of the named object that holds it.
// So it finds those of a CronJob, a Volcano job or a PyTorchJob, whose types it does not know.
func templates(value any, owner object) iter.Seq2[object, object] {
	return func(yield func(object, object) bool) {
		parts, _ := value.([]any)
		if o, ok := value.(object); ok {
			if spec, _ := o["spec"].(object); spec["containers"] != nil {
				yield(o, owner)
				return
			}
			if metadata, ok := o["metadata"].(object); ok && o["kind"] != nil {
				owner = metadata
			}
			for _, key := range slices.Sorted(maps.Keys(o)) {
				parts = append(parts, o[key])
			}
		}
		for _, part := range parts {
			for template, owner := range templates(part, owner) {
				if !yield(template, owner) {
					return
				}
			}
		}
	}
}

func podOf(template, owner object) (*corev1.Pod, error) {
	data, err := json.Marshal(template)
	pod := &corev1.Pod{}
	if err := cmp.Or(err, json.Unmarshal(data, pod)); err != nil {
		return nil, err
	}
	if template["kind"] == nil {
		pod.Namespace, _ = owner["namespace"].(string)
		pod.GenerateName, _ = owner["name"].(string)
	}
	// As the API server would have it.
	pod.Spec.RestartPolicy = cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	return pod, nil
}
