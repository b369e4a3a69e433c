package advice

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpucast/internal/request"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// A Card is a GPU as it is now.
type Card struct {
	// Node is empty for this machine.
	Node      string `json:"node,omitempty"`
	Index     int    `json:"index"`
	UUID      string `json:"uuid"`
	Model     string `json:"model"`
	UsedBytes int64  `json:"used_bytes"`
	FreeBytes int64  `json:"free_bytes"`
}

// isIdle allows for a desktop, which holds less than a CUDA context does.
func (c Card) isIdle() bool { return c.UsedBytes < 256*units.MiB }

func (c Card) String() string {
	where, state := "", "in use"
	if c.Node != "" {
		where = " of " + c.Node
	}
	if c.isIdle() {
		state = "idle"
	}
	return fmt.Sprintf("GPU %d%s (%s, %s, %s free)", c.Index, where, c.Model, state, units.Bytes(c.FreeBytes))
}

// A CommandAnswer is the advice on a command line. There is no request to edit, so it says where the command has room.
type CommandAnswer struct {
	Advice
	// Room has the GPUs to run it on now. It is empty if there are not enough.
	Room []Card `json:"room"`

	cards []Card
}

// OnCommand returns the advice on a command line's job. The sizing may be nil, and cards empty.
func OnCommand(job *schemas.Job, sizing *schemas.Sizing, cards []Card) CommandAnswer {
	a := CommandAnswer{Advice: For(job, sizing, request.Sbatch), cards: cards}
	// It asks a scheduler for nothing, so all that is about a request goes.
	a.Options, a.Lines, a.Unchanged = []string{}, []string{}, []string{}
	a.Wait, a.OtherWaits = nil, []Wait{}
	if a.Mem != nil {
		a.Mem.Reasons = withoutCut(a.Mem.Reasons)
	}
	if a.VRAM != nil {
		a.VRAM.RecommendedBytes = nil
		a.VRAM.Reasons = withoutCut(a.VRAM.Reasons)
	}
	if len(cards) > 0 {
		a.GPU = nil
	}
	a.Room = orEmpty(onOneNode(a.fitting(), int(job.GetGpus())))
	return a
}

// withoutCut leaves out the reason for the size of a cut. A sizing's reasons are only text, so it is known by its opening words.
func withoutCut(reasons []string) []string {
	return slices.DeleteFunc(slices.Clone(reasons), func(reason string) bool { return strings.HasPrefix(reason, "a cut ") })
}

// fitting returns the cards that have room for the command, the best first.
func (a CommandAnswer) fitting() []Card {
	need, known := a.need()
	// Work of unknown size could run another's out of memory, so it goes only where it is alone.
	fitting := slices.DeleteFunc(slices.Clone(a.cards), func(c Card) bool { return c.FreeBytes < need || (!known && !c.isIdle()) })
	slices.SortStableFunc(fitting, func(c, d Card) int {
		switch {
		case c.isIdle() != d.isIdle():
			return cmp.Compare(c.UsedBytes, d.UsedBytes)
		case c.isIdle() && known:
			// The smallest, which leaves the large ones to the work that needs them.
			return cmp.Compare(c.FreeBytes/units.GiB, d.FreeBytes/units.GiB)
		}
		return cmp.Compare(d.FreeBytes/units.GiB, c.FreeBytes/units.GiB)
	})
	return fitting
}

// onOneNode returns the first cards of the first node that has so many among them, or nil.
func onOneNode(cards []Card, count int) []Card {
	for _, first := range cards {
		together := slices.DeleteFunc(slices.Clone(cards), func(c Card) bool { return c.Node != first.Node })
		if len(together) >= count {
			return together[:count]
		}
	}
	return nil
}

// need returns the free VRAM that it should have on each GPU.
func (a CommandAnswer) need() (bytes int64, known bool) {
	if a.VRAM == nil || !a.VRAM.Known() {
		return 0, false
	}
	return a.VRAM.BoundBytes, true
}

// plainUUID matches what may be put in a line for a shell.
var plainUUID = regexp.MustCompile(`^[\w/-]+$`)

// Text returns the answer for a terminal.
func (a CommandAnswer) Text() string {
	var p page
	a.heading(&p)
	p.line("")
	a.predictions(&p, "")
	if len(a.cards) == 0 {
		return p.String()
	}
	p.line("")
	need, known := a.need()
	if len(a.Room) == 0 {
		wanted := "nothing else on it, since too little is known of this work"
		if known {
			wanted = units.Bytes(need) + " free"
		}
		p.line("There is no sure room now: it takes %s, and a GPU should have %s.", units.Count(int(*a.Request.GPUs), "GPU"), wanted)
		p.line("Most free: %s", slices.MaxFunc(a.cards, func(c, d Card) int { return cmp.Compare(c.FreeBytes, d.FreeBytes) }))
		return p.String()
	}
	var uuids []string
	for _, card := range a.Room {
		if known {
			p.line("Room now: %s", card)
		} else {
			p.line("Best chance now: %s", card)
		}
		uuids = append(uuids, card.UUID)
	}
	if slices.ContainsFunc(a.Room, func(c Card) bool { return !c.isIdle() }) {
		p.line("The work that is there already may grow, and the two will slow each other.")
	}
	// CUDA may number the cards in another order than nvidia-smi, so they go by UUID.
	if !slices.ContainsFunc(uuids, func(uuid string) bool { return !plainUUID.MatchString(uuid) }) {
		p.line("export CUDA_VISIBLE_DEVICES=%s", strings.Join(uuids, ","))
	}
	return p.String()
}
