package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/formats"
	"github.com/sluice/sluice/job/internal/data/source"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/keyed"
	"github.com/sluice/sluice/job/internal/problem"
	"github.com/sluice/sluice/job/internal/task"
)

// load brings the job's rows up to date: with all of the input, or with none. A dry run goes ahead although answers
// are outdated, and says so.
func (s *session) load(ctx context.Context, dryRun bool) error {
	// A request that no target takes must be found out before the journal is changed.
	if err := s.buyConfig(s.spec.Pack).Validate(); err != nil {
		return err
	}
	if err := s.checkBatches(ctx, dryRun); err != nil {
		return err
	}
	s.description = s.describe()
	l, in, err := s.newLoader(ctx)
	if err != nil {
		return err
	}
	in.Accept = func(e *engine.OutdatedError) bool { return s.accepts(e, dryRun) }
	if err := s.job.Load(in); err != nil {
		return l.explain(err)
	}
	l.report()
	return s.record(s.job.Journal)
}

// accepts reports whether to go ahead although answers are outdated.
func (s *session) accepts(e *engine.OutdatedError, dryRun bool) bool {
	onlyPrints := s.dest.out == standardStream
	if s.spec.Redo || !e.NewSettings && onlyPrints || s.description.harmless(&s.before, e) {
		return true
	}
	if dryRun {
		s.Logger.Warn(s.description.loss(&s.before, e) + "; a run needs `redo`")
	}
	return dryRun
}

// A loader makes the journal's rows from those of the input, and completes the session's description.
type loader struct {
	*session
	input *input
	// columns is nil unless the job has a key.
	columns *keyed.Columns
	rows    int
	// notText counts the files that gave the request nothing.
	notText int
}

func (s *session) newLoader(ctx context.Context) (l *loader, in engine.Input, err error) {
	l = &loader{session: s}
	if l.input, err = s.newInput(); err != nil {
		return nil, in, err
	}
	in = s.engineInput(func(yield func(engine.Row, error) bool) {
		if err := l.read(ctx, func(row engine.Row) bool { return yield(row, nil) }); err != nil {
			yield(engine.Row{}, l.explainInput(err))
		}
	})
	switch {
	case s.spec.Key != "":
		in.Keyed, l.columns, err = s.keying(ctx)
	case len(s.spec.Attach) == 0: // An attachment may have changed although the input has not.
		in.Version, err = l.input.version()
		if in.Version != "" {
			in.Version += " " + s.filing.Identity.Model // It is part of a ready-made request, and not of the settings.
		}
	}
	return l, in, invalid(err)
}

func (s *session) engineInput(rows iter.Seq2[engine.Row, error]) engine.Input {
	return engine.Input{
		Rows: rows, Settings: s.filing.Settings, FormerSettings: s.formerSettings,
		KeepDuplicates: s.spec.KeepDuplicates, Describe: s.description.encode,
	}
}

// keying returns how the rows of a job that has a key accumulate.
func (s *session) keying(ctx context.Context) (*engine.Keying, *keyed.Columns, error) {
	held, err := s.dest.holdings(ctx, s.job, s.description.Layout)
	if err != nil {
		return nil, nil, err
	}
	// The demo's answers are not worth keeping.
	k := &engine.Keying{IsFirst: s.before.Key == "", RereadAll: s.before.simulated() && !s.description.simulated()}
	columns := keyed.New(s.before.Input, s.before.Types, s.spec.Key)
	k.Recall, k.Format2Keys, k.Reset = held.Recall, held.Format2Keys, held.IsAhead
	if k.Reset {
		columns = keyed.New(nil, nil, s.spec.Key)
	}
	k.Reread = func(data []byte) (engine.Row, error) {
		stored, id, err := columns.Reread(data, s.task.Columns())
		if err != nil {
			return engine.Row{}, err
		}
		row, err := s.task.Row(stored)
		row.ID = id
		return row, err
	}
	return k, columns, nil
}

