package script

import (
	"strings"
	"testing"
)

func TestACommandIsSpeltAsItWasTyped(t *testing.T) {
	for running, want := range map[string]string{
		"/home/ann/.pyenv/versions/3.11.7/bin/python3 train.py -b 8": "python3 train.py -b 8, train.py",
		"/opt/env/bin/python3.12 /opt/env/bin/torchrun src/train.py": "torchrun src/train.py, train.py",
		"python /home/ann/bin/train.py":                              "python /home/ann/bin/train.py, train.py",
		"/opt/gromacs/bin/gmx mdrun":                                 "/opt/gromacs/bin/gmx mdrun, gmx",
	} {
		if line, name := OfCommand(strings.Fields(running)); line+", "+name != want {
			t.Errorf("%s: got %s, %s", running, line, name)
		}
	}
}
