package gpu

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"gpucast/internal/health"
	"gpucast/schemas"
)

// A GPU's status when it gave no reading.
const (
	StatusUnresponsive = "unresponsive"
	StatusLost         = "lost"
	StatusFailed       = "failed"
)

// reopenEvery is how many polls pass before the cards are listed again, since MIG slices come and go.
const reopenEvery = 60

const (
	// A driver cannot be unloaded, nor a card's MIG mode changed, while a process holds it. Both are done on a node with no work,
	// so after releaseAfter idle polls the driver is held only for a moment in each thorough one.
	releaseAfter = 60
	// loadPatience allows for taking hold of it again, which without persistence mode wakes every card.
	loadPatience = 10 * time.Second
)

// A Sampler polls every card without ever waiting long. A call into the driver
// cannot be cancelled, so each card has at most one outstanding, and what a late
// one returns is thrown away. It is not safe for concurrent use.
type Sampler struct {
	driver   Driver
	patience time.Duration
	check    *health.Check

	polls    int
	counting call[int]
	countErr error
	slots    []*slot
	// idlePolls counts those in a row that found no work.
	idlePolls int
	released  bool
}

// A slot is one index of the driver's.
type slot struct {
	call[answer]
	// card belongs to the outstanding call, if there is one.
	card Card
	// devices is what the card last said it was, so that one which fails can be named.
	devices []*schemas.Gpu
	// xids came with an answer that was too late.
	xids []*schemas.Xid
}

type answer struct {
	devices  []*schemas.Gpu
	readings []Reading
}

// NewSampler returns a sampler that waits no longer than patience for the driver.
func NewSampler(driver Driver, patience time.Duration, check *health.Check) *Sampler {
	return &Sampler{driver: driver, patience: patience, check: check}
}

// Poll returns a reading of every device that has ever answered. One that does not now has only its status.
// hasJobs says that the node has work, even if none of it is on a GPU yet. An idle node gives readings only when thorough is true.
func (s *Sampler) Poll(thorough, hasJobs bool) []Reading {
	if s.released && !thorough && !hasJobs {
		return nil
	}
	readings := s.poll(thorough)
	s.idlePolls++
	if hasJobs || slices.ContainsFunc(readings, func(r Reading) bool { return len(r.Processes) > 0 }) {
		s.idlePolls = 0
	}
	isCalling := s.counting.done != nil || slices.ContainsFunc(s.slots, func(slot *slot) bool { return slot.done != nil })
	s.released = s.idlePolls >= releaseAfter && !isCalling
	if s.released {
		s.release()
	}
	return readings
}

// Upgraded reports whether the driver has been replaced by one that this process cannot use.
func (s *Sampler) Upgraded() bool { return errors.Is(s.countErr, ErrUpgraded) }

func (s *Sampler) release() {
	for _, slot := range s.slots {
		slot.card = nil
	}
	s.counting.start(func() (int, error) { return 0, s.driver.Release() })
	_, _ = s.counting.wait(time.Now().Add(loadPatience)) // The next count tells of any trouble.
}

func (s *Sampler) poll(thorough bool) []Reading {
	patience := s.patience
	if s.released {
		patience = max(patience, loadPatience)
	}
	reopen := s.released || s.polls%reopenEvery == 0
	s.polls++
	if reopen || s.counting.done != nil {
		s.count(patience)
	}
	for index, slot := range s.slots {
		if late, ok := slot.start(func() (answer, error) { return s.read(slot, index, reopen, thorough) }); ok && len(late.readings) > 0 {
			slot.xids = append(slot.xids, late.readings[0].Xids...)
		}
	}
	deadline, trouble := time.Now().Add(patience), s.countErr
	var readings []Reading
	for index, slot := range s.slots {
		a, err := slot.wait(deadline)
		if a.devices != nil {
			slot.devices = a.devices
		}
		if err == nil {
			a.readings[0].Xids, slot.xids = append(slot.xids, a.readings[0].Xids...), nil
			readings = append(readings, a.readings...)
			continue
		}
		trouble = errors.Join(trouble, fmt.Errorf("GPU %d: %w", index, err))
		for _, device := range slot.devices {
			readings = append(readings, Reading{GpuSample: &schemas.GpuSample{Gpu: device, Status: statusOf(err)}})
		}
		if len(a.readings) > 0 && len(slot.devices) > 0 {
			readings[len(readings)-len(slot.devices)].Xids = a.readings[0].Xids
		}
	}
	s.check.Set(trouble)
	return readings
}

func (s *Sampler) count(patience time.Duration) {
	// Loading a driver can take seconds, and a late count is as good as any.
	late, _ := s.counting.start(s.driver.Count)
	n, err := s.counting.wait(time.Now().Add(patience))
	n, s.countErr = max(n, late), err
	// A card that is no longer counted keeps its slot, and is reported as failed.
	for len(s.slots) < min(n, schemas.MaxNodeGPUs) {
		s.slots = append(s.slots, &slot{})
	}
}

func (s *Sampler) read(slot *slot, index int, reopen, thorough bool) (answer, error) {
	if slot.card == nil || reopen {
		card, err := s.driver.Open(index)
		if err != nil {
			return answer{}, err
		}
		slot.card = card
	}
	readings, err := slot.card.Read(thorough)
	return answer{slot.card.Devices(), readings}, err
}

func statusOf(err error) string {
	switch {
	case errors.Is(err, errSilent):
		return StatusUnresponsive
	case errors.Is(err, ErrLost):
		return StatusLost
	default:
		return StatusFailed
	}
}
