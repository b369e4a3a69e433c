package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestAServerGivesTheAdviceAndTheStoryThatItsHistoryDoes(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"train.sbatch": "#SBATCH --mem=16G\npython train.py --batch 8\n",
		"jobs.jsonl": `{"job_id": 1, "user": "ann", "start": "2026-03-02T00:00:00Z", "end": "2026-03-02T01:00:00Z", "state": "COMPLETED",` +
			` "mem_request_bytes": "16G", "peak_mem_bytes": "2G", "script": "#SBATCH --mem=16G\npython train.py --batch 8\n"}` + "\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	gpucast := func(args string) *exec.Cmd {
		command := exec.CommandContext(t.Context(), "gpucast", strings.Fields(args)...)
		command.Dir = dir
		return command
	}
	server := gpucast("run jobs.jsonl --serve --listen 127.0.0.1:0")
	stdout, err := server.StdoutPipe()
	err = errors.Join(err, server.Start())
	if err != nil {
		t.Fatal(err)
	}
	url := ""
	for lines := bufio.NewScanner(stdout); url == "" && lines.Scan(); {
		url = regexp.MustCompile(`http://\S+`).FindString(lines.Text())
	}
	for args, line := range map[string]string{
		"advise train.sbatch --user ann": "#SBATCH --mem=8G", "explain 1": "#SBATCH --mem=8G",
		"advise train.sbatch --user ann --headroom 0.5 --coverage 0.9": "#SBATCH --mem=11G",
	} {
		want, errHistory := gpucast(args + " --history jobs.jsonl").CombinedOutput()
		got, errServer := gpucast(args + " --server " + url).CombinedOutput()
		if err := errors.Join(errHistory, errServer); err != nil || string(got) != string(want) || !strings.Contains(string(got), line) {
			t.Errorf("%s: %v\nthe server gives\n%s\nand the history\n%s", args, err, got, want)
		}
	}
	if err := errors.Join(server.Process.Signal(syscall.SIGTERM), server.Wait()); err != nil {
		t.Error(err)
	}
}

func TestAScriptIsReadInItsHistorysEncodingAndKeepsItsBytes(t *testing.T) {
	const script = "#!/bin/sh\n#SBATCH --mem=64G\npython fit.py --city Orl\xe9ans\n"
	history := "job_id,user,start,end,mem_request_bytes,peak_mem_bytes,script\n"
	for day := 1; day <= 3; day++ {
		history += fmt.Sprintf("%d,ann,2026-03-0%[1]dT00:00:00Z,2026-03-0%[1]dT01:00:00Z,64G,2G,\"%s\"\n", day, script)
	}
	dir := t.TempDir()
	for name, text := range map[string]string{"fit.sh": script, "jobs.csv": history} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	command := exec.CommandContext(t.Context(), "gpucast", strings.Fields("advise fit.sh --history jobs.csv --user ann --encoding windows-1252 --write")...)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil || !strings.Contains(string(output), "RAM per node, measured") {
		t.Errorf("%v\n%s", err, output)
	}
	if got, _ := os.ReadFile(filepath.Join(dir, "fit.sh")); string(got) != strings.Replace(script, "64G", "3712M", 1) {
		t.Errorf("it became %q", got)
	}
}
