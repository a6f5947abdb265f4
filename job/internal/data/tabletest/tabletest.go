// Package tabletest has the checks that the tests of all readers share.
package tabletest

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/job/internal/data/table"
)

// Contents is all that a reader gave.
type Contents struct {
	table.Header
	Cells   [][]table.Cell
	Values  [][]string
	Needed  [][]string
	Lines   []int
	Repeats []int
	Faults  []string
}

// Drain reads and closes a reader. It takes the results of the call that opened it.
func Drain(r table.Reader, err error) (Contents, error) {
	var c Contents
	if err != nil {
		return c, err
	}
	defer r.Close()
	for {
		row, err := r.Read()
		c.Header = *r.Header()
		if errors.Is(err, io.EOF) {
			return c, nil
		}
		if err != nil {
			return c, err
		}
		var values []string
		for _, cell := range row.Cells {
			values = append(values, cell.Value)
		}
		c.Cells = append(c.Cells, slices.Clone(row.Cells))
		c.Values = append(c.Values, values)
		c.Needed = append(c.Needed, slices.Clone(row.Needed))
		c.Lines = append(c.Lines, row.Line)
		c.Repeats = append(c.Repeats, row.Repeat)
		c.Faults = append(c.Faults, row.Fault)
	}
}

// Output returns what a file is to hold. A row that is too short is filled up.
func Output(h table.Header, rows [][]table.Cell) table.Output {
	each := func(use func([]table.Cell) error) error {
		for _, row := range rows {
			if err := use(slices.Concat(row, make([]table.Cell, len(h.Names)-len(row)))); err != nil {
				return err
			}
		}
		return nil
	}
	return table.Output{Names: h.Names, Types: h.Types, Metadata: h.Metadata, Each: each}
}

// File returns a file that has the given content.
func File(content []byte) table.File { return memoryFile{bytes.NewReader(content)} }

type memoryFile struct{ *bytes.Reader }

func (f memoryFile) Whole() (io.ReaderAt, int64, error) { return f, f.Size(), nil }

// Need returns options that need the named columns.
func Need(names ...string) table.Options { return table.Options{Need: names} }

// Text returns a cell of text.
func Text(value string) table.Cell { return table.Cell{Kind: table.Text, Value: value} }

// JSON returns a cell that holds a JSON value.
func JSON(value string) table.Cell { return table.Cell{Kind: table.JSON, Value: value} }

// Time returns a cell that holds a date or a time.
func Time(value string) table.Cell { return table.Cell{Kind: table.Time, Value: value} }

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal checks that two values are deeply equal.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %#v\nwant %#v", got, want)
	}
}

// WantFault checks an error's kind, its line and some words of its message.
func WantFault(t testing.TB, err, kind error, line int, words string) {
	t.Helper()
	e, ok := errors.AsType[*table.Error](err)
	if !ok || !errors.Is(err, kind) || e.Line != line || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v; want %q on line %d, saying %q", err, kind, line, words)
	}
}
