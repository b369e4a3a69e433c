package sizing

import (
	"cmp"
	"strconv"

	"gpucast/operators/sizing/internal/effects"
	"gpucast/operators/sizing/internal/gate"
	"gpucast/operators/sizing/internal/mixture"
	"gpucast/schemas/state"
	"gpucast/streams"
)

// models holds all that is learned. Each table is bounded by its keys.
type models struct {
	// fitted is keyed by quantity, slots by number, and scores by quantity and kind of evidence.
	fitted  *streams.Table[*state.SizingModel]
	slots   *streams.Table[*state.SizingSlot]
	scores  *streams.Table[*state.Scores]
	effects effects.Store
	// blank and noEffects have learned nothing.
	blank     *state.SizingModel
	noEffects effects.Store
}

const slotBase = 36

func openModels(env *streams.Env) *models {
	m := &models{
		fitted: streams.OpenTable[*state.SizingModel](env, "models", 1),
		slots:  streams.OpenTable[*state.SizingSlot](env, "slots", 1),
		scores: streams.OpenTable[*state.Scores](env, "scores", 1),
		blank:  newModel(),
	}
	for key, slot := range m.slots.Scan("") {
		if index, err := strconv.ParseUint(key, slotBase, 32); err == nil {
			m.effects.Load(uint32(index), slot)
		}
	}
	return m
}

func newModel() *state.SizingModel {
	return &state.SizingModel{Mixture: mixture.New(), Gate: gate.New()}
}

func (m *models) of(q quantity) *state.SizingModel { return cmp.Or(m.fitted.Get(q.key()), m.blank) }

// throughMs returns the latest end that any model has learned from.
func (m *models) throughMs() (ms int64) {
	for q := range quantities {
		ms = max(ms, m.of(q).ThroughMs)
	}
	return ms
}

func (m *models) storeEffects() {
	m.effects.Drain(func(index uint32, slot *state.SizingSlot) {
		m.slots.Put(strconv.FormatUint(uint64(index), slotBase), slot)
	})
}
