//go:build integration

package integration

import (
	"os"
	"strings"
	"testing"
)

func TestTheFilterReadsConfigsAsTheirOwnerAndJoinsThem(t *testing.T) {
	n := newLoginNode(t)
	filter := strings.Replace(string(must(os.ReadFile(n.dir+"/cli_filter.lua"))), `gpucast = "gpucast"`, `gpucast = "`+n.home+`/gpucast"`, 1)
	check(os.WriteFile(n.dir+"/cli_filter.lua", []byte(filter), 0o644))
	n.startPilot()
	owner := firstResearcher
	awaitText(t, `"n1"`, func() string { return n.curl(owner, loginNodeURL+"/v1/nodes") })
	n.write("it's a job.sh", "#!/bin/bash\n#SBATCH --gres=gpu:1 --mem=1G --output=/dev/null\ntrue || python sft.py --config conf.yaml --extra roots.yaml\n")
	n.write("conf.yaml", "model: Qwen/Qwen2.5-7B\nbatch_size: 2\nmax_length: 512\nlora_r: 8\nwandb_api_key: hunter2\n")
	check(os.WriteFile(n.home+"/roots.yaml", []byte("note: only-for-root\n"), 0o600))

	// A busy machine may miss the filter's 200 ms.
	awaitText(t, "will probably not fit its RAM request of 1 GiB", func() string { return n.output(owner, "sbatch", "--test-only", "it's a job.sh") })
	id := strings.Fields(n.output(owner, "sbatch", "--parsable", "--quiet", "--hold", "it's a job.sh") + n.output(owner, "squeue", "--noheader", "--format=%i"))[0]
	awaitText(t, "it trains LoRA adapters for Qwen2.5-7B", func() string { return n.gpucast(owner, "explain", id, "--server", loginNodeURL) })

	stored := n.output(pilotLogin, "grep", "--recursive", "--text", "--only-matching", "--extended-regexp", "hunter2|only-for-root|Qwen2.5-7B", n.home+"/pilot")
	if !strings.Contains(stored, "Qwen2.5-7B") || strings.Contains(stored, "hunter2") || strings.Contains(stored, "only-for-root") {
		t.Errorf("the pilot holds: %s", stored)
	}
	url := loginNodeURL + "/v1/advice?submitted_as=" + id + "&user=" + string(owner)
	if said := n.curl(secondResearcher, "--header", "Content-Type: text/plain", "--data-binary", "@it's a job.sh", url); !strings.Contains(said, "HTTP 403") {
		t.Errorf("a stranger's join is answered: %s", said)
	}
}
