package request

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpucast/internal/pods"
	"gpucast/internal/script"
	"gpucast/internal/workload"
)

// An owner is the object that holds a template, and what is known of the template from the way down to it.
type owner struct {
	kind, name, namespace string
	annotations           field
	// role names the template within the object, such as "Worker".
	role string
	pods int
}

// A manifestReader finds the templates of pods in a manifest's documents.
type manifestReader struct {
	*Document
	uses   *uses
	inJSON bool
}

func (d *Document) readManifest(lines []line) error {
	// Blank lines stand for whatever was left out above, so that the parser's numbers are the file's.
	body := strings.Repeat("\n", lines[0].number-1) + joinLines(lines)
	r := &manifestReader{Document: d, uses: &uses{of: map[*yaml.Node]int{}}, inJSON: json.Valid([]byte(body))}
	decoder := yaml.NewDecoder(strings.NewReader(body))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return unreadable(err, body)
		}
		err = r.uses.count(&document, 0)
		if err == nil {
			err = r.search(field{node: resolved(document.Content[0])}, owner{pods: 1})
		}
		if err != nil {
			return fmt.Errorf("%w%s", err, templateHint(body))
		}
	}
	if len(d.Parts) == 0 {
		return errors.New("the manifest has no pod, and no template of one")
	}
	if len(d.Parts) == 1 {
		d.Parts[0].Label = ""
	}
	return nil
}

func unreadable(err error, body string) error {
	return fmt.Errorf("the manifest cannot be read: %s%s", strings.TrimPrefix(err.Error(), "yaml: "), templateHint(body))
}

func templateHint(body string) string {
	if strings.Contains(body, "{{") || strings.Contains(body, ": ${") {
		return "; if it is a template, fill it in first, as 'helm template' or envsubst does"
	}
	return ""
}

// search reads whatever has containers, at any depth. So it finds the pods of a CronJob, a JobSet or a RayJob without knowing their types.
func (r *manifestReader) search(f field, o owner) error {
	if kind := f.at("kind").text(); kind != "" && f.at("metadata").is(yaml.MappingNode) {
		o = owner{
			kind: kind, name: cmp.Or(f.at("metadata", "name").text(), f.at("metadata", "generateName").text()),
			namespace: cmp.Or(f.at("metadata", "namespace").text(), o.namespace), annotations: f.at("metadata", "annotations"), pods: 1,
		}
	}
	switch {
	case f.at("spec", "containers").node != nil:
		return r.readTemplate(f, o)
	case f.at("kind").text() == "TrainJob":
		return r.readTrainJob(f.at("spec", "trainer"), o)
	}
	for _, key := range []string{"replicas", "parallelism"} {
		o.pods = min(o.pods*int(max(1, countOf(f.at(key).text()))), maxCount)
	}
	o.role = cmp.Or(f.at("groupName").text(), f.at("name").text(), o.role)
	children := f.entries()
	for _, item := range f.items() {
		children = append(children, entry{field: item})
	}
	for _, child := range children {
		below := o
		if strings.HasSuffix(f.path, "ReplicaSpecs") || slices.Contains(roleKeys, child.key) {
			below.role = roleSuffix.ReplaceAllString(child.key, "")
		}
		if err := r.search(child.field, below); err != nil {
			return err
		}
	}
	return nil
}

// roleKeys are those of Ray and of LeaderWorkerSet that name a template's role, once roleSuffix is taken off.
var (
	roleKeys   = []string{"headGroupSpec", "submitterPodTemplate", "leaderTemplate", "workerTemplate"}
	roleSuffix = regexp.MustCompile(`(GroupSpec|(Pod)?Template)$`)
)

func (r *manifestReader) readTemplate(template field, o owner) error {
	spec := template.at("spec")
	t := &podTemplate{manifestReader: r, spec: spec, podResources: spec.at("resources")}
	for _, container := range spec.at("containers").items() {
		t.containers = append(t.containers, containerFields{container, "resources"})
	}
	all := []field{t.podResources}
	for _, container := range spec.at("initContainers").items() {
		if container.at("restartPolicy").text() == string(corev1.ContainerRestartPolicyAlways) {
			t.containers = append(t.containers, containerFields{container, "resources"})
		} else {
			all = append(all, container.at("resources"))
		}
	}
	for _, container := range t.containers {
		all = append(all, container.resources())
	}
	for _, resources := range all {
		if err := r.checkResources(resources); err != nil {
			return err
		}
	}
	pod := &corev1.Pod{}
	if err := convert(template, pod); err != nil {
		return err
	}
	if len(pod.Spec.Containers) == 0 {
		return fmt.Errorf("line %d: %s has no container", spec.node.Line, spec.path)
	}
	if pod.Kind == "" {
		pod.GenerateName = o.name
	}
	// As the API server would have it.
	pod.Spec.RestartPolicy = cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	t.main = slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == pods.Main(pod).Name })
	return r.addPart(pod, o, t)
}

