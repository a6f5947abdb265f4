package job

import (
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/data/record"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/keyed"
	"github.com/sluice/sluice/job/internal/task"
)

// planKeys returns the way to load the rows of a job that has a key, or nil for any other job.
//
// Such a job carries its earlier rows over into each load, so that every copy of its results accumulates. If its
// table is ahead of its journal, the table has the earlier rows, and the journal takes its answers instead.
func (l *loader) planKeys(
	ctx context.Context, in *batch.Input, accept func(*batch.OutdatedError) bool,
) (read func(context.Context) error, err error) {
	status, before, err := describe(l.job)
	if err != nil {
		return nil, err
	}
	sameKey := before.Key == "" || table.Match([]string{before.Key}, l.spec.Key) == 0
	if !sameKey && !l.spec.Redo {
		return nil, withRemedy(invalidf("the results have accumulated under `key` %.60q", before.Key),
			"give that key again, or give this job another `out`")
	}
	l.description.Key = ""
	if l.spec.Key == "" {
		return nil, nil
	}
	if l.task.Kind == task.Ready {
		return nil, invalidf("`key` needs `prompt`, `embed` or `url`")
	}

	in.Known, err = l.dest.known(ctx, l.job, l.description.Layout)
	if err != nil {
		return nil, err
	}
	var earlier keyed.Earlier
	if in.Known == nil && sameKey {
		earlier = keyed.Earlier{Names: before.Input, Types: before.Types, Results: l.job.Results()}
	}
	// Earlier rows keep their answers under new settings, which must not pass unnoticed.
	newSettings := before.Settings != in.Settings && before.Settings != in.Format1Settings
	outdated := &batch.OutdatedError{Answers: status.Answered, Total: status.Answered, NewSettings: true}
	if newSettings && status.Answered > 0 {
		if !accept(outdated) {
			return nil, outdated
		}
		in.Accept = func(*batch.OutdatedError) bool { return true }
	}
	askAgain := before.simulated() && !l.description.simulated()
	return func(ctx context.Context) error { return l.readKeyed(ctx, earlier, askAgain) }, nil
}

// readKeyed loads the input's rows among the earlier ones. With askAgain, those lose their answers.
func (l *loader) readKeyed(ctx context.Context, earlier keyed.Earlier, askAgain bool) error {
	input, err := l.spool(ctx)
	if err != nil {
		return l.hideMistakenKey(err)
	}
	defer input.Close()
	err = input.Merge(earlier, l.task.Columns(), func(row table.Row, kept *batch.Result) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		row.Needed = row.Needed[:len(l.task.Columns())]
		if kept == nil || askAgain || kept.State == batch.Pending {
			return l.ask(row)
		}
		if kept.State == batch.Failed {
			// A retry will send it with the present settings, so it needs their key.
			l.earlierFailed++
			return l.ask(row)
		}
		loaded := batch.Row{Line: row.Line, Data: record.Encode(row), Key: kept.Key, Skip: kept.State == batch.Skipped}
		return l.add(row, loaded)
	})
	l.description.Input, l.description.Types, l.description.Key = input.Names, input.Types, input.Key
	l.description.Metadata, l.description.Read = input.Metadata, *l.stats
	return err
}

// spool reads the whole input. One that is empty has no rows, as on a night when nothing was new.
func (l *loader) spool(ctx context.Context) (*keyed.Input, error) {
	l.options.Need = append(slices.Clip(l.options.Need), l.spec.Key)
	reader, err := l.open(ctx)
	if errors.Is(err, table.ErrEmpty) {
		return keyed.Read(nil, l.spec.Key)
	}
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return keyed.Read(reader, l.spec.Key)
}

// providerKey matches the API keys that have a provider's prefix, and so are surely no column's name.
var providerKey = regexp.MustCompile(`^\s*(gsk_|c?sk-|xai-|AIza)[\w-]{8,}\s*$`)

// mistakenKey is the error for an API key that was given in place of a column. It does not repeat the key.
func mistakenKey() error {
	return withRemedy(invalidf("`key` takes the name of a column of the input, but this looks like an API key"),
		"put an API key in an environment variable, and name that with `key-env`")
}

// hideMistakenKey replaces an error that would quote, as a missing column, what may be an API key.
func (l *loader) hideMistakenKey(err error) error {
	e, is := errors.AsType[*table.ColumnError](err)
	if is && slices.Contains(e.Missing, l.spec.Key) && task.LooksLikeKey(l.spec.Key) {
		return mistakenKey()
	}
	return err
}
