package batch

import (
	"fmt"
	"iter"

	"github.com/sluice/sluice/internal/journal"
)

// A Row is one item of a job's input.
type Row struct {
	// Line says where the row came from. It is only reported.
	Line int
	// Data is stored, and handed to the function and back with the result.
	// It must not change until Load returns.
	Data []byte
	// Request is everything that shapes the answer, such as the model and the
	// prompt. Only its hash is stored. If it is nil, Data is used.
	Request []byte
	// Skip marks a row that needs no call.
	Skip bool
}

// An Input is the argument of [Job.Load]. Only Rows is required.
type Input struct {
	// Rows is read once, on another goroutine, to its end or its first error.
	Rows iter.Seq2[Row, error]
	// Version identifies the rows, as a hash of their file does. If it is set
	// and nothing has changed since the last load, Rows is not read.
	Version string
	// Settings names what all the requests have in common, so that a change to
	// it is noticed before it is paid for. See [OutdatedError].
	Settings string
	// Accept reports whether to load rows that outdate answers. If it is nil or
	// says no, Load returns its argument.
	Accept func(*OutdatedError) bool
	// KeepDuplicates gives rows with equal requests a call each.
	KeepDuplicates bool
	// Describe is called after Rows. Its result is saved with them, and
	// returned in [Status.Description].
	Describe func() string
}

// An OutdatedError reports new [Input.Settings] under which answers would have
// to be bought again, or rows that would take most answers out of the results.
// Going back to settings that still have answers is no error.
type OutdatedError struct {
	// Answers, of the Total in the results, would serve no row.
	Answers, Total int
	// NewSettings is false if only the rows have changed.
	NewSettings bool
}

func (e *OutdatedError) Error() string {
	return fmt.Sprintf("batch: the new input outdates %d of %d answers; set Accept to load it", e.Answers, e.Total)
}

// Load replaces the job's rows. All answers are kept, and serve any row that
// asks the same again. After an error the job is as it was.
func (j *Job) Load(in Input) error {
	if j.unlock == nil {
		return ErrReadOnly
	}
	j.turn.Lock()
	defer j.turn.Unlock()
	old, err := j.journal.Job()
	if err != nil {
		return err
	}
	if in.Describe == nil {
		in.Describe = func() string { return "" }
	}
	labels := journal.Labels{Settings: in.Settings}
	if in.Version != "" {
		labels.Version = fmt.Sprint(in.KeepDuplicates, " ", in.Version)
		if labels.Version == old.Version && labels.Settings == old.Settings {
			return j.journal.Describe(in.Describe())
		}
	}
	return j.journal.Load(func(l *journal.Loader) (journal.Labels, error) {
		if err := in.addRows(l); err != nil {
			return labels, err
		}
		if err := in.checkOutdated(l, in.Settings != old.Settings); err != nil {
			return labels, err
		}
		labels.Description = in.Describe()
		return labels, nil
	})
}

// A keyedRow is a Row whose request was hashed.
type keyedRow struct {
	Row
	key journal.Key
}

func (in *Input) keyedRows(yield func(keyedRow, error) bool) {
	for row, err := range in.Rows {
		if row.Request == nil {
			row.Request = row.Data
		}
		key := journal.KeyOf(row.Request)
		if row.Request = nil; !yield(keyedRow{row, key}, err) {
			return
		}
	}
}

func (in *Input) addRows(l *journal.Loader) error {
	for row, err := range ahead(in.keyedRows, func(r keyedRow) int { return len(r.Data) }) {
		switch {
		case err != nil:
		case row.Skip:
			err = l.Skip(row.Line, row.Data)
		case in.KeepDuplicates:
			err = l.Add(row.Line, row.Data, l.Distinct(row.key))
		default:
			err = l.Add(row.Line, row.Data, row.key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *Input) checkOutdated(l *journal.Loader, newSettings bool) error {
	known, err := l.Knows(in.Settings)
	counts, e := l.Counts(), &OutdatedError{NewSettings: newSettings}
	e.Answers, e.Total = l.Dropped()
	outdated := 2*e.Answers > e.Total
	if newSettings {
		outdated = e.Answers > 0 && counts.PendingCalls > 0 && (!known || counts.Answered == 0)
	}
	if err != nil || !outdated || in.Accept != nil && in.Accept(e) {
		return err
	}
	return e
}
