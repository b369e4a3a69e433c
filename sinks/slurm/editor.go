package slurm

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"gpucast/internal/slurmcli"
)

// An editor changes jobs' memory in such a way that the site's limits still hold.
//
// When an operator or an administrator sets a job's memory, Slurm exempts the job from the memory limits of
// every QOS and association. It does not when the job's owner does, and it lets an administrator act as the owner.
//
// An editor remembers what it has read of rights and limits, so use one for a single round.
type editor struct {
	run slurmcli.Runner
	// login is the one that runs Slurm's commands.
	login string

	settings map[string]string
	levels   map[string]level
	limited  *bool
}

func newEditor(run slurmcli.Runner, login string) *editor {
	return &editor{run: run, login: login, levels: map[string]level{}}
}

// A level is a login's AdminLevel.
type level int

const (
	ordinary level = iota
	operator
	administrator
)

// errWouldExempt is why a job is left alone that could be changed only by exempting it.
var errWouldExempt = errors.New("the site's memory limits would no longer hold for the job")

// check returns an error unless the job's memory may be set. It reports whether that is done in the owner's name.
func (e *editor) check(ctx context.Context, j job) (asOwner bool, err error) {
	actorLevel, err := e.levelOf(ctx, e.login)
	if err != nil {
		return false, err
	}
	asOwner = actorLevel == administrator
	if asOwner {
		actorLevel, err = e.levelOf(ctx, j.user)
	}
	if err != nil || actorLevel == ordinary {
		return asOwner, err
	}
	// A limit of any QOS or association counts, since the owner can move a job after it has been changed.
	limited, err := e.memoryIsLimited(ctx)
	switch {
	case err != nil || !limited:
		return asOwner, err
	case asOwner:
		return false, fmt.Errorf("%w, since its owner %s is a Slurm operator or administrator", errWouldExempt, j.user)
	default:
		return false, fmt.Errorf("%w, since %s is a Slurm operator and cannot act as its owner; use a login with AdminLevel=admin", errWouldExempt, e.login)
	}
}

// setMemory changes the request and the comment of a job, if it is still pending.
func (e *editor) setMemory(ctx context.Context, j job, mib int64, perCPU bool, comment string) error {
	asOwner, err := e.check(ctx, j)
	if err != nil {
		return err
	}
	current, err := readDetails(ctx, e.run, j)
	if err != nil {
		return err
	}
	var args []string
	if asOwner {
		args = append(args, "--uid="+j.uid)
	}
	memory := fmt.Sprint("MinMemoryNode=", mib)
	if perCPU {
		memory = fmt.Sprint("MinMemoryCPU=", mib)
	}
	_, err = e.run(ctx, "scontrol", append(args, "update", "JobId="+j.name, onlyIfPending(current), memory, "Comment="+comment)...)
	return err
}

// onlyIfPending returns a setting that changes nothing, and makes the whole update fail if the job has started.
//
// From Slurm 26.05 an update of memory alone would shrink a running job. The controller checks a new list of excluded
// nodes before it touches memory or the comment, and takes one only for a pending job. It skips a list that is spelt
// as before, hence the comma. Holding the job, or putting off its start, would reset its age priority.
func onlyIfPending(current details) string {
	list, hadComma := strings.CutSuffix(current.excluded, ",")
	if list != "" && !hadComma {
		list += ","
	}
	return "ExcNodeList=" + list
}

func (e *editor) setting(ctx context.Context, name string) (string, error) {
	if e.settings == nil {
		settings, err := e.run.Settings(ctx)
		if err != nil {
			return "", err
		}
		e.settings = settings
	}
	return e.settings[name], nil
}

// hasAccounting reports whether there is a slurmdbd for sacct and sacctmgr to ask.
func (e *editor) hasAccounting(ctx context.Context) (bool, error) {
	storage, err := e.setting(ctx, "accountingstoragetype")
	return strings.HasSuffix(storage, "slurmdbd"), err
}

func (e *editor) levelOf(ctx context.Context, login string) (level, error) {
	if login == "" {
		return operator, nil // The level that allows the least.
	}
	if known, found := e.levels[login]; found {
		return known, nil
	}
	slurmUser, err := e.setting(ctx, "slurmuser") // Such as "slurm(64030)".
	if err != nil {
		return ordinary, err
	}
	if login == "root" || strings.HasPrefix(slurmUser, strings.ToLower(login)+"(") {
		return administrator, nil
	}
	accounting, err := e.hasAccounting(ctx)
	if err != nil || !accounting {
		return ordinary, err
	}
	text, err := e.run(ctx, "sacctmgr", "--noheader", "--parsable2", "show", "user", "where", "name="+login, "format=AdminLevel")
	if err != nil {
		return ordinary, err
	}
	e.levels[login] = map[string]level{"Operator": operator, "Administrator": administrator}[strings.TrimSpace(text)]
	return e.levels[login], nil
}

const associationLimits = "GrpTRES,GrpTRESMins,GrpTRESRunMins,MaxTRES,MaxTRESMins,MaxTRESPerNode"

var memoryLimit = regexp.MustCompile(`(?m)(^|[,|])mem=`)

// memoryIsLimited reports whether the site enforces a limit on memory in any QOS or association.
func (e *editor) memoryIsLimited(ctx context.Context) (bool, error) {
	if e.limited != nil {
		return *e.limited, nil
	}
	enforced, err := e.setting(ctx, "accountingstorageenforce")
	if err != nil || !strings.Contains(enforced, "limits") {
		return false, err
	}
	ofQOS, err := e.run(ctx, "sacctmgr", "--noheader", "--parsable2", "show", "qos", "format="+associationLimits+",MaxTRESPU,MaxTRESPA,MinTRES")
	if err != nil {
		return false, err
	}
	ofAssociations, err := e.run(ctx, "sacctmgr", "--noheader", "--parsable2", "show", "association", "format="+associationLimits)
	if err != nil {
		return false, err
	}
	e.limited = new(memoryLimit.MatchString(ofQOS) || memoryLimit.MatchString(ofAssociations))
	return *e.limited, nil
}
