package job

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine"
)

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
	if change != nil {
		if err := change(&spec); err != nil {
			return spec, false, err
		}
	}
	for _, setting := range changedSettings(&before, &spec) {
		if setting.has("input") && setting.Name != "table" {
			return spec, false, invalidf("a retry cannot be given `%s`", setting.Name).Hint("run the job with it instead")
		}
	}
	if missing := slices.DeleteFunc(slices.Clone(l.Withheld), spec.Has); len(missing) > 0 {
		return spec, false, invalidf("give `%s` again: what may hold a secret is not recorded",
			strings.Join(missing, "` and `"))
	}
	hasOtherTargets := len(spec.Targets) > 0 && !reflect.DeepEqual(spec.Targets, before.Targets)
	elsewhere = hasOtherTargets && !slices.Contains(l.Withheld, "target")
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
func (l *lastRun) resume(ctx context.Context, spec Spec, elsewhere bool, opts Options) (_ *session, err error) {
	s := &session{job: l.job, before: l.description, description: l.description}
	if s.setup, err = resolve(spec, opts, true); err != nil {
		return nil, err
	}
	if s.dest, err = s.newDestination(); err != nil {
		return nil, err
	}
	s.dest.journal = l.job.Path()
	if err := s.reenter(ctx, elsewhere); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// reenter is like [session.enter] for a job that goes on without its input.
func (s *session) reenter(ctx context.Context, elsewhere bool) error {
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
