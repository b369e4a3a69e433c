package main

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"gpucast/agents/files"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"gpucast": main}) }

// TestScripts runs the scenarios in testdata. "exits N ARGS..." runs gpucast and wants that exit status.
func TestScripts(t *testing.T) {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:   "testdata",
		Setup: func(env *testscript.Env) error { env.Setenv("ROOT", root); return nil },
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": func(ts *testscript.TestScript, _ bool, args []string) {
			status := 0
			if exit := (*exec.ExitError)(nil); errors.As(ts.Exec("gpucast", args[1:]...), &exit) {
				status = exit.ExitCode()
			}
			if strconv.Itoa(status) != args[0] {
				ts.Fatalf("exit status %d, want %s", status, args[0])
			}
		}},
	})
}

func TestEveryCommandHasAnExample(t *testing.T) {
	root := newRoot()
	commands := root.Commands()
	for i := 0; i < len(commands); i++ {
		commands = append(commands, commands[i].Commands()...)
		if !strings.Contains(commands[i].Example, commands[i].CommandPath()) {
			t.Errorf("%s has no example", commands[i].CommandPath())
		}
	}
}

func TestTheREADMEGivesTheSacctLine(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	if err != nil || !strings.Contains(string(readme), files.SacctCommand+" | gpucast run -") {
		t.Errorf("the README lacks %q (%v)", files.SacctCommand, err)
	}
}

func TestServeGivesOnlyTheResultsAndStopsCleanly(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "private.txt"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), "gpucast", "run", "../../agents/files/testdata/sacct.txt", "--out", dir, "--serve", "--listen", "127.0.0.1:0")
	stdout, err := command.StdoutPipe()
	err = errors.Join(err, command.Start())
	if err != nil {
		t.Fatal(err)
	}
	url := ""
	for lines := bufio.NewScanner(stdout); url == "" && lines.Scan(); {
		url = regexp.MustCompile(`http://\S+`).FindString(lines.Text())
	}
	for _, c := range []struct{ path, host, want string }{
		{"", "", "Whole cluster"},
		{"report.html", "", "<h1>"},
		{"sizings.csv", "localhost:1", "job_id,resource"},
		{"private.txt", "", "no such page"},
		{"", "example.org", "open this page as localhost"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+c.path, nil)
		if err != nil {
			t.Fatal(err)
		}
		request.Host = c.host
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		err = errors.Join(err, response.Body.Close())
		if err != nil || !strings.Contains(string(body), c.want) {
			t.Errorf("%+v: got %.80q, %v", c, body, err)
		}
	}
	if err := errors.Join(command.Process.Signal(syscall.SIGTERM), command.Wait()); err != nil {
		t.Error(err)
	}
}
