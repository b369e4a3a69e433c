package workload

import (
	"strings"
	"testing"

	"gpucast/internal/cutnote"
)

func TestKey(t *testing.T) {
	note := cutnote.Note{FromMiB: 4096, ToMiB: 1024}.String()
	const runID = "0b7c1f52-5d1e-4c53-9a55-3f1f4c2d8e10"
	for _, c := range []struct{ comment, name, script, want string }{
		{name: "fit", script: "#!/bin/sh\npython fit.py\n"},
		{comment: note},
		{comment: "gpucast-workload=big", want: "big"},
		{comment: "grant 7; gpucast-workload=big " + note, want: "big"},
		{comment: "not-gpucast-workload=big"},
		{comment: "gpucast-workload= " + note},
		{comment: "gpucast-workload=a", script: "# gpucast-workload=b\n", want: "a"},
		{comment: "rule_trim", script: "#!/bin/sh\r\n  # gpucast-workload=b\r\n", want: "b"},
		{script: "#SBATCH --comment=\"gpucast-workload=llm/7b\"\n", want: "llm/7b"},
		{script: "##SBATCH --comment=gpucast-workload=old\n#gpucast-workload=new", want: "new"},
		{script: "sbatch --comment=gpucast-workload=child next.sh\n"},
		{comment: "gpucast-workload=" + strings.Repeat("é", 200), want: strings.Repeat("é", 127)},

		{comment: "rule_trim", name: runID, want: "snakemake:trim"},
		{comment: "rule_trim " + note, want: "snakemake:trim"},
		{comment: "rule_bwa_map_wildcards_A_lane 1", want: "snakemake:bwa_map"},
		{comment: "rule_" + runID + "_sort_view", want: "snakemake:sort_view"},
		{comment: "as a rule_of thumb"},
		{script: "#!/bin/sh\n# properties = {\"type\": \"single\", \"rule\": \"trim\", \"params\": {\"rule\": \"x\"}}\n", want: "snakemake:trim"},
		{script: "#!/bin/sh\n# properties = {\"type\": \"group\", \"groupid\": \"qc\"}\n", want: "snakemake:qc"},
		{script: "python -m snakemake --snakefile S --target-jobs 'trim:sample=A' --allowed-rules 'trim'", want: "snakemake:trim"},
		{script: "python \\\n-m snakemake out.txt \\\n --allowed-rules trim --nocolor", want: "snakemake:trim"},
		{script: "snakemake --jobs 100 --executor slurm"},

		{name: "nf-RNASEQ_QC_FASTQC_(S1_(rep2))", want: "nextflow:RNASEQ_QC_FASTQC"},
		{script: "#!/bin/bash\n#SBATCH -c 2\n# NEXTFLOW TASK: RNASEQ:QC:FASTQC (S1)\n", want: "nextflow:RNASEQ_QC_FASTQC"},
		{script: "#!/bin/bash\n### ---\n### name: 'RNASEQ:QC:FASTQC (S1)'\n", want: "nextflow:RNASEQ_QC_FASTQC"},
		{name: "nf-MULTIQC", script: "#!/bin/bash\n### ---\n### name: 'MULTIQC'\n", want: "nextflow:MULTIQC"},
		{name: "nf-driver", script: "nextflow run main.nf"},
	} {
		if got := Key(c.comment, c.name, c.script); got != c.want {
			t.Errorf("Key(%q, %q, %q) = %q, want %q", c.comment, c.name, c.script, got, c.want)
		}
		if got := Complete(Key(c.comment, c.name, ""), c.name, c.script); got != c.want {
			t.Errorf("with the script %q found later, the key is %q, want %q", c.script, got, c.want)
		}
	}
}

func TestAPodsAnnotationWinsOverNextflowsLabel(t *testing.T) {
	labels := map[string]string{"nextflow.io/processName": "QC_FASTQC"}
	if got := OfPod(nil, labels, ""); got != "nextflow:QC_FASTQC" {
		t.Errorf("got %q from the label", got)
	}
	if got := OfPod(map[string]string{Annotation: "big"}, labels, ""); got != "big" {
		t.Errorf("got %q from the annotation", got)
	}
}
