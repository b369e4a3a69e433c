package kube

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"gpucast/internal/pods"
	"gpucast/schemas"
)

// A workload is a pod, or anything that holds a template of one, such as a Job, a Deployment or a CronJob.
type workload struct {
	Kind     string
	Metadata metav1.ObjectMeta
	Spec     struct {
		corev1.PodSpec
		Template    *corev1.PodTemplateSpec
		JobTemplate struct {
			Spec struct{ Template *corev1.PodTemplateSpec }
		}
	}
}

// JobOfManifest returns the request of the first pod, or template of one, in some YAML or JSON
// documents. The job has no id or times, and has a user only if the manifest names a namespace.
func JobOfManifest(data []byte) (*schemas.Job, error) {
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return nil, errors.New("the manifest has no pod, and no template of one")
		}
		var w workload
		if err == nil {
			err = yaml.Unmarshal(document, &w)
		}
		if err != nil {
			return nil, fmt.Errorf("the manifest cannot be read: %w", err)
		}
		pod := &corev1.Pod{ObjectMeta: w.Metadata, Spec: w.Spec.PodSpec}
		for _, template := range []*corev1.PodTemplateSpec{w.Spec.Template, w.Spec.JobTemplate.Spec.Template} {
			if template != nil {
				pod = &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
				pod.Namespace, pod.GenerateName = w.Metadata.Namespace, w.Metadata.Name
			}
		}
		if len(pod.Spec.Containers) > 0 {
			return pods.Job(pod, ""), nil
		}
	}
}
