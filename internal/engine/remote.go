package engine

import (
	"context"
)

// A RemoteBatch is a set of calls that a provider answers later. It is on record before it is sent, and outlives
// the process. No run buys its items while it is out, and the most that it can cost counts against the budget.
type RemoteBatch struct {
	ID int64
	// Worst is the most that its unsettled calls can cost.
	Worst float64
	// State is whatever its sender needs to find it again.
	State string
}

// leaveOutBatches keeps a run from the items that are out in batches, and from the money that they may cost.
func (r *run) leaveOutBatches() error {
	for id, err := range query(r.job.readers, scanOne[int64], `SELECT item FROM sluice_batch_items`) {
		if err != nil {
			return err
		}
		r.cursor.taken.add(id)
	}
	return r.job.readers.QueryRow(`SELECT total(worst) FROM sluice_batches`).Scan(&r.budget.inBatches)
}

// A Remote is a run whose calls go out in batches. Its caller forms a batch with [Remote.Ready], [Remote.Add] and
// [Remote.Record], sends it, and later hands in its results with [Remote.Calls], [Remote.Settle] and
// [Remote.Save]. It is not safe for concurrent use.
type Remote struct {
	job *Job
	run *run

	ready itemQueue
	// again lists the items to ask again. Their rows are read anew.
	again []itemRef
	// skipped lists those that join them once the batch that is being formed is on record.
	skipped []itemRef
	// sampling holds back the items that are not in the sample.
	sampling bool

	draft      []batchItem
	draftWorst float64
	settled    settlement
}

// An itemRef is what the journal may not know about an item that is to be asked again.
type itemRef struct {
	id      int64
	attempt int
	hint    string
}

func refOf(item *Item) itemRef { return itemRef{item.stored.ID, item.Attempt, item.Hint} }

// Remote starts a run that sends batches. Of the options, those about calls in flight mean nothing to it.
func (j *Job) Remote(ctx context.Context, opts Options) (*Remote, error) {
	r, err := j.startRun(ctx, nil, opts)
	if err != nil {
		return nil, err
	}
	return &Remote{job: j, run: r}, nil
}

// Close ends the run. Its batches stay out.
func (m *Remote) Close() Progress {
	m.job.endRun()
	return m.run.progress()
}

// Progress reports on the run.
func (m *Remote) Progress() Progress { return m.run.progress() }

// BeginSample restricts the run to n items from all over the input, until [Remote.EndSample].
func (m *Remote) BeginSample(n int) error {
	r := m.run
	spread := *r.cursor
	spread.shuffle()
	m.sampling = true
	for item, err := range spread.all {
		if err != nil || m.ready.len() == n {
			return err
		}
		r.cursor.taken.add(item.stored.ID)
		m.ready.push(item)
	}
	return nil
}

// EndSample lets the run go on to the other items.
func (m *Remote) EndSample() { m.sampling = false }

// Ready returns the next items to ask: enough for the largest call, or all that there are for now.
func (m *Remote) Ready() ([]*Item, error) {
	cursor := m.run.cursor
	for !m.ready.isFull() {
		var page []*Item
		var err error
		switch {
		case len(m.again) > 0:
			page, err = m.readAgain()
		case !m.sampling && !cursor.done():
			page, err = cursor.nextPage()
		default:
			return m.ready.items, nil
		}
		if err != nil {
			return nil, err
		}
		m.ready.push(page...)
	}
	return m.ready.items, nil
}

func (m *Remote) readAgain() (page []*Item, err error) {
	refs := m.again[:min(len(m.again), rowsAtOnce)]
	m.again = m.again[len(refs):]
	ids, byID := make([]int64, len(refs)), map[int64]itemRef{}
	for i, ref := range refs {
		ids[i], byID[ref.id] = ref.id, ref
	}
	page, err = m.job.readItems(ids)
	for _, item := range page {
		ref := byID[item.stored.ID]
		item.Attempt, item.Hint = ref.attempt, ref.hint
	}
	return page, err
}

// BudgetLeft returns what the budget would have left if no batch were out. Without one it is infinite.
func (m *Remote) BudgetLeft() float64 {
	r := m.run
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.budgetLeftLocked() + r.budget.inBatches
}

// Add makes the first n ready items the next call of the batch that is being formed, whose calls are numbered from 0.
// Memo comes back with the call's result, and worst is the most that it can cost. If that does not fit the budget
// beside the batches that are out, Add returns a [*BudgetError] and adds nothing.
func (m *Remote) Add(n int, memo string, worst float64) error {
	r := m.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.draftWorst+worst > r.budgetLeftLocked() {
		return r.budget.refusal(r.tally.Cost, worst)
	}
	call := 0
	if len(m.draft) > 0 {
		call = m.draft[len(m.draft)-1].Call + 1
	}
	for slot, item := range m.ready.take(n) {
		m.draft = append(m.draft, batchItem{
			Call: call, Slot: slot, ID: item.stored.ID, Key: item.Key, Attempt: item.Attempt + 1, Hint: item.Hint,
		})
	}
	first := &m.draft[len(m.draft)-n]
	first.Memo, first.Worst = memo, worst
	m.draftWorst += worst
	return nil
}

// Skip leaves the first n ready items for a later batch.
func (m *Remote) Skip(n int) {
	for _, item := range m.ready.take(n) {
		m.skipped = append(m.skipped, refOf(item))
	}
}

// Reject gives outcomes to the first ready items, which cannot be sent.
func (m *Remote) Reject(outcomes []Outcome) error {
	call := &RemoteCall{Items: m.ready.take(len(outcomes))}
	for _, item := range call.Items {
		item.Attempt++
	}
	m.conclude(call, outcomes, Receipt{})
	return m.Save()
}

// Record puts the batch that has been formed on record. Send it only afterwards.
func (m *Remote) Record(state string) (RemoteBatch, error) {
	r := m.run
	b := RemoteBatch{Worst: m.draftWorst, State: state}
	var err error
	b.ID, err = m.job.addBatch(b, m.draft)
	if err := m.saved(err); err != nil {
		return b, err
	}
	m.again = append(m.skipped, m.again...)
	m.draft, m.draftWorst, m.skipped = m.draft[:0], 0, nil
	r.mu.Lock()
	defer r.mu.Unlock()
	r.budget.inBatches += b.Worst
	return b, nil
}

// Update replaces the state of a batch.
func (m *Remote) Update(id int64, state string) error {
	_, err := m.job.writer.Exec(`UPDATE sluice_batches SET state = ? WHERE id = ?`, state, id)
	return m.saved(err)
}

// Remove forgets a batch, once [Remote.Release] has emptied it.
func (m *Remote) Remove(id int64) error {
	_, err := m.job.writer.Exec(`DELETE FROM sluice_batches WHERE id = ?`, id)
	return m.saved(err)
}

// saved describes the error of a write. No answer is lost by it, since the provider still has the results.
func (m *Remote) saved(err error) error {
	if err != nil {
		return &SaveError{Err: err}
	}
	return m.job.CheckPlace()
}
