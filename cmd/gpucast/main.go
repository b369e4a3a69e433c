// Command gpucast forecasts a GPU cluster's demand, sizes its jobs and advises where they should run.
package main

import (
	"errors"
	"fmt"
	"os"
	_ "time/tzdata" // --timezone must work where the system has no zone files.

	"github.com/spf13/cobra"

	"gpucast/internal/app/session"
)

// The exit statuses.
const (
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	command, err := newRoot().ExecuteC()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "gpucast:", err)
	if errors.As(err, new(failure)) {
		os.Exit(exitFailed)
	}
	fmt.Fprintf(os.Stderr, "See '%s --help'.\n", command.CommandPath())
	os.Exit(exitUsage)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "gpucast",
		Short: "Forecast a GPU cluster's demand, size its jobs and advise where they should run",
		Example: `  gpucast demo
  gpucast run jobs.txt nodes.txt
  gpucast advise train.sbatch --history jobs.txt`,
		Version:       session.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newDemo(), newRun(), newDigest(), newConvert(), newAdvise(), newConfigs(), newExplain(), newBacktest(), newSimulate(), newImport(), newCollect(), newAdapt(), newFleet(), newTail(), newPseudonym())
	root.AddCommand(newServe(), newEncoder(), newDoctor(), newErase(), newBackup(), newRestore(), newRebuild())
	return root
}

// A failure is an error in doing the work. Any other error is one of usage.
type failure struct{ error }

// work adapts a command's body, so that its errors count as failures unless it says otherwise.
func work(body func(s *session.Session, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		s := session.New(command.Context(), command.OutOrStdout(), command.ErrOrStderr())
		err := body(s, args)
		s.Close()
		if err == nil || session.IsUsage(err) {
			return err
		}
		return failure{err}
	}
}
