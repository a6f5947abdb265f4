package engine

const (
	// fullyRetriedRows is how many failing rows go on to use all their attempts.
	fullyRetriedRows = 3
	// minFailuresToStop is the fewest failures that can say something about a job's settings.
	minFailuresToStop = 3
	// probes is how many other rows are tried from those already read, and again from the rest of the input.
	probes = 3
)

// A canary keeps a job whose settings are wrong from paying for every row. It lasts until the first answer.
//
// Until then no row becomes a dead letter. Once [Options.Canary] calls have failed, it trips: only a few rows
// from other parts of the input are tried, since the first ones may all be bad alike. If these fail too, the
// run ends with all its rows pending.
type canary struct {
	// size is the number of failed calls at which it trips, or 0 once it is over.
	size    int
	failing int
	first   *Failure
	// mixed is set if the failures have different causes.
	mixed bool
	// probing is set while the supervisor has yet to read the probes.
	probing bool
	// held lists the items that become dead letters if the run goes on.
	held []heldItem
	// parked lists the items whose next attempt waits for the verdict.
	parked []*Item
}

type heldItem struct {
	item   *Item
	failed itemRecord
}

func (c *canary) tripped() bool { return c.size > 0 && c.failing >= c.size }

// noteFailure counts a call that brought no answer, unless its first item has failed before, and reports whether that
// trips the canary. A failure that uses no attempt counts too, since it was paid for.
func (c *canary) noteFailure(item *Item, f *Failure) (trips bool) {
	if c.size == 0 || item.failed {
		return false
	}
	item.failed = true
	item.exempt = item.exempt || c.failing < fullyRetriedRows
	if c.first == nil {
		c.first = f
	}
	c.mixed = c.mixed || f.Cause != c.first.Cause
	c.failing++
	return c.failing == c.size
}

// verdict returns nil if the failures are the rows' own. Call it only when no call is left to wait for.
func (c *canary) verdict() *CanaryError {
	if c.tripped() || len(c.held) >= minFailuresToStop && !c.mixed {
		return &CanaryError{Rows: max(c.failing, len(c.held)), Failure: c.first}
	}
	return nil
}

// tripCanaryLocked calls back the calls that wait, and tries rows from elsewhere.
func (r *run) tripCanaryLocked() {
	r.recallLocked(nil)
	for n := min(probes, r.fresh.len()); n > 0; n-- {
		rows := r.fresh.len()
		r.probeLocked(r.fresh.remove(rows*n/min(probes, rows) - 1))
	}
	r.canary.probing = true
	signal(r.wake)
}

func (r *run) probeLocked(item *Item) {
	item.exempt = true
	r.due.push(item)
}

// holdLocked stores a final failure as one that the next run would try again.
func (r *run) holdLocked(item *Item, failed itemRecord) {
	r.canary.held = append(r.canary.held, heldItem{item, failed})
	failed.Attempts, failed.Hint = 0, ""
	r.recordLocked(item, failed)
}

// parkLocked sets aside the items that are due and must wait for the verdict.
func (r *run) parkLocked() {
	for _, item := range r.due.take(r.due.len()) {
		if item.exempt {
			r.due.push(item)
		} else {
			r.canary.parked = append(r.canary.parked, item)
		}
	}
}

// endCanaryLocked lets the run go on, and the failures stand.
func (r *run) endCanaryLocked() {
	if r.canary.size == 0 {
		return
	}
	for _, h := range r.canary.held {
		r.deadLetterLocked(h.item, h.failed)
	}
	r.due.push(r.canary.parked...)
	r.canary = canary{}
}

// judgeCanaryLocked decides when no call is left to wait for.
func (r *run) judgeCanaryLocked() {
	if err := r.canary.verdict(); err != nil {
		r.stopLocked(err)
	} else {
		r.endCanaryLocked()
	}
}
