package ledger

import (
	"math"
	"slices"
)

// jitter is how much the time that calls take to arrive is assumed to vary.
const jitter = 20 * millisecond

// Refusals fewer than strikeSpan calls apart are in quick succession.
const strikeSpan = 50

// Differences between the scores of views, in readings.
const (
	electLead = 0.75 // to be believed instead
	rivalLag  = 2    // to be obeyed as well
	refuted   = 4    // to be out of the running at once
	adoptLead = 8    // to become the rule for limits that have no headers
)

// fade is the share of something with the given lifetime that is left after elapsed.
func fade(elapsed, life int64) float64 { return float64(life) / float64(life+max(elapsed, 0)) }

// A view is a gauge's spend under one charging rule.
type view struct {
	Rule  Charging
	Meter meter
	// Corrected is the net total that readings have added to the meter.
	Corrected int64
	// Surplus holds the last readings that showed less spent than the view.
	Surplus [3]int64
	// Drift is a decaying sum of corrections, in which noise cancels and a wrong
	// rule does not. Score is about how many recent readings another view fitted better.
	Drift, Score float64
	// Unseen is the rate, per nanosecond, of spend that only readings show, and
	// Noise the mean square of a shortfall.
	Unseen, Noise float64
}

func (v *view) rivals(best *view) bool { return v.Score <= best.Score+rivalLag }

// surprise is what the provider may have counted since a reading of the given age.
func (v *view) surprise(age float64) float64 {
	return 1.5*max(v.Unseen, 0)*age + 2*math.Sqrt(v.Noise)
}

// reshape takes a reading's size and shape, and reports whether the views must
// start again.
func (g *gauge) reshape(r *Reading, need, wait int64) bool {
	before, resized := g.Shape, g.N != r.N
	g.N, g.Rounding = r.N, r.Rounding
	g.Shape.learn(r, resized, need, wait)
	return resized || g.Shape.Per != before.Per || g.Shape.Window != before.Window
}

// bounds returns the least and the most that was spent when the call arrived.
func (g *gauge) bounds(r *Reading, held int64) (least, most int64) {
	n, per := r.N*milli, g.Shape.Per
	refill := func(d int64) int64 { return min(mul(max(d, 0), n).floor(per), 2*n) }
	least, most = 0, forever
	if r.Used >= 0 {
		used := min(r.Used, 2*r.N)
		least = max(used-r.Rounding, 0) * milli
		if !g.Shape.Window {
			least = max(least-milli, 0) // what remains is rounded down
		}
		if used+r.Rounding < r.N || used > r.N {
			most = (used + r.Rounding) * milli
		}
	} else if r.Refusing {
		least = n - held
	}
	var from, to int64
	switch {
	case g.Shape.Window:
		return least, most
	case r.Reset > 0 && r.Resolution < second:
		from, to = refill(r.Reset-r.Resolution), refill(r.Reset+r.Resolution)
	case r.Wait > 0 && (r.Unit == Requests || r.Used < 0):
		from, to = n-held+refill(r.Wait-r.Resolution), n-held+refill(r.Wait+r.Resolution)
	default:
		return least, most
	}
	if from <= most && to >= least {
		return max(least, from), min(most, to)
	}
	return least, most
}

