package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/ask"
	"github.com/sluice/sluice/internal/results"
	"github.com/sluice/sluice/internal/table"
)

const standardStream = "-"

// inputFlags say how to read the rows.
type inputFlags struct {
	table.Options
	format         string
	keepDuplicates bool
}

func (f *inputFlags) register(s *pflag.FlagSet) {
	s.StringVar(&f.format, "format", "", "`format` of INPUT: csv, tsv, jsonl or xlsx (default: by its name)")
	s.StringSliceVar(&f.Columns, "columns", nil, "column `names` of a file that has no header, separated by commas")
	s.StringVar(&f.Encoding, "encoding", "", "`name` of the text encoding, such as cp949 (default: UTF-8)")
	s.StringVar(&f.Sheet, "sheet", "", "`name` of the sheet in a workbook")
	s.BoolVar(&f.keepDuplicates, "keep-duplicates", false, "make a call for each row, even if another has the same prompt")
}

// load gives the job all the rows of the input, or none. It completes d.
func (f *inputFlags) load(job *batch.Job, path string, asker *ask.Asker, out table.Format, d *description, accept func(*batch.OutdatedError) bool) (err error) {
	opts := f.Options
	opts.Need = asker.Columns()
	if f.format != "" {
		if opts.Format, err = table.ParseFormat(f.format); err != nil {
			return usagef("--format: %w", err)
		}
	}
	in := batch.Input{Settings: asker.Settings(), Accept: accept, KeepDuplicates: f.keepDuplicates, Describe: d.encode}
	if info, err := os.Stat(path); path != standardStream && err == nil && info.Mode().IsRegular() {
		sum, err := results.HashFile(path)
		if err != nil {
			return usageError(err)
		}
		in.Version = fmt.Sprintf("%s %q", sum, []string{buildVersion(), path, f.format, opts.Encoding, opts.Sheet, strings.Join(opts.Columns, "\x00"), d.Model})
	}
	in.Rows = func(yield func(batch.Row, error) bool) {
		var err error
		if d.Input, err = readRows(path, opts, asker, out, yield); err != nil {
			yield(batch.Row{}, inputError(path, err, asker))
		}
	}
	return job.Load(in)
}

// readRows returns the input's columns.
func readRows(path string, opts table.Options, asker *ask.Asker, out table.Format, yield func(batch.Row, error) bool) ([]string, error) {
	var reader *table.Reader
	var err error
	if path == standardStream {
		reader, err = table.NewReader(os.Stdin, opts)
	} else {
		reader, err = table.Open(path, opts)
	}
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	if sheet := reader.Sheet(); sheet != "" && opts.Sheet == "" {
		notef("reading the sheet %q", sheet)
	}
	if line := reader.HeaderLine(); line > 1 {
		notef("the header is on line %d; what is above it is left out", line)
	}
	for n := 1; ; n++ {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return reader.Columns(), nil
		} else if err != nil {
			return nil, err
		}
		if out == table.XLSX && !table.FitsSheet(n, cells) {
			return nil, fmt.Errorf("line %d does not fit in a workbook, which holds 1,048,575 rows and 32,767 characters in a cell; choose another --out", cells.Line)
		}
		row, err := asker.Row(cells)
		if err != nil || !yield(row, nil) {
			return nil, err
		}
	}
}

func inputError(path string, err error, asker *ask.Asker) error {
	if path == standardStream {
		path = "standard input"
	}
	if _, named := errors.AsType[*os.PathError](err); !named {
		err = fmt.Errorf("%s: %w", path, err)
	}
	if _, missing := errors.AsType[*table.ColumnError](err); missing && asker.Ready() {
		err = withHint(err, "give a --prompt; without one the input must be requests in the Batch format")
	}
	return usageError(err)
}

// readText reads a small file as an editor shows it, so that saving it on
// another system does not change a prompt.
func readText(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil || !utf8.Valid(data) {
		return "", fmt.Errorf("%s is not UTF-8 text", path)
	}
	return strings.TrimSpace(strings.ReplaceAll(string(data), "\r\n", "\n")), nil
}
