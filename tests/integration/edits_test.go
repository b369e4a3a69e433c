//go:build integration

package integration

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"gpucast/internal/advice"
	"gpucast/internal/request"
	"gpucast/internal/testkit/requesttest"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// editOf returns the advice on a document whose every part is measured to need 1,000 MiB, 50 minutes, 2 CPUs and a smaller GPU.
func editOf(text string) advice.Answer {
	const measured = schemas.ConfidenceMeasured
	document := must(request.Read([]byte(text), nil))
	var sizings []*schemas.Sizing
	for _, part := range document.Parts {
		sizing := &schemas.Sizing{
			Mem:     &schemas.Estimate{RecommendedBytes: new(1000 * units.MiB), Confidence: measured},
			RunTime: &schemas.RunTime{BoundS: 60, RecommendedS: new(int64(3000)), Confidence: measured},
			Cpus:    &schemas.CpuUse{Recommended: new(int32(2)), Confidence: measured},
		}
		if part.Job.GetGpus() > 0 {
			sizing.Vram = &schemas.Estimate{RecommendedBytes: new(units.GiB), LimitBytes: new(140 * units.GiB), Confidence: measured}
			sizing.SmallestGpu = &schemas.GpuKind{Model: "A100", RequestName: "a100", CapacityBytes: 40 * units.GiB}
		}
		sizings = append(sizings, sizing)
	}
	return advice.On(document, sizings)
}

// An editTally gathers the new lines of all edits, to show that no kind went untried.
type editTally struct{ strings.Builder }

func (tally *editTally) add(answer advice.Answer) {
	for _, edit := range answer.Edits {
		fmt.Fprintln(&tally.Builder, edit.Action, edit.Part, edit.Container, edit.New)
	}
}

func (tally *editTally) expect(t testing.TB, kinds ...string) {
	t.Helper()
	for _, kind := range kinds {
		if !regexp.MustCompile(kind).MatchString(tally.String()) {
			t.Errorf("no edit was of the kind %s", kind)
		}
	}
}

// expectEditsAccepted submits edited scripts, and compares what Slurm then holds with what gpucast reads in them.
func (c *slurmCluster) expectEditsAccepted() {
	var tally editTally
	for seed := range uint64(80) {
		answer := editOf(requesttest.Script(rand.New(rand.NewPCG(seed, 7))))
		tally.add(answer)
		c.write("edited.sh", string(answer.Edited()))
		id, complaint, err := c.try("sbatch", "--parsable", "--hold", "edited.sh")
		if err != nil {
			c.t.Errorf("sbatch refuses\n%s\n%s", answer.Edited(), complaint)
			continue
		}
		// Slurm lists a heterogeneous job's parts in order.
		held := strings.Split(c.run("scontrol", "--oneliner", "show", "job", id), "\n")
		for i, part := range must(request.Read(answer.Edited(), nil)).Parts {
			for _, want := range shownBySlurm(part.Job) {
				if !strings.Contains(held[i]+" ", want) {
					c.t.Errorf("Slurm has no %q for part %d of\n%s\n%s", want, i, answer.Edited(), held[i])
				}
			}
		}
		c.run("scancel", id)
	}
	tally.expect(c.t, "--mem=1000M", "--mem-per-cpu=", "--mem-per-gpu=", "50:00", `cpus-per-task.2|-c ?2`, "a100:", "component 1", "#PBS|#BSUB", `(?m)^replace`, `(?m)^add`)
}

// shownBySlurm returns parts of what scontrol should show of a job.
func shownBySlurm(job *schemas.Job) (fields []string) {
	if job.GetTimeLimitS() == 3000 {
		fields = append(fields, "TimeLimit=00:50:00 ")
	}
	if job.MemBasis == schemas.MemBasis_MEM_BASIS_NODE && job.MemRequestBytes != nil {
		fields = append(fields, "MinMemoryNode="+request.Size(*job.MemRequestBytes)+" ")
	}
	if job.MemBasis == schemas.MemBasis_MEM_BASIS_CPU && job.MemRequestBytes != nil {
		perCPU := float64(*job.MemRequestBytes) * float64(max(1, job.GetNodes())) / job.GetCpus()
		fields = append(fields, "MinMemoryCPU="+request.Size(int64(perCPU))+" ")
	}
	return append(fields, fmt.Sprintf("NumCPUs=%.0f ", job.GetCpus()))
}

func (k *kubernetes) expectEditsAccepted() {
	paths := map[string]string{
		"Pod": "/api/v1/namespaces/audio/pods", "Job": "/apis/batch/v1/namespaces/audio/jobs",
		"CronJob": "/apis/batch/v1/namespaces/audio/cronjobs", "Deployment": "/apis/apps/v1/namespaces/audio/deployments",
	}
	kind := regexp.MustCompile(`(?m)^kind: (\w+)`)
	var tally editTally
	for seed := range uint64(80) {
		answer := editOf(requesttest.Manifest(rand.New(rand.NewPCG(seed, 7))))
		tally.add(answer)
		for object := range strings.SplitSeq(strings.TrimPrefix(string(answer.Edited()), "---\n"), "---\n") {
			path := paths[kind.FindStringSubmatch(object)[1]] + "?dryRun=All&fieldValidation=Strict"
			if status, text := k.send(adminToken, http.MethodPost, path, object); status != http.StatusCreated {
				k.T.Errorf("the API server refuses\n%s\n%s", object, text)
			}
		}
	}
	tally.expect(k.T, "memory: .?1000Mi", `cpu: .?2`, "activeDeadlineSeconds: 3000", "helper", "resources:", `(?m)^add`)
}
