package digest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpucast/internal/results"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// An Audience is a kind of recipient. It names the folder of their messages too.
type Audience string

// The audiences.
const (
	Users    Audience = "users"
	Accounts Audience = "accounts"
	Admins   Audience = "admins"
)

// A Message is for one user, one account's lead, or the admins.
type Message struct {
	Audience Audience
	// Name is the user's or the account's.
	Name, Subject string
	// Tells has a key for each thing that a user is told to change.
	Tells    []string
	sections []section
}

// A section is a few sentences. Lines to paste may follow them, and then more sentences.
type section struct {
	Title              string
	Text, Paste, After []string
}

// A message is short, so these bound its lists.
const findingsForUsers, findingsForOthers, ownersShown = 3, 5, 8

// Messages returns every message. A user's leaves out the findings whose keys are all stale; isStale may be nil.
func (d *Digest) Messages(isStale func(key string) bool) []Message {
	all := []Message{d.forAdmins()}
	for _, g := range d.costs.Accounts {
		if g.Account != "" {
			all = append(all, d.forLead(g))
		}
	}
	for _, g := range d.costs.Users {
		if g.User != "" {
			all = append(all, d.forUser(g, isStale))
		}
	}
	return all
}

func (d *Digest) dates() string {
	day := func(ms int64) string { return time.UnixMilli(ms).In(d.Zone).Format("2 Jan 2006") }
	return day(d.Period.FromMs) + " to " + day(d.Period.ToMs-1)
}

func (d *Digest) forUser(g results.Group, isStale func(string) bool) Message {
	m := Message{Audience: Users, Name: g.User, Subject: "Your jobs, " + d.dates()}
	m.sections = []section{{Text: d.describe(g.Totals)}}
	for _, f := range d.findings {
		keys := f.keys()
		isNews := isStale == nil || slices.ContainsFunc(keys, func(key string) bool { return !isStale(key) })
		if f.User == g.User && isNews && len(m.sections) <= findingsForUsers {
			m.sections = append(m.sections, d.tell(f, ""))
			m.Tells = append(m.Tells, keys...)
		}
	}
	closing := "There is nothing to suggest."
	if len(m.Tells) > 0 {
		closing = "This holds for runs like these. If the work changes, check it first with: gpucast advise SCRIPT"
	}
	m.sections = append(m.sections, section{Text: []string{closing}})
	return m
}

func (f *finding) keys() (keys []string) {
	for _, fault := range f.faults {
		keys = append(keys, strings.Join([]string{f.cluster, f.User, f.Workload, f.Script, fault.kind}, "\x00"))
	}
	return keys
}

func (d *Digest) forLead(g results.Group) Message {
	m := Message{Audience: Accounts, Name: g.Account, Subject: "Jobs of account " + g.Account + ", " + d.dates()}
	own := results.CostsOf(func(yield func(*schemas.Job) bool) {
		for _, a := range d.ended {
			if a.Job.Account == g.Account && !yield(a.Job) {
				return
			}
		}
	}, d.Period, d.Prices)
	m.sections = append([]section{{Text: d.describe(g.Totals)}}, d.list("By user", own.Users)...)
	m.sections = append(m.sections, d.dearest(func(f *finding) bool { return f.Account == g.Account })...)
	return m
}

func (d *Digest) forAdmins() Message {
	m := Message{Audience: Admins, Subject: "The cluster's jobs, " + d.dates()}
	saved := d.Set.Savings(d.Period, d.Prices)
	accuracy := []string{saved.WaitsWere()}
	for _, forecast := range d.Forecasts[:min(len(d.Forecasts), ownersShown)] {
		accuracy = append(accuracy, forecast.String())
	}
	m.sections = slices.Concat(
		[]section{{Text: d.describe(d.costs.All)}},
		d.list("By account", d.costs.Accounts), d.list("By user", d.costs.Users), d.dearest(func(*finding) bool { return true }),
		[]section{
			{Title: "What the advice did save", Text: saved.DidSave(d.Prices)},
			{Title: "What it would have saved", Text: []string{saved.WouldHaveSaved()}},
			{Title: "How right it was", Text: accuracy},
		})
	if len(d.Notes) > 0 {
		m.sections = append(m.sections, section{Title: "Notes on the input", Text: d.Notes})
	}
	return m
}

