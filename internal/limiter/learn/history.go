package learn

import (
	"slices"
	"sort"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// A fate is what became of a call.
type fate uint8

const (
	charged   fate = iota // It was accepted, or nothing else has been heard.
	uncharged             // It says nothing about any limit.
	stray                 // Its refusal was put down to chance.
	refused               // No stated limit explains its refusal.
)

// A Record is what is remembered of one call.
type Record struct {
	// At is when it was admitted, Sent when it left, and Back when it ended or was refused.
	At, Sent, Back int64
	// Wait is what its refusal asked for.
	Wait int64
	// Usage is the estimated input and the expected output, until the call is Settled.
	Usage quota.Usage
	Cap   int64
	// Open is how many calls were in flight, with this one.
	Open           int32
	Fate           fate
	Ended, Settled bool
}

// held is what a rule takes for the call when it arrives.
func (r *Record) held(rule quota.Charging, unit quota.Unit) float64 {
	return float64(rule.Held(r.Usage.Input, r.Cap)[unit])
}

// final is what a rule has taken for the call once it has ended.
func (r *Record) final(rule quota.Charging, unit quota.Unit) float64 {
	return float64(rule.Final(r.Usage, r.Cap)[unit])
}

// A history holds a model's recent calls in the order of their admission. They are numbered from 1.
type history struct {
	Records []Record
	// Calls is the number of the latest.
	Calls int64
	// Forgotten is when the last one was admitted that is no longer held.
	Forgotten int64
}

func (h *history) add(r Record) {
	for len(h.Records) >= historyCalls || len(h.Records) > 0 && h.Records[0].At < r.At-historySpan {
		h.Forgotten, h.Records = h.Records[0].At, h.Records[1:]
	}
	h.Records = append(h.Records, r)
	h.Calls++
}

// from returns the records from a call on, or none if that call is forgotten.
func (h *history) from(number int64) []Record {
	i := int64(len(h.Records)) - 1 - (h.Calls - number)
	if i < 0 {
		return nil
	}
	return h.Records[i:]
}

// since counts the calls after a time.
func (h *history) since(at int64) int {
	return len(h.Records) - sort.Search(len(h.Records), func(i int) bool { return h.Records[i].At > at })
}

// lastAt is the time of the latest call.
func (h *history) lastAt() int64 {
	if len(h.Records) == 0 {
		return 0
	}
	return h.Records[len(h.Records)-1].At
}

// lastTurnAt is the time of the latest call that has not given its turn back.
func (h *history) lastTurnAt() int64 {
	for _, r := range slices.Backward(h.Records) {
		if r.Fate != stray {
			return r.At
		}
	}
	return 0
}

// rate is the calls a second among the last few from a time on, or the top rate if there are none.
func (h *history) rate(from int64) float64 {
	gaps := min(h.since(from-1)-1, 2*firstBurst)
	if gaps < 1 {
		return topRate
	}
	return float64(gaps) * float64(second) / float64(max(h.lastAt()-h.Records[len(h.Records)-1-gaps].At, 1))
}
