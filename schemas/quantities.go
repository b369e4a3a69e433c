package schemas

// Whole reports whether amounts in this unit are whole numbers in files, columns and JSON.
func (u Unit) Whole() bool { return u == UnitBytes || u == UnitSeconds }

// Column names one of the quantity's figures in a file or table: "run_time_bound_s" for "bound".
func (q *Quantity) Column(figure string) string { return q.Name + "_" + figure + q.Unit.Suffix() }

// Memories returns the quantities that are counted in bytes: RAM, then VRAM.
func Memories() []*Quantity {
	var memories []*Quantity
	for i := range Quantities {
		if Quantities[i].Unit == UnitBytes {
			memories = append(memories, &Quantities[i])
		}
	}
	return memories
}

// ReplaceReasons gives each of the sizing's predictions one reason in place of its own. Remedies tell as much of a script, so they go too.
func (s *Sizing) ReplaceReasons(reason string) {
	s.Remedies = nil
	for i := range Quantities {
		q := &Quantities[i]
		if p := q.Estimate(s); p != nil {
			p.Reasons = []string{reason}
			q.SetEstimate(s, p)
		}
	}
}
