package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"gpucast/internal/app/doctor"
	"gpucast/internal/app/session"
	"gpucast/internal/config"
	"gpucast/internal/plain"
	"gpucast/internal/units"
	"gpucast/sinks/clickhouse"
	"gpucast/sinks/web/client"
)

type doctorFlags struct {
	serviceFlags
	clickhouse clickhouse.Flags
	server     client.Flags
	startWait  config.Duration
}

func newDoctor() *cobra.Command {
	f := &doctorFlags{startWait: config.Duration(20 * time.Second)}
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Follow the data's path, and say where it stops and what to do",
		Long: `Look at each step from the sources to the dashboard: Kafka, collectors, agents, stages, sinks,
ClickHouse and the server, as far as their addresses are given. For 'serve --state', give only --server.

It changes nothing. It exits with 1 if the data stops somewhere; warnings do not count.
A deployment that may only be starting is given --start-wait to finish.`,
		Example: `  gpucast doctor --brokers 127.0.0.1:9092 --clickhouse 127.0.0.1:9000 --server http://127.0.0.1:8080
  gpucast doctor --config /etc/gpucast/gpucast.yaml`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              work(func(s *session.Session, _ []string) error { return runDoctor(s, f) }),
	}
	f.register(command)
	f.clickhouse.Register(command.Flags())
	f.server.Register(command.Flags())
	command.Flags().Var(&f.startWait, "start-wait", "how long to look again while a part may only be starting; 0 looks once")
	return command
}

func (f *doctorFlags) config() (c doctor.Config, err error) {
	if err := applySettings(f.command); err != nil {
		return c, err
	}
	if f.command.Flags().Changed("brokers") {
		conn, err := f.kafka.Load()
		if err != nil {
			return c, session.Usage(err)
		}
		c.Kafka = &conn
	}
	c.ClickHouse, err = f.clickhouse.Load()
	if err != nil {
		return c, session.Usage(err)
	}
	c.Server, err = f.server.Load()
	if err != nil {
		return c, session.Usage(err)
	}
	if c.Kafka == nil && c.ClickHouse == nil && c.Server == nil {
		return c, session.Usagef("say what to look at: --brokers, --clickhouse, --server, or a --config that has them")
	}
	c.Now, c.Wait = time.Now(), time.Duration(f.startWait)
	return c, nil
}

func runDoctor(s *session.Session, f *doctorFlags) error {
	c, err := f.config()
	if err != nil {
		return err
	}
	words := map[doctor.Level]string{doctor.OK: "ok", doctor.Warning: "warn", doctor.Stopped: "STOP"}
	stoppedAt, warnings := "", 0
	c.Waiting = func() { s.Warn("A part may still be starting; looking again for up to %s.", c.Wait) }
	for _, found := range doctor.Examine(s.Context, c) {
		text := fmt.Sprintf("%-5s %-16s %s\n", words[found.Level], found.Step, plain.Text(found.Text))
		if found.Remedy != "" {
			text += fmt.Sprintf("%22s %s\n", "->", found.Remedy)
		}
		err = cmp.Or(err, s.Print(text))
		switch found.Level {
		case doctor.Stopped:
			stoppedAt = cmp.Or(stoppedAt, found.Step)
		case doctor.Warning:
			warnings++
		case doctor.OK:
		}
	}
	if stoppedAt != "" {
		return fmt.Errorf("the data stops first at: %s", stoppedAt)
	}
	return cmp.Or(err, s.Print(fmt.Sprintf("\nThe data flows, with %s.\n", units.Count(warnings, "warning"))))
}
