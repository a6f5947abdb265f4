package job

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/buy"
)

const (
	progressEvery = 200 * time.Millisecond
	// noteEvery is how often the journal is told what was learned and why the job waits.
	noteEvery = 2 * time.Second
	// LongWait is the shortest wait that is worth telling.
	LongWait = 10 * time.Second

	waitNote = "waiting"
)

type (
	// A TargetStatus describes a target: its answers and refusals in this run, its limits, what holds its calls
	// back, and the calls in flight that it has earned.
	TargetStatus = buy.TargetStatus
	// A PackStatus says what the spot check of packed answers has found.
	PackStatus = buy.PackStatus
)

// Progress describes a run at one moment.
type Progress struct {
	engine.Progress
	Targets []TargetStatus
	// Wait is nil while some target takes calls.
	Wait *Wait
	// Batches are those that are out at the provider.
	Batches []BatchStatus
	// Trouble explains the Stall, if there is one.
	Trouble Trouble
}

// A Wait says why no target takes calls, and when the first will.
type Wait struct {
	Target string      `json:"target"`
	Hold   sluice.Hold `json:"hold"`
	Until  time.Time   `json:"until"`
	// Message is what the provider said, if anything.
	Message string `json:"message,omitzero"`
}

func waitOf(targets []TargetStatus, now time.Time) (first *Wait) {
	for _, t := range targets {
		switch {
		case t.Stopped != "" || t.Fallback && t.Hold.Cause == sluice.NotHeld:
		case t.Hold.Cause == sluice.NotHeld:
			return nil
		case first == nil || t.Hold.Wait < first.Hold.Wait:
			first = &Wait{Target: t.Name, Hold: t.Hold, Until: now.Add(t.Hold.Wait), Message: t.Message}
		}
	}
	return first
}

// A Summary says how a run went.
type Summary struct {
	// Job covers all runs, and Run this one.
	Job  engine.Status `json:"job"`
	Run  engine.Tally  `json:"run"`
	Took time.Duration `json:"took_ns"`
	// EarlierFailed is how many of the failed rows a job with a key has kept from earlier inputs.
	EarlierFailed int `json:"earlier_failed,omitzero"`
	// Remedy says what to change for the failed rows that a retry alone would not help, if there are any.
	Remedy string `json:"-"`
	// Unanswered counts the rows that earlier runs left waiting in a keyed table, and that this journal does not have.
	Unanswered int `json:"unanswered_in_table,omitzero"`
	// Overhead is set under Spec.Details.
	Overhead *Overhead `json:"overhead,omitzero"`
	// Spent is the cost of all runs. It means nothing unless Priced is set.
	Spent   float64        `json:"spent"`
	Priced  bool           `json:"priced"`
	Targets []TargetStatus `json:"targets"`
	// Pack is nil if no rows were packed.
	Pack *PackStatus `json:"pack,omitzero"`
	// Batches are those that are still out at the provider.
	Batches []BatchStatus `json:"batches,omitzero"`
	// Results says where they are. It is empty if they could not be written.
	Results string `json:"results"`
	// Columns are those of the results.
	Columns []Column `json:"-"`
	// Name is what [Open] and [Retry] find the job by. Withheld names the settings that a retry must be given.
	Name     string   `json:"name"`
	Withheld []string `json:"-"`
}

func (p *purchase) completeSummary(s *Summary, written bool) (err error) {
	s.Spent, s.Priced = s.Job.Spent(p.price()), p.isPriced()
	s.Name, s.Withheld, s.Batches = p.dest.jobName(), p.description.Withheld, p.batches()
	s.Columns, s.Remedy = p.description.Describe(), p.remedyForRows(s.Job.Causes)
	if !p.isRetry {
		s.EarlierFailed = s.Job.EarlierFailed
	}
	if written {
		s.Results = p.dest.String()
	}
	if p.spec.Details {
		s.Overhead = new(Overhead)
		s.Overhead.Usage, s.Overhead.Cost, err = p.job.Overhead()
	}
	return err
}

// Overhead is what all runs have used that stands on no row: failed attempts, spot checks, lost calls, and answers
// that were replaced or are no longer in the results.
type Overhead struct {
	Usage sluice.Usage `json:"usage"`
	Cost  float64      `json:"cost"`
}

// A watcher reports on a run, to the caller and to the journal.
type watcher struct {
	*purchase
	// toNote carries progress to the goroutine that writes notes, so that a locked journal holds up no report.
	// The fields below are that goroutine's.
	toNote chan Progress
	// wait is what the journal has been told.
	wait Wait
	// remembered is when the executor's memory was last saved, and answers is how many there were then.
	remembered time.Time
	answers    int
}

// watch reports on the run until stop is called.
func (p *purchase) watch(before engine.Status) (stop func()) {
	w := &watcher{purchase: p, toNote: make(chan Progress, 1)}
	w.noteWait("")
	if p.Progress != nil {
		p.Progress(Progress{Progress: engine.Progress{Counts: before.Counts}})
	}
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for progress := range w.toNote {
			w.takeNotes(progress)
		}
		w.remember()
	}()
	go func() {
		defer close(w.toNote)
		for rest := progressEvery; ; rest = w.look() {
			select {
			case <-quit:
				return
			case <-time.After(rest):
			}
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}

// look reports once, and returns when to do so again.
func (w *watcher) look() time.Duration {
	p, running := w.progress()
	if running && w.Progress != nil {
		w.Progress(p)
	}
	if running {
		select {
		case w.toNote <- p:
		default: // The journal is busy, and a later look will do.
		}
	}
	idle := p.Wait != nil && p.Wait.Hold.Wait >= LongWait && p.InFlight == 0
	switch {
	case w.Progress == nil && idle:
		return min(p.Wait.Hold.Wait, time.Minute)
	case w.Progress == nil:
		return noteEvery
	case idle:
		return time.Second
	}
	return progressEvery
}

// takeNotes tells the journal why the job waits and what it has learned, if either has changed.
func (w *watcher) takeNotes(p Progress) {
	if p.Wait.differsFrom(&w.wait) {
		w.wait = *cmp.Or(p.Wait, &Wait{})
		text, _ := json.Marshal(w.wait) // It holds only texts, numbers and a time.
		w.noteWait(string(text))
	}
	if p.Answers != w.answers && time.Since(w.remembered) >= noteEvery {
		w.remember()
		w.remembered, w.answers = time.Now(), p.Answers
	}
}

// The run itself reports a journal that cannot be written, so these two need not.
func (w *watcher) noteWait(text string) { _ = w.job.SetNote(waitNote, text) }
func (w *watcher) remember()            { _ = w.executor.Remember() }

func (p *purchase) progress() (progress Progress, running bool) {
	progress.Progress, running = p.job.Progress()
	progress.Targets = p.executor.Status()
	if progress.Stall != nil {
		progress.Trouble.Journal = p.job.Path()
		progress.Trouble.Cause, progress.Trouble.Remedy = describeFault(progress.Stall.Err)
	}
	if batches := p.shownBatches.Load(); batches != nil {
		progress.Batches = *batches
	}
	progress.Wait = waitOf(progress.Targets, time.Now())
	return progress, running
}

// differsFrom reports whether a wait that was noted is no longer what a reader should be told.
func (w *Wait) differsFrom(noted *Wait) bool {
	if w == nil || w.Hold.Wait < LongWait && w.Hold.Cause != sluice.Outage {
		return noted.Hold.Cause == sluice.Outage || time.Until(noted.Until) >= LongWait
	}
	return w.Hold.Cause != noted.Hold.Cause || w.Until.Sub(noted.Until).Abs() >= time.Second
}
