// Package source opens a job's input, whatever it is: a file, standard input,
// a folder or a database.
package source

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/sluice/sluice/job/internal/data/expand"
	"github.com/sluice/sluice/job/internal/data/folder"
	"github.com/sluice/sluice/job/internal/data/formats"
	"github.com/sluice/sluice/job/internal/data/postgres"
	"github.com/sluice/sluice/job/internal/data/table"
)

// Options say how to read an input.
type Options struct {
	table.Options
	// Query chooses the rows of a database.
	Query string
	// SkipRows is how many rows under the header are passed over. The further
	// header rows of a survey's export are passed over without it.
	SkipRows int
	// Files asks for a row for each file of a folder, even if they are the parts of a table.
	Files bool
	// Earlier describes the input of the job's last run. A job that has a row for each file keeps that.
	Earlier Stats
	// Exclude, if set, leaves files out of a folder, by their absolute paths.
	Exclude func(path string) bool
	// Steps make several rows of each.
	expand.Steps
}

// filesFormat is the name by which users ask for [Options.Files].
const filesFormat = "files"

// SetFormat takes the name that a user gave as the input's format, which may be empty.
func (o *Options) SetFormat(name string) error {
	switch format := formats.Named(table.Format(name)); {
	case name == "":
	case name == filesFormat:
		o.Files = true
	case format == nil:
		return fmt.Errorf("unknown format %q: use %s, or %s for a row for each file of a folder",
			name, formats.InputNames(), filesFormat)
	default:
		o.Format = format.Name
	}
	return nil
}

// allowOnly refuses options that mean nothing for a kind of input, since to
// ignore them would read other rows than the user meant.
func (o Options) allowOnly(kind string, allowed ...string) error {
	for _, option := range []struct {
		name  string
		given bool
	}{
		{"query", o.Query != ""},
		{"sheet", o.Sheet != ""},
		{"format", o.Format != "" || o.Files},
		{"columns", len(o.Columns) > 0},
		{"encoding", o.Encoding != ""},
		{"skip-rows", o.SkipRows != 0},
		{"trust-quotes", o.TrustQuotes},
	} {
		if option.given && !slices.Contains(allowed, option.name) {
			return table.Fault(table.ErrOption, 0, "leave out {option}", "the input is %s", kind).
				WithOption(option.name)
		}
	}
	return nil
}

// A Reader is an open input.
type Reader struct {
	table.Reader
	// SurveyRows is how many rows under the header were found to be part of it.
	SurveyRows int
	// Stats are complete once Read has returned io.EOF.
	Stats Stats

	ctx    context.Context // It ends the reading.
	err    error
	opened []io.Closer
}

// Open opens a PostgreSQL URL, a folder, a glob or a file. A fault in the
// input is a [*table.Error] or a [*table.ColumnError], which does not name it.
func Open(ctx context.Context, input string, opts Options) (*Reader, error) {
	r := &Reader{ctx: ctx}
	var err error
	switch _, _, isFolder := folder.Split(input); {
	case postgres.IsURL(input):
		r.Reader, err = openPostgres(ctx, input, opts)
	case isFolder:
		r.Reader, err = r.openFolder(input, opts)
	default:
		r.Reader, err = r.openFile(input, opts)
	}
	return r.start(opts, err)
}

// NewReader is like [Open] for a stream, such as standard input.
func NewReader(ctx context.Context, in io.Reader, opts Options) (*Reader, error) {
	r := &Reader{ctx: ctx}
	var err error
	r.Reader, err = r.openStream(in, "", opts)
	return r.start(opts, err)
}

func openPostgres(ctx context.Context, url string, opts Options) (table.Reader, error) {
	if opts.Query == "" {
		return nil, table.Fault(table.ErrOption, 0, "choose them with {option}, such as 'SELECT * FROM name'",
			"no rows of the database were chosen").WithOption("query")
	}
	if err := opts.allowOnly("a database", "query"); err != nil {
		return nil, err
	}
	return postgres.Query(ctx, url, opts.Query, opts.Need)
}

// start adds the steps that make rows, unless opening has failed.
func (r *Reader) start(opts Options, err error) (*Reader, error) {
	if err == nil {
		err = opts.Check(opts.Need)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	r.Reader = observed{r.Reader, r.Stats.countRow}
	r.Reader = observed{opts.Apply(r.Reader, opts.Need), r.Stats.measure}
	return r, nil
}

// Read returns the next row, or io.EOF. Every error is final.
func (r *Reader) Read() (table.Row, error) {
	r.err = cmp.Or(r.err, r.ctx.Err())
	if r.err != nil {
		return table.Row{}, r.err
	}
	row, err := r.Reader.Read()
	r.err = err
	return row, err
}

// Close releases what the Reader opened.
func (r *Reader) Close() error {
	var err error
	if r.Reader != nil {
		err = r.Reader.Close()
	}
	for _, c := range r.opened {
		err = cmp.Or(err, c.Close())
	}
	return err
}
