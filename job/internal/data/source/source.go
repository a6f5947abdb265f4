// Package source opens a job's input, whatever it is: a file, standard input,
// a folder or a database.
package source

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"

	"github.com/sluice/sluice/job/internal/data/folder"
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
	// Exclude, if set, leaves files out of a folder, by their absolute paths.
	Exclude func(path string) bool
}

// A Reader is an open input.
type Reader struct {
	table.Reader
	// SurveyRows is how many rows under the header were found to be part of it.
	SurveyRows int

	ctx    context.Context // It ends the reading.
	ahead  []table.Row     // read already, to be handed out before err and the rest
	err    error
	opened []io.Closer
}

// Open opens a PostgreSQL URL, a folder, a glob or a file. A fault in the
// input is a [*table.Error] or a [*table.ColumnError], which does not name it.
func Open(ctx context.Context, input string, opts Options) (*Reader, error) {
	r := &Reader{ctx: ctx}
	var err error
	r.Reader, err = r.open(ctx, input, opts)
	return r.start(opts, err)
}

// NewReader is like [Open] for a stream, such as standard input.
func NewReader(ctx context.Context, in io.Reader, opts Options) (*Reader, error) {
	r := &Reader{ctx: ctx}
	var err error
	r.Reader, err = r.openStream(in, "", opts)
	return r.start(opts, err)
}

func (r *Reader) open(ctx context.Context, input string, opts Options) (table.Reader, error) {
	if postgres.IsURL(input) {
		if opts.Query == "" {
			return nil, table.Fault(table.ErrOption, 0, "choose them with {option}, such as 'SELECT * FROM name'",
				"no rows of the database were chosen").WithOption("query")
		}
		if err := opts.allowOnly("a database", "query"); err != nil {
			return nil, err
		}
		return postgres.Query(ctx, input, opts.Query, opts.Need)
	}
	if _, _, ok := folder.Split(input); ok {
		if err := opts.allowOnly("a folder", "encoding"); err != nil {
			return nil, err
		}
		return folder.Open(input, opts.Options, opts.Exclude)
	}
	file, err := os.Open(input)
	if err != nil {
		return nil, err
	}
	r.opened = append(r.opened, file)
	return r.openFile(ctx, file, opts)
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
		{"format", o.Format != ""},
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

// start passes over the rows that are no data, unless opening has failed.
func (r *Reader) start(opts Options, err error) (*Reader, error) {
	if err != nil {
		r.Close()
		return nil, err
	}
	if r.Header().Line > 0 {
		r.readAhead(maxSurveyRows)
		r.SurveyRows = surveyRows(r.Header().Names, r.ahead)
	}
	for range max(opts.SkipRows, r.SurveyRows) {
		if _, err := r.Read(); err != nil {
			break // The next Read returns it again.
		}
	}
	return r, nil
}

func (r *Reader) readAhead(n int) {
	for len(r.ahead) < n {
		row, err := r.Reader.Read()
		if err != nil {
			r.err = err
			return
		}
		row.Cells, row.Needed = slices.Clone(row.Cells), slices.Clone(row.Needed)
		r.ahead = append(r.ahead, row)
	}
}

// Read returns the next row, or io.EOF. Every error is final.
func (r *Reader) Read() (table.Row, error) {
	if len(r.ahead) > 0 {
		row := r.ahead[0]
		r.ahead = r.ahead[1:]
		return row, nil
	}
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
