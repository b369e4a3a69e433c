package request

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpucast/internal/pods"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// A podTemplate is where a manifest gives one pod's request.
type podTemplate struct {
	*manifestReader
	// spec and podResources may be missing.
	spec, podResources field
	// containers are those that last as long as the pod, and main is the index of the one that does its work.
	containers []containerFields
	main       int
}

// containerFields is a container, and the key of its resources.
type containerFields struct {
	field
	resourcesKey string
}

func (c containerFields) resources() field { return c.at(c.resourcesKey) }

// An amount is a container's request and limit of one resource. Either may be missing.
type amount struct{ request, limit field }

func amountOf(resources field, name string) amount {
	given := func(f field) field {
		if quantity, valid := quantityOf(f); !valid || quantity.IsZero() {
			return field{}
		}
		return f
	}
	return amount{given(resources.at("requests", name)), given(resources.at("limits", name))}
}

func (a amount) given() bool { return a.request.node != nil || a.limit.node != nil }

// compare returns the sign of a field less a value.
func compare(f field, value string) int {
	own, _ := quantityOf(f) // Amounts were checked when they were read.
	return own.Cmp(resource.MustParse(value))
}

// toChange returns the fields that must get a value, where one of them leads and the other may be missing. The other follows if the two
// were equal, which keeps the pod's class of service, or if it would be left on the wrong side: below for wrongSide -1, above for 1.
func toChange(leader, other field, value string, wrongSide int) []field {
	if leader.node == nil {
		leader, other = other, field{}
	}
	if compare(leader, value) == 0 {
		return nil
	}
	if other.node != nil && (compare(other, strings.TrimSpace(leader.text())) == 0 || compare(other, value) == wrongSide) {
		return []field{leader, other}
	}
	return []field{leader}
}

// memoryFields go by the limit, at which a container is killed.
func (a amount) memoryFields(value string) []field { return toChange(a.limit, a.request, value, 1) }

// cpuFields go by the request, which is what a container is sure of.
func (a amount) cpuFields(value string) []field { return toChange(a.request, a.limit, value, -1) }

// A podPlan works out the changes to one template.
type podPlan struct {
	Plan
	*podTemplate
	// changed has the values that have been given to each resource.
	changed podLines
}

func (t *podTemplate) plan(job *schemas.Job, want wanted, _ *Plan) Plan {
	p := &podPlan{podTemplate: t}
	if want.memBytes > 0 {
		p.planMem(want)
	}
	limitS := job.GetTimeLimitS()
	// A deadline is not added: the API server refuses one in a Deployment, and a pod without one waits no longer for that.
	if deadline := t.spec.at("activeDeadlineSeconds"); want.timeS > 0 && deadline.node != nil && p.set("The deadline", fmt.Sprint(want.timeS), deadline) {
		limitS = want.timeS
		p.changed.deadlineS = limitS
	}
	if want.cpus > 0 {
		p.planCPUs(want.cpus)
	}
	// A slice is asked for as a resource of its own, whose name depends on how the cluster is set up.
	move, product := want.gpu, t.spec.at("nodeSelector", pods.ProductLabel)
	if move != nil && !move.mig && product.node != nil && product.text() != move.name && move.fitsTime(limitS, &p.Plan) && p.set("The GPU", move.name, product) {
		p.changed.product = move.name
	}
	p.changed.spell(&p.Plan)
	return p.Plan
}

// set gives some fields one value, and reports whether it could.
func (p *podPlan) set(what, value string, fields ...field) bool {
	places := map[*yaml.Node]int{}
	for _, f := range fields {
		places[f.node]++
	}
	var splices []splice
	for _, f := range fields {
		s, possible := p.text.replaceScalar(f.node, value, p.inJSON)
		if p.uses.of[f.node] > places[f.node] {
			p.leave(what, "it should be %s, but line %d is shared through a YAML anchor, so an edit would change more than this", value, f.node.Line)
			return false
		}
		if !possible {
			p.leave(what, "it should be %s, but line %d gives it in a form that cannot be edited safely", value, f.node.Line)
			return false
		}
		if !slices.Contains(splices, s) {
			splices = append(splices, s)
		}
	}
	p.splices = append(p.splices, splices...)
	return len(fields) > 0
}

// stating returns the containers that give an amount of a resource.
func (p *podPlan) stating(name string) []containerFields {
	return slices.DeleteFunc(slices.Clone(p.containers), func(c containerFields) bool { return !amountOf(c.resources(), name).given() })
}

func (p *podPlan) planMem(want wanted) {
	value := Size(want.memBytes) + "i"
	whole, own := amountOf(p.podResources, "memory"), amountOf(p.containers[p.main].resources(), "memory")
	stating := p.stating("memory")
	done := false
	switch {
	case whole.given() && len(stating) > 0:
		p.leave("RAM", "the pod should have %s, but both it and its containers state amounts, and peaks are measured only per pod", units.Bytes(want.memBytes))
	case whole.given():
		done = p.set("RAM", value, whole.memoryFields(value)...)
	case len(stating) == 0:
		done = p.addMemory(value)
	case len(stating) == 1 && own.given():
		done = p.set("RAM", value, own.memoryFields(value)...)
	default:
		p.capContainers(stating, want, value)
	}
	if done {
		p.changed.memory = value
	}
}

