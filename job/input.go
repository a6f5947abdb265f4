package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/data/expand"
	"github.com/sluice/sluice/job/internal/data/folder"
	"github.com/sluice/sluice/job/internal/data/formats"
	"github.com/sluice/sluice/job/internal/data/postgres"
	"github.com/sluice/sluice/job/internal/data/source"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/sink"
	"github.com/sluice/sluice/job/internal/task"
)

const standardStream = "-"

// errLoadEnded stops the reading of rows that the journal no longer takes. It has an error of its own to report.
var errLoadEnded = errors.New("the load has ended")

// inputName returns the input as it is stored and shown, which is without a password.
func (r *runner) inputName() string {
	if strings.Contains(r.spec.Input, "://") {
		return postgres.Redact(r.spec.Input)
	}
	return r.spec.Input
}

// attachFolders returns the folders that attachments may come from. Relative paths start at the first.
func (r *runner) attachFolders() (folders []string, err error) {
	if len(r.spec.Attach) == 0 {
		return nil, nil
	}
	input, err := r.secrets.Expand(r.spec.Input, nil)
	if err != nil {
		return nil, invalid(err)
	}
	home, _, isFolder := folder.Split(input)
	switch {
	case postgres.IsURL(input):
		home = "."
	case !isFolder:
		home = filepath.Dir(input)
	}
	for _, dir := range append([]string{home}, r.spec.AttachRoot...) {
		absolute, err := filepath.Abs(dir)
		if err != nil {
			return nil, err
		}
		folders = append(folders, absolute)
	}
	return folders, nil
}

// A loader hands the rows of the input to the journal.
type loader struct {
	*runner
	input   string // It has its secrets filled in.
	options source.Options
	yield   func(batch.Row, error) bool
	rows    int
	// stats are those of the open input, and notText counts the files in it that gave the request nothing.
	stats   *source.Stats
	notText int
	// fits is that of the results' format.
	fits func(n int, cells []table.Cell) bool
}

// loadInput gives the job all the rows of the input, or none. It completes the runner's description.
func (r *runner) loadInput(ctx context.Context, accept func(*batch.OutdatedError) bool) error {
	l, err := r.newLoader()
	if err != nil {
		return err
	}
	in := batch.Input{
		Settings: r.task.Settings(), Format1Settings: r.task.Format1Settings(),
		KeepDuplicates: r.spec.KeepDuplicates, Describe: r.description.encode,
		Accept: func(e *batch.OutdatedError) bool {
			// Rows that leave the journal are no loss if the results accumulate, or are only printed.
			keepsNothing := r.spec.Key != "" || r.dest.out == standardStream
			return !e.NewSettings && keepsNothing || accept(e)
		},
	}
	read, err := l.planKeys(ctx, &in, accept)
	if err != nil {
		return err
	}
	if read == nil {
		read = l.readAll
		in.Version, err = l.version()
		if err != nil {
			return invalid(err)
		}
	}
	in.Rows = func(yield func(batch.Row, error) bool) {
		l.yield = yield
		if err := read(ctx); err != nil && !errors.Is(err, errLoadEnded) {
			yield(batch.Row{}, r.inputError(err))
		}
	}
	if err := r.job.Load(in); err != nil {
		return err
	}
	if l.notText > 0 {
		r.Logger.Warn(fmt.Sprintf("skipping %s with no text; send pictures and PDFs with `attach` '{{path}}'",
			english.Plural(l.notText, "file", "")))
	}
	return nil
}

func (r *runner) newLoader() (*loader, error) {
	s := &r.spec
	input, err := r.secrets.Expand(s.Input, nil)
	if err != nil {
		return nil, invalid(err)
	}
	if strings.Contains(input, "://") && !postgres.IsURL(input) {
		return nil, invalidf("the input must be a file, a folder or a postgres:// URL")
	}
	l := &loader{runner: r, input: input, stats: new(source.Stats)}
	if format := formats.Named(r.dest.format.Format); format != nil {
		l.fits = format.Fits
	}
	l.options = source.Options{
		Options: table.Options{
			Need: r.task.Columns(), Columns: s.Columns, Encoding: s.Encoding, Sheet: s.Sheet, TrustQuotes: s.TrustQuotes,
		},
		Query: s.Query, SkipRows: s.SkipRows, Exclude: r.dest.owns, Earlier: r.description.Read,
		Steps: expand.Steps{Chunk: s.Chunk, Repeat: s.Repeat},
	}
	if err := l.options.SetFormat(s.Format); err != nil {
		return nil, invalidf("`format`: %w", err)
	}
	return l, invalid(l.options.Check(r.task.TextColumns()))
}

