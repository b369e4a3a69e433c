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
	current [quantities]*state.SizingModel
	effects effects.Store
	// blank and noEffects have learned nothing. They serve a submission that is reported after later runs were learned from.
	blank     *state.SizingModel
	noEffects effects.Store
}

const slotBase = 36

func openModels(env *streams.Env) *models {
	m := &models{
		fitted: streams.OpenTable[*state.SizingModel](env, "models", 1),
		slots:  streams.OpenPackedTable[*state.SizingSlot](env, "slots", 1),
		scores: streams.OpenTable[*state.Scores](env, "scores", 1),
		blank:  newModel(),
	}
	for q := range quantities {
		m.current[q] = m.fitted.Get(q.about().StateKey)
	}
	for key, slot := range m.slots.Scan("") {
		if index, err := strconv.ParseUint(key, slotBase, 32); err == nil {
			m.effects.Load(uint32(index), slot.Values)
		}
	}
	return m
}

func newModel() *state.SizingModel {
	return &state.SizingModel{Mixture: mixture.New(), Gate: gate.New()}
}

func (m *models) of(q quantity) *state.SizingModel { return cmp.Or(m.current[q], m.blank) }

// throughMs returns the latest end that any model has learned from.
func (m *models) throughMs() (ms int64) {
	for _, model := range m.current {
		ms = max(ms, model.GetThroughMs())
	}
	return ms
}

func (m *models) put(q quantity, model *state.SizingModel) {
	m.current[q] = model
	m.fitted.Put(q.about().StateKey, model)
}

// Save stores the slots that have changed.
func (o *operator) Save() {
	o.models.effects.Drain(func(id uint32, values []float32) {
		o.models.slots.Put(strconv.FormatUint(uint64(id), slotBase), &state.SizingSlot{Values: values})
	})
}
