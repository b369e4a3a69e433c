package main

import (
	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/app/backtest"
	"gpucast/internal/app/session"
)

func newBacktestWait() *cobra.Command {
	var from string
	command := &cobra.Command{
		Use:     "wait FILE...",
		Short:   "Score expected waits against the partition's recent ones",
		Long:    "Give each job its expected wait when it becomes eligible, from what had happened until then.",
		Example: "  gpucast backtest wait sacct.txt --from 2026-04-01 --out waits.csv",
		Args:    someFiles("FILE", true),
	}
	command.Flags().StringVar(&from, "from", "", "score only the jobs submitted from this `TIME` on; the model still learns from all")
	return asBacktest(command, arguments, func(s *session.Session, paths []string, options files.Options) (*backtest.Result, error) {
		fromMs, err := timeFlag("from", from, options)
		if err != nil {
			return nil, err
		}
		in, err := s.Read(paths, options)
		if err != nil {
			return nil, err
		}
		return backtest.Wait(in, fromMs, s.Replay)
	})
}
