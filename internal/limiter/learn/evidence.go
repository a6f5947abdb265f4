package learn

import "slices"

// evidence is a model's history, sorted by what became of the calls. The slices of times are in order.
type evidence struct {
	// accepted and ended are when the accepted calls left and ended.
	accepted, ended []int64
	// all has the accepted calls and the refusals, for limiters that count both.
	all []int64
	// sample has the accepted calls that a guess is checked against: those next to a refusal, and some others.
	sample []int64
	// refusals leaves out the calls that left before the previous refusal was heard of.
	refusals []refusal
	// starts are when pauses began.
	starts []int64
	// Calls up to forgotten are missing. Those up to from may prove nothing, since limits change.
	forgotten, from int64
	// dry is the longest time for which calls were surely refused, and lastPause how long the latest pause took.
	dry, lastPause int64

	// latency is how long calls take, or zero if the limit cannot be one on calls in flight.
	latency int64
	// disproved rules out its period and all longer ones, unless they have a penalty.
	disproved guess
	// anchors keeps what anchor has worked out for each period.
	anchors map[int64][]int64
}

// A refusal is a call that would have found no room, had it arrived between at and back.
type refusal struct {
	at, back int64
	// first is set if a pause began with it, and sent if it is a real call rather than the provider's word.
	first, sent bool
}

// gather sorts the history. If probe is not zero, it supposes that a call which leaves then will be accepted.
func gather(h *history, probe int64) *evidence {
	e := &evidence{forgotten: h.Forgotten, anchors: map[int64][]int64{}}
	records := h.Records
	if probe != 0 {
		records = append(slices.Clip(records), Record{Sent: probe})
	}
	var heard int64
	paused, stride := false, len(records)/sampledCalls+1
	for i, r := range records {
		switch r.Fate {
		case charged:
			e.addAccepted(&r)
			if paused || i%stride == 0 || i+1 == len(records) || records[i+1].Fate == refused {
				e.sample = append(e.sample, r.Sent)
			}
			paused = paused && r.Sent < heard
		case refused:
			e.all = append(e.all, r.Back)
			if r.Sent >= heard {
				e.addRefusal(&r, !paused)
				paused, heard = true, r.Back
			}
		}
	}
	for _, times := range [][]int64{e.accepted, e.ended, e.all, e.sample} {
		slices.Sort(times)
	}
	if older := len(e.starts) - fittedPauses; older > 0 {
		e.from = e.starts[older-1]
	}
	e.refusals = e.refusals[max(len(e.refusals)-sampledRefusals, 0):]
	return e
}

func (e *evidence) addAccepted(r *Record) {
	e.accepted, e.all = append(e.accepted, r.Sent), append(e.all, r.Sent)
	if r.Ended {
		e.ended = append(e.ended, r.Back)
	}
}

func (e *evidence) addRefusal(r *Record, first bool) {
	if first {
		e.starts = append(e.starts, r.Sent)
	}
	e.refusals = append(e.refusals, refusal{at: r.Sent, back: r.Back, first: first, sent: true})
	// A wait is rounded up to a second, so until a second before its end there was no room either.
	denied := r.Sent + max(r.Wait-second, 0)
	if denied > r.Sent {
		e.refusals = append(e.refusals, refusal{at: denied, back: denied})
	}
	start := e.starts[len(e.starts)-1]
	e.dry, e.lastPause = max(e.dry, denied-start), r.Sent+r.Wait-start
}

// latest is the time of the last call.
func (e *evidence) latest() int64 { return e.all[len(e.all)-1] }

// anchor returns when a call's period began, if each begins with the first call after the last has ended.
// The call is taken to have arrived slop early.
func (e *evidence) anchor(at, per, slop int64) int64 {
	anchors := e.anchors[per]
	if anchors == nil {
		anchors = []int64{0}
		for _, sent := range e.accepted {
			if sent >= anchors[len(anchors)-1]+per {
				anchors = append(anchors, sent)
			}
		}
		e.anchors[per] = anchors
	}
	next, _ := slices.BinarySearch(anchors, at+1)
	for _, start := range anchors[max(next-2, 0):next] {
		if at-slop < start+per {
			return start
		}
	}
	return at
}

// between counts the times from one, and before another.
func between(times []int64, from, to int64) float64 {
	first, _ := slices.BinarySearch(times, from)
	last, _ := slices.BinarySearch(times, to)
	return float64(max(last-first, 0))
}