// readTrainJob reads Kubeflow's TrainJob, which has no template: it sets a few fields of one in a runtime that is kept in the cluster.
func (r *manifestReader) readTrainJob(trainer field, o owner) error {
	if trainer.at("resourcesPerNode").node == nil {
		return fmt.Errorf("the TrainJob %.60q has no spec.trainer.resourcesPerNode, so its request is in its runtime; ask about that manifest", o.name)
	}
	if err := r.checkResources(trainer.at("resourcesPerNode")); err != nil {
		return err
	}
	var given struct {
		Image            string
		Command, Args    []string
		ResourcesPerNode corev1.ResourceRequirements
	}
	if err := convert(trainer, &given); err != nil {
		return err
	}
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever,
		Containers:    []corev1.Container{{Image: given.Image, Command: given.Command, Args: given.Args, Resources: given.ResourcesPerNode}},
	}}
	pod.GenerateName = o.name
	o.pods = int(max(1, countOf(trainer.at("numNodes").text())))
	return r.addPart(pod, o, &podTemplate{manifestReader: r, containers: []containerFields{{trainer, "resourcesPerNode"}}})
}

func (r *manifestReader) addPart(pod *corev1.Pod, o owner, t *podTemplate) error {
	if len(r.Parts) == maxParts {
		return fmt.Errorf("the manifest has over %d templates of pods; split it", maxParts)
	}
	pod.Namespace = cmp.Or(pod.Namespace, o.namespace)
	if o.annotations.at(workload.Annotation).node != nil && pod.Annotations[workload.Annotation] == "" {
		r.warn("the annotation %s counts only on a pod's own metadata, and that of %s %.60s does not reach its pods", workload.Annotation, o.kind, o.name)
	}
	job := pods.Job(pod, "")
	script.Attach(job, job.Script)
	label := strings.TrimSpace(o.kind + " " + o.name)
	if o.role != "" {
		label += ", " + o.role
	}
	r.Parts = append(r.Parts, &Part{Label: label, Job: job, Pods: o.pods, planner: t})
	return nil
}

// convert fills one of Kubernetes' types, which are defined by their JSON.
func convert(f field, into any) error {
	var value any
	if err := f.node.Decode(&value); err != nil {
		return unreadable(err, "")
	}
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		return fmt.Errorf("the pod at line %d: Kubernetes refuses a %s in %s", f.node.Line, wrong.Value, wrong.Field)
	}
	if err != nil {
		return fmt.Errorf("the pod at line %d cannot be read: %w", f.node.Line, err)
	}
	return nil
}

// bytesSuffix matches how people often write an amount of memory that Kubernetes refuses, as in "6GiB" and "6 gb".
var bytesSuffix = regexp.MustCompile(`^([\d.]+) ?(?i:([kmgt])i?b?)$`)

// hugeExponent matches a quantity that would take its parser minutes to write out.
var hugeExponent = regexp.MustCompile(`[eE][+-]?\d{3}`)

// checkResources refuses the amounts that the API server would.
func (r *manifestReader) checkResources(resources field) error {
	for _, e := range slices.Concat(resources.at("limits").entries(), resources.at("requests").entries()) {
		amount, valid := quantityOf(e.field)
		problem := ""
		switch match := bytesSuffix.FindStringSubmatch(e.text()); {
		case e.node.Tag == "!!null":
		case !valid && match != nil:
			problem = fmt.Sprintf("write %s%si", match[1], strings.ToUpper(match[2]))
		case !valid || amount.Sign() < 0:
			problem = "write an amount such as 2, 500m or 16Gi"
		case strings.Contains(e.key, "/") && amount.MilliValue()%1000 != 0:
			problem = "it must be a whole number"
		case e.key == "memory" && strings.HasSuffix(e.text(), "m"):
			r.warn("line %d: %s of memory is thousandths of a byte; Mi is mebibytes", e.node.Line, e.text())
		}
		if problem != "" {
			return fmt.Errorf("line %d: Kubernetes refuses %.60q in %s; %s", e.node.Line, e.text(), e.path, problem)
		}
	}
	for _, e := range resources.at("requests").entries() {
		asked, _ := quantityOf(e.field)
		limitField := resources.at("limits", e.key)
		if limit, given := quantityOf(limitField); given && asked.Cmp(limit) > 0 {
			return fmt.Errorf("line %d: Kubernetes refuses %q in %s, which is above its limit of %s", e.node.Line, e.text(), e.path, limitField.text())
		}
	}
	return nil
}

func quantityOf(f field) (amount resource.Quantity, valid bool) {
	if hugeExponent.MatchString(f.text()) || len(f.text()) > 64 {
		return amount, false
	}
	amount, err := resource.ParseQuantity(strings.TrimSpace(f.text()))
	return amount, err == nil
}