// capContainers cuts each container that has more than the whole pod needs. Peaks are per pod, so no more than that is known of any one.
func (p *podPlan) capContainers(stating []containerFields, want wanted, value string) {
	before := len(p.splices)
	for _, c := range stating {
		fields := amountOf(c.resources(), "memory").memoryFields(value)
		if len(fields) == 0 || compare(fields[0], value) < 0 {
			continue
		}
		from := len(p.splices)
		if p.set("RAM of container "+c.at("name").text(), value, fields...) {
			for i := from; i < len(p.splices); i++ {
				p.splices[i].container = c.at("name").text()
			}
			p.changed.capped = append(p.changed.capped, c.at("name").text())
		}
	}
	if len(p.splices) > before {
		p.changed.memory = value
		p.Unchanged = append(p.Unchanged, fmt.Sprintf("Peaks are measured per pod, so each container keeps up to the %s that the whole pod needs", units.Bytes(want.memBytes)))
		return
	}
	p.leave("RAM", "the pod should have %s, but peaks are measured per pod, and do not say how to share that among its containers", units.Bytes(want.memBytes))
}

// addMemory adds a request, and no limit: a pod that could not be killed for its memory before cannot be now.
func (p *podPlan) addMemory(value string) bool {
	container := p.containers[p.main]
	mapping, keys := container.field, []string{container.resourcesKey, "requests", "memory"}
	for len(keys) > 0 && mapping.at(keys[0]).node != nil {
		mapping, keys = mapping.at(keys[0]), keys[1:]
	}
	var s splice
	possible := len(keys) > 0 && p.uses.of[mapping.node] == 1 && container.resources().at("limits", "memory").node == nil
	if possible {
		s, possible = p.text.addEntry(mapping.node, keys, value, p.inJSON)
	}
	if !possible {
		p.leave("RAM", "it should ask for %s, but a request cannot be added safely at line %d, which is empty or shared through a YAML anchor", value, mapping.node.Line)
		return false
	}
	p.splices = append(p.splices, s)
	return true
}

func (p *podPlan) planCPUs(cpus int64) {
	value := fmt.Sprint(cpus)
	own := amountOf(p.containers[p.main].resources(), "cpu")
	switch {
	case !own.given():
	case len(p.stating("cpu")) > 1 || amountOf(p.podResources, "cpu").given():
		p.leave("The number of CPUs", "the pod should have %d, but use is measured per pod, and does not say how to share them among its containers", cpus)
	case p.set("The number of CPUs", value, own.cpuFields(value)...):
		p.changed.cpus = cpus
	}
}

// podLines are a pod's new values. One that is not changed is empty or 0.
type podLines struct {
	memory, product string
	cpus, deadlineS int64
	// capped names the containers that memory is for, where there are several.
	capped []string
}

// spell gives a plan its lines and options.
func (l podLines) spell(p *Plan) {
	var requests, limits []string
	if l.memory != "" {
		p.Options = append(p.Options, "--mem="+strings.TrimSuffix(l.memory, "i"))
		requests = append(requests, "    memory: "+l.memory)
		limits = []string{"  limits:", "    memory: " + l.memory}
	}
	if l.deadlineS > 0 {
		p.Options = append(p.Options, "--time="+clock(l.deadlineS))
		p.Lines = append(p.Lines, fmt.Sprint("activeDeadlineSeconds: ", l.deadlineS))
	}
	if l.product != "" {
		p.Lines = append(p.Lines, "nodeSelector:", "  "+pods.ProductLabel+": "+l.product)
	}
	if l.cpus > 0 {
		p.Options = append(p.Options, fmt.Sprint("--cpus-per-task=", l.cpus))
		requests = append(requests, fmt.Sprint("    cpu: ", l.cpus))
	}
	if len(l.capped) > 0 {
		p.Lines = append(p.Lines, "# In each of these containers: "+strings.Join(l.capped, ", "))
	}
	if len(requests) > 0 {
		p.Lines = slices.Concat(p.Lines, []string{"resources:", "  requests:"}, requests, limits)
	}
}

// A submittedPod is a pod whose manifest is not at hand.
type submittedPod struct{}

func (submittedPod) plan(job *schemas.Job, want wanted, _ *Plan) Plan {
	var lines podLines
	if want.memBytes > 0 {
		lines.memory = Size(want.memBytes) + "i"
	}
	if job.TimeLimitS != nil {
		lines.deadlineS = want.timeS
	}
	if job.Cpus != nil {
		lines.cpus = want.cpus
	}
	var p Plan
	lines.spell(&p)
	return p
}