// start builds the views from the reading of flights[0], and charges the
// flights that followed it.
func (g *gauge) start(now int64, m *model, r *Reading, flights []*flight) {
	candidates, believed := rules[:], m.Charging
	if g.Unit == Requests || g.Unit == InputTokens {
		candidates, believed = rules[:1], rules[0]
	}
	g.Views, g.Best = make([]view, len(candidates)), slices.Index(candidates, believed)
	for i, rule := range candidates {
		g.Views[i].Rule = rule
	}
	f, rate := flights[0], g.rate()
	read := f.Sent
	if f.Trace.Void { // a refusal comes back at once, so the later date costs nothing
		read = now
	}
	m.GaugeIDs++ // earlier marks mean nothing now
	g.ID, g.Born, g.Newest, g.NewestAt = m.GaugeIDs, flights[len(flights)-1].Serial, f.Serial, f.Sent
	g.Reset.At, g.Doubted, g.Timing = 0, 0, timing{}
	least, most := g.bounds(r, g.held(&g.Views[g.Best], f))
	if most == forever {
		most = max(least, rate.N)
	}
	if r.Used < 0 && !r.Refusing {
		least, most = 0, 0
	}
	for i := range g.Views {
		v := &g.Views[i]
		if min(v.Rule.held(f.Trace.Input/2, f.Call.Output)[g.Unit], g.N)*milli > most && !f.Trace.Void && r.Used >= 0 {
			v.Score = refuted // it cannot have charged more than is spent
		}
		if g.Shape.Window {
			v.Meter, _ = m.History.replay(rate, now, g.Unit, v.Rule, milli)
			g.topUp(now, v, f, r, least, flights[1:])
		} else {
			v.Meter.Last = read
			v.Meter.charge(rate, read, most)
		}
	}
	g.elect()
	best := &g.Views[g.Best]
	own := best.Meter.Sum
	if !g.Shape.Window && !f.Trace.Void {
		own = g.held(best, f)
	}
	g.Tally = tally{Since: f.Sent, Room: (best.Meter.room(rate) + own) / milli, Spent: float64(own) / milli}
	if !g.Shape.Window {
		for _, later := range flights[1:] {
			if !later.Trace.Void && later.Sent > f.Sent-jitter { // or it overtook the call that was read
				g.charge(max(later.Sent, read), later)
			}
		}
	}
	g.advance(now)
	g.expectReset(now, f, r)
}

// topUp adds to a new window what its first reading shows and the history does not.
func (g *gauge) topUp(now int64, v *view, f *flight, r *Reading, used int64, later []*flight) {
	if r.Reset == 0 {
		return // nothing says when it would expire
	}
	for _, other := range later {
		used += g.held(v, other)
	}
	if unseen := used - v.Meter.Sum; unseen > 0 && f.Sent+r.Reset > now && v.Meter.amend(f.At, unseen) == 0 {
		v.Meter.record(g.rate(), now, unseen)
	}
}

// observe compares a reading with what the views showed when its call was
// admitted. A shortfall counts at once, a surplus only when it is sure.
func (g *gauge) observe(now int64, m *model, f *flight, r *Reading) {
	k := g.markOf(f)
	if k == nil || r.Used < 0 && !r.Refusing {
		return
	}
	g.advance(now)
	k.Read = !f.Trace.Void
	best := &g.Views[g.Best]
	late := g.Timing.late(r.Used*milli, k.Used[g.Best], best.Meter.used(g.rate())-best.Corrected)
	at, crowd, calm := f.Sent, f.Trace.Crowd, now < k.Calm
	if late {
		at, crowd = now, m.Pace.crowd(now)
	} else if f.Sent < g.NewestAt || f.Sent == g.NewestAt && f.Serial < g.Newest {
		return
	}
	elapsed, life := max(at-g.NewestAt, 0), max(2*int64(m.Latency), second)
	g.Newest, g.NewestAt = f.Serial, at
	alone := f.Trace.Open == 1 && f.Trace.Call == m.Calls
	var misfit [len(rules)]float64
	for i := range g.Views {
		v := &g.Views[i]
		held := g.held(v, f)
		least, most := g.bounds(r, held)
		// The view's count lies between low and high, depending on the timing.
		then, present := k.Used[i]+v.Corrected, v.Meter.used(g.rate())
		low, high := then, then
		switch {
		case g.Unit == OutputTokens: // it is charged bit by bit, this call's too
			low, high = min(then, present), max(then, present)+2*m.Estimate.output(f.Call.Output)*milli
		case late:
			low, high = present, present
		case alone: // a surplus is about to be trusted, so it must hold for either
			low = min(then, present)
		}
		shortfall := max(least-high, 0)
		var surplus int64
		if calm {
			surplus = max(low-most-int64(crowd*float64(held)), 0)
		}
		if calm && (most < forever || r.Refusing) { // "none left" fits any rule that charges enough
			misfit[i] = math.Abs(v.Drift + float64(shortfall-surplus))
		}
		if r.Refusing && r.Used >= 0 && most/milli+v.Rule.held(f.Trace.Input*3/2, f.Call.Output)[g.Unit] < g.N {
			v.Score += rivalLag // by this rule the call would have fitted
		}
		if v.Surplus = [...]int64{v.Surplus[1], v.Surplus[2], surplus}; !alone {
			surplus = slices.Min(v.Surplus[:])
		}
		if g.Shape.Window && r.Reset == 0 && g.Source != FromHeaders {
			shortfall = 0 // the pause says when there is room again
		}
		g.correct(now, v, f, shortfall-surplus)
		v.Drift = 0.9*v.Drift + float64(shortfall-surplus)
		v.Unseen = (v.Unseen*float64(life) + float64(shortfall-surplus)) / float64(life+elapsed)
		v.Noise += (float64(shortfall)*float64(shortfall) - v.Noise) / 16
	}
	g.score(misfit[:len(g.Views)], float64(f.Trace.Input+16)*milli/2)
	g.elect()
	g.expectReset(now, f, r)
}

