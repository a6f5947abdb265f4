package batch

import (
	"fmt"
	"iter"

	"github.com/sluice/sluice/internal/engine"
)

// A Row is one row of a job's input.
type Row struct {
	// Line says where the row came from. It is only reported.
	Line int
	// Data is stored, and handed to the function and back with the result. It must not change until Load returns.
	Data []byte
	// Request is everything that shapes the answer, such as the model and the prompt. Only its hash is stored. If it
	// is nil, Data and [Input.Settings] are used.
	Request []byte
	// Skip marks a row that needs no call.
	Skip bool
}

// An Input is the argument of [Job.Load]. Only Rows is required.
type Input struct {
	// Rows is read once, on another goroutine, to its end or its first error.
	Rows iter.Seq2[Row, error]
	// Version identifies the rows, as a hash of their file does. If it is set and nothing has changed since the last
	// load, Rows is not read.
	Version string
	// Settings names what all the requests have in common, so that a change to it is noticed before it is paid for.
	Settings string
	// Accept reports whether to load rows that outdate answers. If it is nil or says no, Load returns its argument.
	Accept func(*OutdatedError) bool
	// KeepDuplicates gives rows with equal requests a call each.
	KeepDuplicates bool
	// Describe is called after Rows. Its result is saved with them, and is the Description of the [Status].
	Describe func() string
}

// An OutdatedError reports NewSettings under which Answers, of the Total in the results, would have to be bought
// again, or else rows that would take most answers out of the results. Going back to settings that still have answers
// is no error.
type OutdatedError = engine.OutdatedError

// Load replaces the job's rows. All answers are kept, and serve any row that asks the same again. After an error
// the job is as it was.
func (j *Job) Load(in Input) error {
	format1, err := j.job.Note(engine.Format1Note)
	if err != nil {
		return err
	}
	rows := func(yield func(engine.Row, error) bool) {
		for row, err := range in.Rows {
			if !yield(row.keyed(in.Settings, format1 == in.Settings), err) {
				return
			}
		}
	}
	return j.job.Load(engine.Input{
		Rows: rows, Version: in.Version, Settings: in.Settings,
		Accept: in.Accept, KeepDuplicates: in.KeepDuplicates, Describe: in.Describe,
	})
}

func (r Row) keyed(settings string, wereThoseOfFormat1 bool) engine.Row {
	keyed := engine.Row{Line: r.Line, Data: r.Data, Skip: r.Skip}
	switch {
	case r.Request != nil:
		keyed.Key = engine.KeyOf(r.Request)
	case settings == "":
		keyed.Key = engine.KeyOf(r.Data)
	default:
		keyed.Key = engine.KeyOf(fmt.Appendf(nil, "%q%s", settings, r.Data))
		if wereThoseOfFormat1 { // That format left the settings out of the key.
			keyed.Formers = []engine.Key{engine.KeyOf(r.Data)}
		}
	}
	return keyed
}
