package job

import (
	"cmp"
	"context"
	"maps"
	"reflect"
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
	s, err := last.resume(ctx, opts, func(spec *Spec) error {
		if cause == CausePacked {
			defer func() { spec.Pack = 0 }()
		}
		if change == nil {
			return nil
		}
		return change(spec)
	})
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

// A lastRun is a job that is open for writing, as its last run left it.
type lastRun struct {
	name   string
	job    *engine.Job
	status engine.Status
	description
}

// reopen opens the job that a name stands for, as in [Find].
func reopen(name string) (*lastRun, error) {
	path, dest, err := find(name)
	if err != nil {
		return nil, err
	}
	journal, err := openJournal(path)
	if err != nil {
		return nil, err
	}
	last := &lastRun{name: name}
	last.job, err = jobIn(journal, dest)
	if err == nil {
		last.status, last.description, err = describe(last.job)
	}
	if err != nil {
		return nil, closeJournal(journal, err)
	}
	return last, nil
}

// spec returns the Spec for going on with the job, and whether it names new targets for the rows.
func (l *lastRun) spec(change func(*Spec) error) (spec Spec, elsewhere bool, err error) {
	spec = l.Spec
	spec.Input = l.Source
	if !l.wroteToServer() {
		spec.Out = outBeside(l.job.Path(), spec.Out)
	}
	if IsFile(l.name) {
		if spec, err = ReadFile(l.name); err != nil {
			return spec, false, err
		}
		spec.Sample, spec.Random = 0, false
	}
	before := spec
	if err := change(&spec); err != nil {
		return spec, false, err
	}
	for _, setting := range Settings() {
		isSame := reflect.DeepEqual(setting.in(&spec).Interface(), setting.in(&before).Interface())
		if setting.has("input") && !isSame && setting.Name != "table" {
			return spec, false, invalidf("a retry cannot be given `%s`", setting.Name).Hint("run the job with it instead")
		}
	}
	if missing := slices.DeleteFunc(slices.Clone(l.Withheld), spec.Has); len(missing) > 0 {
		return spec, false, invalidf("give `%s` again: what may hold a secret is not recorded",
			strings.Join(missing, "` and `"))
	}
	elsewhere = !reflect.DeepEqual(spec.Targets, before.Targets) && !slices.Contains(l.Withheld, "target")
	if !elsewhere {
		return spec, false, nil
	}
	spec.Provider, spec.Model, spec.BaseURL, spec.KeyEnv, spec.Headers = "", "", "", "", nil
	hasOwnPrices := spec.PriceIn != before.PriceIn && spec.PriceOut != before.PriceOut || spec.Targets[0].PriceIn != nil
	if spec.Budget.Amount > 0 && !hasOwnPrices {
		return spec, false, invalidf("`budget` needs the prices of each model, and the job has none for this `target`").
			Hint("give its `price-in` and `price-out` too")
	}
	if spec.PriceIn != before.PriceIn && spec.PriceCached == before.PriceCached {
		spec.PriceCached = nil // It was another model's.
	}
	return spec, true, nil
}

// resume returns a session that asks what the job does, and has claimed its destination.
func (l *lastRun) resume(ctx context.Context, opts Options, change func(*Spec) error) (_ *session, err error) {
	spec, elsewhere, err := l.spec(change)
	if err != nil {
		return nil, err
	}
	s := &session{job: l.job, before: l.description, description: l.description}
	if s.setup, err = resolve(spec, opts, true); err != nil {
		return nil, err
	}
	if s.dest, err = s.newDestination(); err != nil {
		return nil, err
	}
	s.dest.journal = l.job.Path()
	if err := s.resume(ctx, elsewhere); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) resume(ctx context.Context, elsewhere bool) error {
	journal := s.job.Journal
	own, err := s.dest.findJob(journal)
	if err != nil {
		return err
	}
	if own == nil || *own != *s.job {
		return invalidf("a retry updates the job's own results").Hint("an export writes them elsewhere")
	}
	if err := s.openAttachments(s.before.AttachFrom); err != nil {
		return err
	}
	held, err := s.dest.holdings(ctx, s.job, s.before.Layout)
	if err != nil {
		return err
	}
	last := s.before.filing()
	if elsewhere {
		s.question, err = s.newQuestion(journal, last.Identity, last.Targets)
	} else {
		s.question, err = s.chooseQuestion(journal, &s.before, held)
	}
	if err != nil {
		return err
	}
	if !s.hasSettings(s.before.Settings) {
		return invalidf("a retry cannot change what shapes the answers").Hint("run the job with the new settings and `redo`")
	}
	if err := s.dest.check(ctx, s.job, s.before.Layout, s.sinkOptions()); err != nil {
		return err
	}
	if held.IsAhead {
		return invalidf("%v was last written from another journal, and may have newer rows than this one", s.dest).
			Hint("run the job first")
	}
	s.filing.Mixed = s.filing.Mixed || elsewhere || last.Mixed
	s.description.Model = s.description.Model || s.filing.Mixed
	return cmp.Or(s.job.SetDescription(s.description.encode()), s.record(journal))
}