// version identifies the rows without reading them, or is "" where nothing can. A database or an attachment may
// have changed although the input's file has not.
func (l *loader) version() (string, error) {
	info, err := os.Stat(l.input)
	isFile := err == nil && info.Mode().IsRegular() && l.input != standardStream
	if !isFile || len(l.spec.Attach) > 0 || source.IsSQLite(l.input) {
		return "", nil
	}
	sum, err := sink.HashFile(l.input)
	o := l.options
	return fmt.Sprintf("%s %s %q %#v %q %d %t %#v %q",
		sum, readerVersion(), l.inputName(), o.Options, o.Query, o.SkipRows, o.Files, o.Steps, l.id.Model), err
}

// readerVersion tells builds apart, since another may read the same file differently.
func readerVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	for _, module := range info.Deps {
		if module.Path+"/job" == reflect.TypeFor[Spec]().PkgPath() {
			return module.Version
		}
	}
	return info.Main.Version
}

// open opens the input, and says what was decided about it.
func (l *loader) open(ctx context.Context) (reader *source.Reader, err error) {
	if l.input == standardStream {
		reader, err = source.NewReader(ctx, l.Stdin, l.options)
	} else {
		reader, err = source.Open(ctx, l.input, l.options)
	}
	if err != nil {
		return nil, err
	}
	l.stats = &reader.Stats
	if l.stats.Parts > 1 {
		l.Logger.Info(fmt.Sprintf("reading %d files as one table", l.stats.Parts))
	}
	header := reader.Header()
	if header.Sheet != "" && l.options.Sheet == "" {
		l.Logger.Info(fmt.Sprintf("reading the sheet %q", header.Sheet))
	}
	if header.Line > 1 {
		l.Logger.Info(fmt.Sprintf("the header is on line %d; what is above it is left out", header.Line))
	}
	if reader.SurveyRows > l.options.SkipRows {
		l.Logger.Info(fmt.Sprintf("this is a survey's export; leaving out %s under the first",
			english.Plural(reader.SurveyRows, "more header row", "")))
	}
	return reader, nil
}

// readAll loads the rows of a job that has no key.
func (l *loader) readAll(ctx context.Context) error {
	reader, err := l.open(ctx)
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			header, d := reader.Header(), &l.description
			d.Input, d.Types, d.Metadata, d.Read = header.Names, header.Types, header.Metadata, reader.Stats
			return nil
		}
		if err != nil {
			return err
		}
		if err := l.ask(row); err != nil {
			return err
		}
	}
}

// ask loads a row under the key of its request.
func (l *loader) ask(row table.Row) error {
	loaded, err := l.task.Row(row)
	if err != nil {
		return err
	}
	if l.stats.Files && loaded.Skip && slices.ContainsFunc(row.Cells, table.Cell.IsNull) {
		l.notText++
	}
	return l.add(row, loaded)
}

func (l *loader) add(row table.Row, loaded batch.Row) error {
	l.rows++
	if l.fits != nil && !l.fits(l.rows, row.Cells) {
		return fmt.Errorf("line %d does not fit in a workbook, which holds 1,048,575 rows and "+
			"32,767 characters in a cell; choose another `out`", row.Line)
	}
	if !l.yield(loaded, nil) {
		return errLoadEnded
	}
	return nil
}

func (r *runner) inputError(err error) error {
	name := r.inputName()
	if name == standardStream {
		name = "standard input"
	}
	if errors.Is(err, context.Canceled) {
		return r.explain(err)
	}
	if _, named := errors.AsType[*os.PathError](err); !named {
		err = fmt.Errorf("%s: %w", name, err)
	}
	if _, missing := errors.AsType[*table.ColumnError](err); missing && r.task.Kind == task.Ready {
		return withRemedy(invalid(err), "give a `prompt`; without one the input must be requests in the Batch format")
	}
	return invalid(err)
}