func (d *Digest) dearest(isWanted func(*finding) bool) (sections []section) {
	for _, f := range d.findings {
		if isWanted(f) && len(sections) < findingsForOthers {
			sections = append(sections, d.tell(f, f.User))
		}
	}
	return sections
}

// describe says what some jobs held and left unused. What was not measured is left out.
func (d *Digest) describe(t results.Totals) []string {
	held := results.Hours{GPU: t.GPUHours.Value, CPU: t.CPUHours.Value}.String()
	lines := []string{units.Count(t.Jobs, "job") + " ended."}
	if held != "" {
		lines[0] = fmt.Sprintf("%s ended, and held %s.", units.Count(t.Jobs, "job"), held)
	}
	if unused := unusedIn(t); unused != "" {
		lines = append(lines, "Where it was measured: "+unused+".")
	}
	if t.Cost.Value > 0 {
		cost := "They cost " + d.Prices.Spell(t.Cost.Amount())
		if t.Cost.Jobs < t.Jobs {
			cost = fmt.Sprintf("The %s with a price cost %s", units.Count(t.Cost.Jobs, "job"), d.Prices.Spell(t.Cost.Amount()))
		}
		if t.WastedCost.Jobs > 0 {
			cost += ", of which " + d.Prices.Spell(t.WastedCost.Amount()) + " paid for what was measured as unused"
		}
		lines = append(lines, cost+".")
	}
	if t.Energy.Jobs > 0 {
		lines = append(lines, "The GPUs whose power was sampled drew "+units.Number(t.Energy.Amount())+" kWh.")
	}
	return lines
}

func unusedIn(t results.Totals) string {
	var parts []string
	for _, part := range []struct {
		results.Waste
		words string
	}{{t.GPUs, "of the GPU time idle"}, {t.CPUs, "of the CPU time idle"}, {t.RAM, "of the RAM unused"}, {t.VRAM, "of the VRAM unused"}} {
		if part.Held > 0 {
			parts = append(parts, fmt.Sprintf("%.0f%% %s", 100*part.Share(), part.words))
		}
	}
	return strings.Join(parts, ", ")
}

// list has a line for each of the worst owners, or is nil if none has a name.
func (d *Digest) list(title string, groups []results.Group) []section {
	if !slices.ContainsFunc(groups, func(g results.Group) bool { return g.User+g.Account != "" }) {
		return nil
	}
	s := section{Title: title}
	for _, g := range groups[:min(len(groups), ownersShown)] {
		parts := []string{units.Count(g.Jobs, "job")}
		if g.GPUHours.Value > 0 {
			parts = append(parts, results.Hours{GPU: g.GPUHours.Value}.String())
		} else if g.CPUHours.Value > 0 {
			parts = append(parts, results.Hours{CPU: g.CPUHours.Value}.String())
		}
		if g.Cost.Value > 0 {
			parts = append(parts, "cost "+d.Prices.Spell(g.Cost.Amount()))
		}
		if unused := unusedIn(g.Totals); unused != "" {
			parts = append(parts, unused)
		}
		s.Text = append(s.Text, cmp.Or(g.User+g.Account, "(not given)")+": "+strings.Join(parts, ", "))
	}
	if more := len(groups) - ownersShown; more > 0 {
		s.Text = append(s.Text, fmt.Sprintf("And %d more.", more))
	}
	return []section{s}
}

// tell puts a finding into words. owner is named unless it is empty.
func (d *Digest) tell(f *finding, owner string) section {
	s := section{Title: cmp.Or(f.Workload, "Work with no name")}
	if owner != "" {
		s.Title += ", of " + owner
	}
	s.Title += fmt.Sprintf(" (%s, such as %s)", units.Count(len(f.attempts), "job"), f.latest().JobId)
	var gain results.Hours
	for _, fault := range f.faults {
		s.Text = append(s.Text, fault.text)
		gain.Add(fault.gain)
	}
	if len(f.lines) > 0 {
		s.Text = append(s.Text, "In "+f.where+", ask for this instead:")
		s.Paste = f.lines
	}
	if gain != (results.Hours{}) {
		text := "That would have freed " + gain.String()
		if price := d.price(f.latest(), gain); price > 0 && f.sizing.SmallestGpu == nil {
			text += ", worth " + d.Prices.Spell(price)
		}
		s.After = []string{text + "."}
	}
	if f.waits != "" {
		s.After = append(s.After, f.waits)
	}
	return s
}
