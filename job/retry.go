package job

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine"
)

// These select rows that have an answer, where [Retry] otherwise takes the cause of a failure.
const (
	// CausePacked selects the rows that were answered in a pack, and asks them alone.
	CausePacked = "packed"
	// CauseOutdated selects the rows that a job with a key has kept from earlier settings.
	CauseOutdated = "outdated"
	// EveryRow selects all rows, whatever their state.
	EveryRow = "all"
)

// Retry gives a job's failed rows a new set of attempts, and updates its results. It leaves pending rows to [Run].
// With a cause it takes only the rows that failed for that.
//
// It uses the Spec of the job's last run, or of its job file if name is one. Change, if set, may alter that, though
// not what the job is, and must supply the settings that were not recorded because they may hold a secret. If it sets
// Targets that the job did not have, the rows go only to those.
//
// The summary is nil if there was no row to retry, or the job did not get as far as its calls.
func Retry(ctx context.Context, name, cause string, change func(*Spec) error, opts Options) (_ *Summary, err error) {
	last, err := reopen(name)
	if err != nil {
		return nil, err
	}
	defer func() { err = closeJournal(last.job.Journal, err) }()
	switch cause {
	case EveryRow:
	case CausePacked:
		if last.Embedding {
			return nil, invalidf("embeddings are the same alone as in a call of many, so none needs asking again")
		}
	case CauseOutdated:
		if last.Key == "" {
			return nil, nil
		}
	default:
		if err := checkCause(last.status.Causes, cause); err != nil || last.status.Failed == 0 {
			return nil, err
		}
	}
	spec, elsewhere, err := last.spec(change)
	if err != nil {
		return nil, err
	}
	if cause == CausePacked {
		spec.Pack = 0
	}
	s, err := last.resume(ctx, spec, elsewhere, opts)
	if err != nil {
		return nil, err
	}
	defer s.close()
	selection, err := s.selectAgain(ctx, cause)
	if err == nil {
		err = s.openSink(ctx)
	}
	if err != nil || selection == nil {
		return nil, err
	}
	return (&purchase{session: s, isRetry: true}).run(ctx, *selection)
}

// checkCause refuses a cause that no row has, unless it is empty or no row has failed at all.
func checkCause(counts map[string]int, cause string) error {
	if cause == "" || len(counts) == 0 || counts[cause] > 0 {
		return nil
	}
	return invalidf("no row failed for the cause %q", cause).
		Hint("the causes are %s", strings.Join(slices.Sorted(maps.Keys(counts)), ", "))
}

// selectAgain readies the rows of a retry, and returns nil if there are none.
func (s *session) selectAgain(ctx context.Context, cause string) (*engine.Selection, error) {
	selection := s.selection()
	var selects func(*engine.Result) bool
	switch cause {
	case EveryRow:
		selects = func(r *engine.Result) bool { return r.State != engine.Skipped }
	case CausePacked:
		selects = func(r *engine.Result) bool { return r.Shared > 1 }
	case CauseOutdated:
		selects = func(r *engine.Result) bool { return r.State == engine.Answered && r.Settings != s.filing.Settings }
	default:
		selection.SkipPending, selection.SkipMarked = true, true
		selection.Reopen = func(failedFor, _ string, _ int) bool { return cause == "" || failedFor == cause }
		return &selection, nil
	}
	selection.Reopen = func(string, string, int) bool { return cause == EveryRow || s.spec.Key != "" }
	selection.SkipPending = cause == CausePacked && s.spec.Key == ""
	if s.spec.Key != "" {
		rows, err := s.reload(ctx, selects)
		if err != nil || rows == 0 {
			return nil, err
		}
		selection.Sample = rows
	}
	var err error
	switch cause {
	case EveryRow:
		_, err = s.job.Mark(0)
	case CausePacked:
		_, err = s.job.Mark(1)
	}
	return &selection, err
}

// reload makes some of a keyed job's rows the input of a load, so that they have the present settings.
func (s *session) reload(ctx context.Context, selects func(*engine.Result) bool) (rows int, err error) {
	keying, _, err := s.keying(ctx)
	if err != nil {
		return 0, err
	}
	in := s.engineInput(func(yield func(engine.Row, error) bool) {
		for result, err := range s.job.Results() {
			if err == nil && !selects(&result) {
				continue
			}
			var row engine.Row
			if err == nil {
				row, err = keying.Reread(result.Data)
			}
			row.Line = result.Line
			rows++
			if !yield(row, err) {
				return
			}
		}
	})
	in.Keyed = keying
	// A load without rows comes first, so that rows from an earlier format get their settings.
	none := in
	none.Rows = func(func(engine.Row, error) bool) {}
	if err := s.job.Load(none); err != nil {
		return 0, err
	}
	err = s.job.Load(in)
	return rows, err
}
