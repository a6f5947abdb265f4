package sluice

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/ledger"
)

// Snapshot describes the limits and what holds calls back. With a store it
// does not block: it shows what the limiter last heard, and asks for news.
// Call [Limiter.Sync] first to see the latest.
func (l *Limiter) Snapshot() Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refresh()
	s := Snapshot{Account: l.config.Account, Waiting: l.waiting(), InFlight: len(l.ledger.Flights), Limits: []LimitStatus{}}

	limits, known := l.ledger.Status(l.ledgerNow())
	for _, st := range limits {
		s.Limits = append(s.Limits, LimitStatus{fromLimit(&st.Limit), Source(st.Source), int(st.Remaining), st.Share})
	}
	models := make(map[string]ModelStatus, len(known))
	for _, m := range known {
		models[m.Name] = ModelStatus{
			Name: m.Name, InFlight: int(m.Open), Hold: fromHold(&m.Pause), MeanOutput: int(m.MeanOutput),
			Charging: Charging{Basis(m.Charging.Basis), m.Charging.Kept},
		}
	}
	busiest := 0
	for w, waiting := range l.queue.Lanes() {
		m := models[w.Model]
		m.Name, m.Waiting, m.Hold = w.Model, waiting, l.holdOf(&w.Value.call)
		if models[w.Model] = m; waiting > busiest && m.Hold.Cause != NotHeld {
			busiest, s.Hold = waiting, m.Hold
		}
	}
	s.Models = slices.AppendSeq([]ModelStatus{}, maps.Values(models))
	slices.SortFunc(s.Models, func(a, b ModelStatus) int { return strings.Compare(a.Name, b.Name) })
	return s
}

func (l *Limiter) holdOf(call *ledger.Call) Hold {
	if l.shared != nil && l.shared.failure != nil {
		return Hold{Cause: StoreDown}
	}
	h := l.ledger.Check(l.ledgerNow(), l.member, call)
	return fromHold(&h)
}

// ledgerNow is the present on the ledger's clock, which is the store's.
func (l *Limiter) ledgerNow() int64 {
	if l.shared == nil {
		return l.now()
	}
	return l.ledger.Now + l.now() - l.shared.heardAt
}

func (l *Limiter) waiting() int {
	if l.shared == nil {
		return l.queue.Len()
	}
	return l.queue.Len() + l.shared.asking
}
