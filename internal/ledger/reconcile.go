package ledger

import (
	"math"
	"slices"
)

// jitter is how much the time that calls take to arrive is assumed to vary.
const jitter = 20 * millisecond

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
	// Drift is a decaying sum of errors, in which noise cancels and a wrong rule
	// does not. Score is a decaying sum of its squares.
	Drift, Score float64
	// Unseen is the rate, per nanosecond, of spend that only readings show, and
	// Noise the mean square of a shortfall.
	Unseen, Noise float64
}

func (v *view) rivals(best *view) bool { return v.Score <= 4*best.Score }

// surprise is what the provider may have counted since the newest reading.
func (v *view) surprise(latency int64) float64 {
	return 1.5*max(v.Unseen, 0)*float64(latency) + 2*math.Sqrt(v.Noise)
}

// reshape takes a reading's size and shape, and reports whether the views must
// start again.
func (g *gauge) reshape(r *Reading, fresh bool) bool {
	before := g.Shape
	resized := g.N != r.N
	g.N, g.Rounding = r.N, r.Rounding
	g.Shape.learn(r, resized)
	return fresh || resized || g.Shape.Per != before.Per || g.Shape.Window != before.Window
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
	case r.Reset > 0:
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
	m.GaugeIDs++ // earlier marks mean nothing now
	g.ID, g.Born, g.Newest, g.NewestAt = m.GaugeIDs, flights[len(flights)-1].Serial, f.Serial, f.Sent
	g.ClearAt, g.Doubted = 0, 0
	least, most := g.bounds(r, g.held(&g.Views[g.Best], f))
	if most == forever {
		most = max(least, rate.N)
	}
	if r.Used < 0 && !r.Refusing {
		least, most = 0, 0
	}
	for i := range g.Views {
		v := &g.Views[i]
		if excess := float64(g.held(v, f) - most); excess > 0 && !f.Trace.Void && r.Used >= 0 {
			v.Drift, v.Score = -excess, excess*excess // it cannot have charged more than is spent
		}
		if g.Shape.Window {
			v.Meter = m.History.window(rate, now, g.Unit, v.Rule, milli)
			g.topUp(now, v, f, r, least, flights[1:])
		} else {
			v.Meter.Last = f.Sent
			v.Meter.charge(rate, f.Sent, most)
		}
	}
	g.elect()
	if !g.Shape.Window {
		for _, later := range flights[1:] {
			if !later.Trace.Void {
				g.charge(max(later.Sent, f.Sent), later)
			}
		}
	}
	g.advance(now)
	g.expectReset(f.Sent, r.Reset, r.Resolution)
	g.Tally.restart(now, g.Views[g.Best].Meter.room(rate)/milli)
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
	if k.Read = !f.Trace.Void; f.Serial < g.Newest {
		return
	}
	g.advance(now)
	elapsed, life := max(f.Sent-g.NewestAt, 0), max(2*int64(m.Latency), second)
	g.Newest, g.NewestAt = f.Serial, f.Sent
	alone, calm := f.Trace.Open == 1 && f.Trace.Call == m.Calls, now < k.Calm
	for i := range g.Views {
		v := &g.Views[i]
		held := g.held(v, f)
		least, most := g.bounds(r, held)
		expected := k.Used[i] + v.Corrected
		shortfall := max(least-expected, 0)
		var surplus int64
		if calm {
			surplus = max(expected-most-int64(f.Trace.Crowd*float64(held)), 0)
			v.Drift = 0.9*v.Drift + float64(shortfall-surplus)
			v.Score = 0.95*v.Score + v.Drift*v.Drift
		}
		if v.Surplus = [...]int64{v.Surplus[1], v.Surplus[2], surplus}; !alone {
			surplus = slices.Min(v.Surplus[:])
		}
		if g.Shape.Window && r.Reset == 0 && g.Source != FromHeaders {
			shortfall = 0 // the pause says when there is room again
		}
		g.correct(now, v, f, shortfall-surplus)
		v.Unseen = (v.Unseen*float64(life) + float64(shortfall-surplus)) / float64(life+elapsed)
		v.Noise += (float64(shortfall)*float64(shortfall) - v.Noise) / 16
	}
	g.elect()
	g.expectReset(f.Sent, r.Reset, r.Resolution)
	if r.Refusing && !g.Shape.Window {
		g.Scare += float64(g.N*milli) * float64(life) / 4 / float64(g.Shape.Per)
	}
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
	v.Corrected += amount
	for i := range v.Surplus {
		v.Surplus[i] = max(v.Surplus[i]+amount, 0)
	}
}

// elect believes another rule only if it is clearly better.
func (g *gauge) elect() {
	for i := range g.Views {
		if g.Views[i].Score < g.Views[g.Best].Score/2 {
			g.Best = i
		}
	}
}

// expectReset notes that a window will hold nothing that was sent up to a call.
// For a sliding window that is no news; for a fixed one it is the boundary.
func (g *gauge) expectReset(sent, reset, resolution int64) {
	at := sent + reset + resolution + 2*jitter
	if g.Shape.Window && reset > 0 && (g.ClearAt == 0 || at < g.ClearAt+g.Shape.Per/2) {
		g.ClearAt, g.ClearUpTo = at, sent
	}
}

// refused notes that this limit refused a call.
func (g *gauge) refused(now int64, f *flight, r *Reading, retryAfter int64) {
	g.Confirmed = true
	if !g.Shape.Window || r.Reset > 0 {
		return
	}
	// If there is room sooner than the window's oldest call allows, it is a fixed one.
	wait, rate, v := max(r.Wait, retryAfter), g.rate(), &g.Views[g.Best]
	if own := v.Meter.wait(rate, now, max(rate.N-v.Meter.Sum, 0)+min(v.Meter.Sum, 1)); wait > 0 && wait < own-rate.Margin-second {
		g.ClearAt, g.ClearUpTo = max(now, f.Sent+wait)+2*jitter, now
	}
}