func (g *gauge) correct(now int64, v *view, f *flight, amount int64) {
	switch {
	case !g.Shape.Window:
		v.Meter.adjust(g.rate(), now, f.Sent, amount)
	case amount > 0:
		amount = v.Meter.amend(f.Sent, amount)
	default:
		v.Meter.shrink(-amount)
	}
	if v.Corrected += amount; v == &g.Views[g.Best] {
		g.Tally.Spent += float64(amount) / milli
	}
	for i := range v.Surplus {
		v.Surplus[i] = max(v.Surplus[i]+amount, 0)
	}
}

// score counts a reading against each view by how much worse it fitted than the
// best, up to 1, so that no odd reading outweighs the rest.
func (g *gauge) score(misfit []float64, tolerance float64) {
	if slices.Max(misfit) == 0 {
		return
	}
	least := slices.Min(misfit)
	for i, m := range misfit {
		g.Views[i].Score += 1 - (least+tolerance)/(m+tolerance) - g.Views[i].Score/64
	}
}

// elect believes another rule only if it is clearly better.
func (g *gauge) elect() {
	for i := range g.Views {
		if g.Views[i].Score < g.Views[g.Best].Score-electLead {
			g.Best = i
		}
	}
}

// expectReset takes a reset that comes too soon for a sliding window as the
// boundary of a fixed one.
func (g *gauge) expectReset(now int64, f *flight, r *Reading) {
	if g.Shape.Window && r.Reset > 0 && now+r.Reset+r.Resolution < f.Sent+g.Shape.Per-second {
		g.Reset.expect(f.Sent+r.Reset-r.Resolution-jitter, now+r.Reset+r.Resolution, g.Shape.Per)
	}
}

// leastWait is the shortest time that a refused call can have had to wait.
func (g *gauge) leastWait(m *model, f *flight, r *Reading, retryAfter int64) int64 {
	switch {
	case !r.Refusing:
		return 0
	case r.Wait > 0:
		return r.Wait - r.Resolution
	case retryAfter > 0:
		return retryAfter - second
	case g.Strikes >= 2 && f.Trace.Call > m.Pause.Cut:
		return g.Shape.Per // to be refused again and again is the only sign there will be of a window
	}
	return 0
}

// refused notes that this limit refused a call, and reports whether the gauge
// can be trusted to avert the next refusal.
func (g *gauge) refused(now int64, m *model, f *flight, r *Reading, retryAfter int64) bool {
	if f.Trace.Call > m.Pause.Cut {
		if g.Strikes++; f.Trace.Call > g.Refused+strikeSpan {
			g.Strikes = 1
		}
		if span := max(int64(m.Latency)/2, second/4); f.Serial > g.Born {
			if g.Source == FromHeaders { // someone else may be spending, also during the pause
				span = max(span, retryAfter)
			}
			g.Scare += g.refill() * float64(span)
		}
	}
	g.Refused = f.Trace.Call
	// If there is room sooner than the window's oldest call allows, it is a fixed one.
	if wait := max(r.Wait, retryAfter); g.Shape.Window && r.Reset == 0 && wait > 0 {
		rate, w := g.rate(), &g.Views[g.Best].Meter
		if oldest := w.wait(rate, now, rate.N-w.Sum+min(w.Sum, 1)); wait < oldest-rate.Margin-second {
			g.Reset.expect(now, now+wait, g.Shape.Per)
		}
	}
	// A limit that is obeyed and keeps refusing is not the whole story. Headers
	// earn more patience, because they go on correcting it.
	return g.Strikes <= 2 || g.Source == FromHeaders && g.Strikes <= 8
}
