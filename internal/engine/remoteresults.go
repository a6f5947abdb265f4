package engine

import (
	"slices"
)

// maxHeld bounds the failures that the canary holds. A batch can bring any number at once.
const maxHeld = 1000

// A RemoteCall is a call in a batch that is out.
type RemoteCall struct {
	// Items have no Data if their rows have left the input. Their answers are kept all the same.
	Items []*Item
	// Memo and Worst are those given to [Remote.Add].
	Memo  string
	Worst float64

	batch  int64
	number int
}

// Calls returns, by number, those of a batch's calls that are not settled yet.
func (m *Remote) Calls(batch int64, numbers []int) (map[int]*RemoteCall, error) {
	return m.job.unsettledCalls(batch, numbers)
}

// Settle takes a call out of its batch, with one outcome for each item. With nil outcomes the call counts as never
// made, and its items go into a later batch. Call [Remote.Save] before turning to another batch.
func (m *Remote) Settle(call *RemoteCall, outcomes []Outcome, receipt Receipt) {
	m.settled.Batch = call.batch
	m.settled.Calls = append(m.settled.Calls, call.number)
	m.settled.Worst += call.Worst
	if outcomes == nil {
		for _, item := range call.Items {
			item.Attempt--
			m.again = append(m.again, refOf(item))
		}
		return
	}
	m.run.mu.Lock()
	m.run.tally.Sent++
	m.run.mu.Unlock()
	m.conclude(call, outcomes, receipt)
}

// conclude treats outcomes as those of a live call, but keeps no row in memory for a retry.
func (m *Remote) conclude(call *RemoteCall, outcomes []Outcome, receipt Receipt) {
	r := m.run
	c := &Call{Items: call.Items, run: r}
	c.Bill(receipt)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.concludeLocked(c, outcomes)
	for len(r.retries) > 0 { // A batch takes longer than any backoff.
		m.again = append(m.again, refOf(r.dequeueLocked()))
	}
	for _, item := range slices.Backward(r.due.take(r.due.len())) {
		if outcomes[0].First {
			m.ready.insert(0, item)
		} else {
			m.again = append(m.again, refOf(item))
		}
	}
	for len(r.canary.held) > maxHeld {
		last := len(r.canary.held) - 1
		m.again = append(m.again, itemRef{id: r.canary.held[last].item.stored.ID})
		r.canary.held = slices.Delete(r.canary.held, last, last+1)
	}
}

// Save commits what has been settled.
func (m *Remote) Save() error {
	r := m.run
	r.mu.Lock()
	unsaved := r.commitLocked(r.tally)
	r.unsaved = outbox{}
	r.budget.inBatches = max(r.budget.inBatches-m.settled.Worst, 0)
	r.mu.Unlock()
	settled := m.settled
	m.settled = settlement{}
	if len(unsaved.changes) == 0 && len(settled.Calls) == 0 {
		return nil
	}
	return m.saved(m.job.settle(settled, unsaved))
}

// Release settles the calls of a batch that have had no result, and returns how many there were. Up to billed of
// them may have been billed, and so count at their worst.
func (m *Remote) Release(batch int64, billed int) (released int, err error) {
	for {
		const first = `SELECT call FROM sluice_batch_items WHERE batch = ? AND slot = 0 ORDER BY call LIMIT ?`
		numbers, err := collect(query(m.job.readers, scanOne[int], first, batch, pageRows))
		if err != nil {
			return released, err
		}
		calls, err := m.Calls(batch, numbers)
		if err != nil || len(calls) == 0 {
			return released, err
		}
		for _, number := range numbers {
			if released < billed {
				m.abandon(calls[number])
			}
			m.Settle(calls[number], nil, Receipt{})
			released++
		}
		if err := m.Save(); err != nil {
			return released, err
		}
	}
}

func (m *Remote) abandon(call *RemoteCall) {
	r := m.run
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tally.Sent++
	r.tally.Abandoned++
	r.tally.Cost += call.Worst
}

// Judge returns a [*CanaryError] if the results so far show that the job's settings are wrong. Final says that no
// more results will come.
func (m *Remote) Judge(final bool) error {
	r := m.run
	r.mu.Lock()
	if final || r.canary.tripped() {
		r.judgeCanaryLocked()
	}
	stopped := r.stopped
	r.mu.Unlock()
	if stopped != nil {
		return stopped
	}
	return m.Save()
}
