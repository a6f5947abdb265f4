package ledger

// A batch is a guess that the provider counts calls in a long window. The sign
// of one is a run of quick calls followed by a long spell of refusals.
type batch struct {
	Ceiling ceiling
	Per     int64
	Meter   meter
}

func (b *batch) rate() *Rate { return &Rate{N: b.Ceiling.allows(), Per: b.Per, Margin: Margin(b.Per)} }

func (b *batch) limit(model string) Limit {
	return Limit{Rate: Rate{N: b.Ceiling.N, Per: b.Per}, Model: model}
}

func (b *batch) check(now int64, model string, h *Hold) {
	if b.Per == 0 {
		return
	}
	b.Meter.advance(b.rate(), now)
	if wait := b.Meter.wait(b.rate(), now, 1); wait != 0 {
		h.add(wait, ModelScope, AtLimit, Probed, new(b.limit(model)))
	}
}

// admit counts a call and returns how many the window now holds.
func (b *batch) admit(now int64) int64 {
	if b.Per == 0 {
		return 0
	}
	b.Meter.advance(b.rate(), now)
	b.Meter.charge(b.rate(), now, 1)
	return b.Meter.Sum
}

func (b *batch) void(f *flight) {
	if f.Trace.Batch > 0 {
		b.Meter.amend(f.At, -1)
	}
}

// guess makes the window that would explain a spell if the next call succeeds,
// and reports whether there is one. Gap is the time between the run's calls.
func (b *batch) guess(spell *pause, h history, gap float64) bool {
	*b = batch{}
	dry := spell.Until - spell.Since
	if spell.LastRun < 3 || dry < 3*second/2 || float64(dry) < 4*gap {
		return false
	}
	b.Per = roundUp(spell.Latest - spell.LastStart)
	for _, p := range periods {
		if p > b.Per && spell.LastStart+p <= spell.Until {
			b.Per = p
		}
	}
	b.Ceiling.set(spell.LastRun)
	if spell.Until >= spell.LastStart+b.Per { // any sooner, and it is a fixed window
		b.Meter, _ = h.replay(b.rate(), spell.Latest, Requests, Charging{}, 1)
	}
	return true
}
