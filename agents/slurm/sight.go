package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/user"
	"regexp"
	"strconv"
	"strings"
	"time"

	"gpucast/agents/collect"
	"gpucast/internal/slurmcli"
	"gpucast/schemas"
)

// Some of Slurm's settings make its commands leave things out without a word. This file finds those.

const (
	// hidden names the time since which other users' jobs have been hidden. It is 0 while they are not.
	hidden = "hidden"
	// A command counts as hung after this. Slurm's own MessageTimeout is 10 s by default, but accounting may have much to read.
	hungAfter, accountsHungAfter = 30 * time.Second, 2 * time.Minute

	grantRights = "make this process's login an operator: sacctmgr add user LOGIN account=root adminlevel=operator"
)

var (
	errQueueHidden    = errors.New("PrivateData=jobs hides other users' jobs, so demand is unknown; " + grantRights)
	errAccountsHidden = errors.New("PrivateData=jobs in slurmdbd.conf hides other users' peaks and past jobs; " + grantRights)
	errGPUsUntracked  = errors.New("gres/gpu is not in AccountingStorageTRES, so only jobs that are seen in the queue have their GPUs, " +
		"and demand before the start or during a stop is unknown; add it in slurm.conf")
)

// sight is what Slurm keeps from the collector.
type sight struct {
	// queueHidden and accountsHidden say that squeue and sacct list only this login's jobs.
	queueHidden, accountsHidden bool
	// gpusUntracked says that the cluster has GPUs, which its lists of resources leave out.
	gpusUntracked bool
}

// accountsTellAll reports whether accounting can stand in for a time in which the queue was not watched.
func (c *collector) accountsTellAll() bool {
	return c.site.accounting && !c.sight.accountsHidden && !c.sight.gpusUntracked
}

// checkSight works out what is hidden, and reports it. The site and the nodes must be up to date.
func (c *collector) checkSight(ctx context.Context, hasGPUs bool) error {
	c.sight.gpusUntracked = hasGPUs && !c.site.tracksGPUs
	accountsPrivate := c.accountsArePrivate(ctx)
	operator := true
	if c.site.jobsPrivate || accountsPrivate {
		var err error
		operator, err = c.isOperator(ctx)
		if err != nil {
			return err
		}
	}
	c.sight.queueHidden = c.site.jobsPrivate && !operator
	c.sight.accountsHidden = accountsPrivate && !operator

	switch {
	case c.sight.queueHidden:
		c.checks.rights.Set(errQueueHidden)
	case c.sight.accountsHidden:
		c.checks.rights.Set(errAccountsHidden)
	default:
		c.checks.rights.Set(nil)
	}
	if c.sight.gpusUntracked {
		c.checks.gpus.Set(errGPUsUntracked)
	} else {
		c.checks.gpus.Set(nil)
	}
	return nil
}

// isPrivileged reports whether this process is root or SlurmUser, from whom Slurm hides nothing.
func (c *collector) isPrivileged() bool {
	return c.UID == 0 || strings.HasSuffix(c.site.slurmUser, fmt.Sprintf("(%d)", c.UID))
}

// accountsArePrivate reads slurmdbd's own PrivateData. While slurmdbd does not answer, the last finding stands.
func (c *collector) accountsArePrivate(ctx context.Context) bool {
	if !c.site.accounting || c.isPrivileged() {
		return false
	}
	text, err := c.Run(ctx, "sacctmgr", "show", "config")
	_, own, found := strings.Cut(text, "SlurmDBD configuration")
	if err != nil || !found {
		return c.sight.accountsHidden
	}
	return strings.Contains(slurmcli.ParseSettings(own)["privatedata"], "job")
}

// isOperator asks the controller, since its copy of the users' rights is the one that squeue goes by.
func (c *collector) isOperator(ctx context.Context) (bool, error) {
	if c.isPrivileged() {
		return true, nil
	}
	// Only accounting can make any other login an operator.
	if !c.site.accounting {
		return false, nil
	}
	args := []string{"show", "assoc_mgr", "flags=users"}
	// A static program cannot look up a login that only a directory service knows. All users are then listed.
	if login, err := user.LookupId(strconv.Itoa(c.UID)); err == nil {
		args = append(args, "users="+login.Username)
	}
	text, err := c.Run(ctx, "scontrol", args...)
	if err != nil {
		return false, err
	}
	operator := regexp.MustCompile(fmt.Sprintf(`(?m)^UserName=\S*\(%d\) .*AdminLevel=(Operator|Administrator)`, c.UID))
	return operator.MatchString(text), nil
}

// noteHiddenTime marks the time as unseen while jobs are hidden. Once they are not, it has accounting read again from when that began.
func (c *collector) noteHiddenTime(nowMs int64) {
	sinceMs := c.tracker.Time(hidden)
	if c.sight.queueHidden {
		c.tracker.Gap(nowMs)
	}
	switch anyHidden := c.sight.queueHidden || c.sight.accountsHidden; {
	case anyHidden && sinceMs == 0:
		// It may have begun at any time since the settings were last read.
		c.tracker.SetTime(hidden, cmp.Or(c.tracker.Time(accounted), c.tracker.Time(collect.Through))-slowMs)
	case !anyHidden && sinceMs != 0:
		c.tracker.SetTime(hidden, 0)
		c.readAccountsAgain(sinceMs, nowMs)
	}
}

// watchForHangs returns a runner that fails the collector's check while a command is overdue. The next poll that ends sets it again.
func (c *collector) watchForHangs(run slurmcli.Runner) slurmcli.Runner {
	return func(ctx context.Context, command string, args ...string) (string, error) {
		patience := hungAfter
		if command == "sacct" {
			patience = accountsHungAfter
		}
		overdue := time.AfterFunc(patience, func() {
			c.checks.slurm.Set(fmt.Errorf("%s has not answered for over %.0f s", command, patience.Seconds()))
		})
		defer overdue.Stop()
		return run(ctx, command, args...)
	}
}

func anyHasGPUs(nodes []*schemas.Node) bool {
	for _, node := range nodes {
		if len(node.Gpus) > 0 {
			return true
		}
	}
	return false
}