// read calls use with each row, until that returns false.
func (l *loader) read(ctx context.Context, use func(engine.Row) bool) error {
	l.description.Blank = map[string]int{}
	reader, err := l.input.open(ctx)
	if l.columns != nil && errors.Is(err, table.ErrEmpty) { // Nothing was new tonight.
		return l.describeColumns(nil)
	}
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		read, err := reader.Read()
		if errors.Is(err, io.EOF) {
			l.description.Read, l.description.Metadata = reader.Stats, reader.Header().Metadata
			return l.describeColumns(reader.Header())
		}
		if err != nil {
			return err
		}
		row, err := l.makeRow(reader, read)
		if err != nil || !use(row) {
			return err
		}
	}
}

func (l *loader) describeColumns(header *table.Header) error {
	d := &l.description
	if l.columns == nil {
		d.Input, d.Types = header.Names, header.Types
		return nil
	}
	err := l.columns.Finish(header, func(yield func(engine.Result, error) bool) { l.job.Results()(yield) })
	d.Input, d.Types, d.Key = l.columns.Names, l.columns.Types, l.columns.Key
	return err
}

func (l *loader) makeRow(reader *source.Reader, read table.Row) (row engine.Row, err error) {
	var id string
	if l.columns != nil {
		read.Needed = read.Needed[:len(l.task.Columns())]
		if read, id, err = l.columns.Place(reader.Header(), read); err != nil {
			return row, err
		}
	}
	l.rows++
	if format := formats.Named(l.dest.format); format != nil && format.Fits != nil && !format.Fits(l.rows, read.Cells) {
		return row, fmt.Errorf("line %d does not fit in a workbook, which holds 1,048,575 rows and "+
			"32,767 characters in a cell; choose another `out`", read.Line)
	}
	row, err = l.task.Row(read)
	row.ID = id
	if row.Skip && reader.Stats.Files && slices.ContainsFunc(read.Cells, table.Cell.IsNull) {
		l.notText++
	}
	for i, name := range l.task.TextColumns() {
		if !row.Skip && read.Fault == "" && strings.TrimSpace(read.Needed[i]) == "" {
			l.description.Blank[name]++
		}
	}
	return row, err
}

// report tells the user of rows that may not be what they think.
func (l *loader) report() {
	if l.notText > 0 {
		l.Logger.Warn(fmt.Sprintf("skipping %s with no text; send pictures and PDFs with `attach` '{{path}}'",
			english.Plural(l.notText, "file", "")))
	}
	for _, name := range l.task.TextColumns() {
		if rows := l.description.Blank[name]; rows > 0 {
			l.Logger.Warn(fmt.Sprintf("%s nothing in {{%s}}, and will be asked all the same",
				english.Plural(rows, "row has", "rows have"), name))
		}
	}
}

func (l *loader) explainInput(err error) error {
	missing, isMissing := errors.AsType[*table.ColumnError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return interrupted(err)
	case isMissing && l.task.Kind == task.Ready, errors.Is(err, task.ErrNotRequest):
		return l.input.explain(err).
			Hint("give a `prompt`, or `messages` for conversations; otherwise the input must be requests in the Batch format")
	case isMissing && slices.Contains(missing.Missing, l.spec.Key) && task.LooksLikeKey(l.spec.Key):
		return mistakenKey() // The error would quote it as a missing column.
	}
	return l.input.explain(err)
}

// explain says why the journal did not take the rows.
func (l *loader) explain(err error) error {
	if e, repeats := errors.AsType[*engine.RepeatedIDError](err); repeats {
		return l.input.explain(l.columns.Repeated(e))
	}
	e, outdated := errors.AsType[*engine.OutdatedError](err)
	if !outdated {
		return err
	}
	refusal := invalidf("%w", problem.Restate(e, "%s; nothing was sent", l.description.loss(&l.before, e)))
	if e.NewSettings {
		return refusal.Hint("add `redo` to buy them again; " +
			"the old answers are kept, so going back to the old settings is free")
	}
	return refusal.Hint("give this input another `out`, or add `redo` to replace the results; the old answers are kept")
}
