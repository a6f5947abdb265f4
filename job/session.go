package job

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/buy"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/sink"
	"github.com/sluice/sluice/job/internal/task"
	"github.com/sluice/sluice/job/internal/task/attach"
)

// A setup is a checked [Spec] whose targets and secrets have been looked up.
type setup struct {
	Options
	spec    Spec
	secrets *task.Secrets
	targets []target
	started time.Time
	// storeName fills in the secrets of the Spec's store. It does so once, since that must not overlap with redaction.
	storeName func() (string, error)
}

// resolve changes nothing. A dry run needs no keys.
func resolve(spec Spec, opts Options, needKeys bool) (*setup, error) {
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	opts.Stdin = cmp.Or[io.Reader](opts.Stdin, os.Stdin)
	opts.Stdout = cmp.Or[io.Writer](opts.Stdout, os.Stdout)
	if opts.Getenv == nil {
		opts.Getenv = os.Getenv
	}
	s := &setup{Options: opts, spec: spec, secrets: task.NewSecrets(opts.Getenv), started: time.Now()}
	s.storeName = sync.OnceValues(func() (string, error) { return s.secrets.Expand(spec.Store, nil) })
	if err := s.spec.complete(); err != nil {
		return nil, err
	}
	return s, s.resolveTargets(needKeys)
}

// A session is one use of a [Spec] on a journal: a run, a dry run, a retry or a cancellation.
type session struct {
	*setup
	dest *destination
	// files gives access to the attachments, which lie in the folders attachFrom.
	files      *attach.Files
	attachFrom []string

	// The rest is set once the session has entered its journal.
	job *engine.Job
	question
	// before describes the job as the last run left it, and description as this one has it.
	before, description description
}

// newSession finds the destination and the journal of a Spec. It changes nothing.
func newSession(spec Spec, opts Options, needKeys bool) (s *session, err error) {
	s = new(session)
	if s.setup, err = resolve(spec, opts, needKeys); err != nil {
		return nil, err
	}
	if s.dest, err = s.newDestination(); err != nil {
		return nil, err
	}
	folders, err := s.attachFolders()
	if err == nil {
		err = s.openAttachments(folders)
	}
	if err != nil {
		return nil, err
	}
	s.dest.journal = cmp.Or(s.spec.Journal, s.chooseJournal())
	return s, nil
}

func (s *session) openAttachments(folders []string) (err error) {
	if len(folders) > 0 {
		s.attachFrom = folders
		s.files, err = attach.Open(folders...)
	}
	return invalid(err)
}

// enter finds or adds the result set of the destination, and settles what is asked.
func (s *session) enter(ctx context.Context, journal *engine.Journal) (err error) {
	if s.job, err = s.dest.findJob(journal); err != nil {
		return err
	}
	name := s.dest.name()
	if s.job == nil {
		s.job, err = journal.AddJob(name)
	} else {
		err = s.job.Claim(name)
	}
	if err != nil {
		return err
	}
	if _, s.before, err = describe(s.job); err != nil {
		return err
	}
	if key := s.before.Key; key != "" && table.Match([]string{key}, s.spec.Key) < 0 {
		return invalidf("the results have accumulated under `key` %.60q", key).
			Hint("give that key again, or give this job another `out` or `table`")
	}
	var held sink.Holdings
	if s.spec.Key != "" {
		if held, err = s.dest.holdings(ctx, s.job, s.before.Layout); err != nil {
			return err
		}
	}
	s.question, err = s.chooseQuestion(journal, &s.before, held)
	return err
}

func (s *session) openSink(ctx context.Context) error {
	return s.dest.open(ctx, s.job, s.description.Layout, s.sinkOptions())
}

func (s *session) sinkOptions() sink.Options {
	opts := sink.Options{
		Unguarded: s.spec.NoFormulaGuard, IsOwn: true, Redo: s.spec.Redo, Logger: s.Logger,
		Key: s.spec.Key, Settings: append([]string{s.filing.Settings}, s.formerSettings...),
	}
	if s.spec.Key != "" {
		opts.Memo = s.memo()
	}
	return opts
}

func (s *session) close() {
	s.dest.close()
	if s.files != nil {
		s.files.Close()
	}
}

// selection returns the items that a run works on.
func (s *setup) selection() engine.Selection {
	return engine.Selection{Sample: s.spec.Sample, Random: s.spec.Random, Shuffle: s.spec.Pack != 0}
}

// price prices the tokens of earlier runs that had no prices.
func (s *setup) price() engine.Price {
	return engine.Price{Input: s.targets[0].Price.Input, Output: s.targets[0].Price.Output}
}

func (s *setup) isPriced() bool {
	return slices.ContainsFunc(s.targets, func(t target) bool { return t.Price != buy.Price{} })
}
