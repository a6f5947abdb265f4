// Package formats is the one list of the kinds of file that hold a table. The
// reading of inputs, the writing of results, help texts and errors all go by it.
package formats

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/sluice/sluice/job/internal/data/parquet"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/xlsx"
)

// A Format is a kind of file that holds a table.
type Format struct {
	// Name is what users type, and the usual extension. Title is for prose.
	Name  table.Format
	Title string
	// Aliases are other names and extensions.
	Aliases []string
	// Binary is set if the file is not text.
	Binary bool
	// Options names the settings of an input that have a meaning for it.
	Options []string
	// Read opens a file for reading.
	Read func(table.File, table.Options) (table.Reader, error)
	// Fits, if it is set, reports whether a file can hold cells as its nth row.
	Fits func(n int, cells []table.Cell) bool

	write func(io.Writer, table.Output) (table.Writer, error) // nil if it is only read
}

var (
	textOptions  = []string{"columns", "encoding", "skip-rows", "trust-quotes"}
	sheetOptions = []string{"columns", "encoding", "skip-rows", "sheet"}
)

var all = []*Format{
	{Name: table.CSV, Title: "CSV", Options: textOptions, Read: table.Open, write: table.CreateCSV},
	{
		Name: table.TSV, Title: "TSV", Aliases: []string{"tab"}, Options: textOptions,
		Read: table.Open, write: table.CreateTSV,
	},
	{
		Name: table.JSONL, Title: "JSON Lines", Aliases: []string{"ndjson", "jsonlines"}, Options: textOptions,
		Read: table.Open, write: table.CreateJSONLines,
	},
	{Name: table.JSONArray, Title: "JSON", Options: textOptions, Read: table.Open},
	{
		Name: table.XLSX, Title: "xlsx", Aliases: []string{"xlsm"}, Binary: true, Options: sheetOptions,
		Read: xlsx.Open, write: xlsx.Create, Fits: xlsx.Fits,
	},
	{Name: table.Parquet, Title: "Parquet", Binary: true, Read: parquet.Open, write: parquet.Create},
}

// Named returns the format that has a name or an extension, or nil.
func Named(name table.Format) *Format {
	want := strings.ToLower(strings.TrimPrefix(string(name), "."))
	for _, f := range all {
		if string(f.Name) == want || slices.Contains(f.Aliases, want) {
			return f
		}
	}
	return nil
}

// OfInput returns the format that an input's name stands for, or nil. The name may end in .gz.
func OfInput(path string) *Format {
	return Named(table.Format(filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz"))))
}

// OfOutput returns the format in which a file of that name is written, or nil.
func OfOutput(path string) *Format {
	f, _ := ForOutput(filepath.Ext(path))
	return f
}

// ForOutput returns the format of results that a user means by name.
func ForOutput(name string) (*Format, error) {
	f := Named(table.Format(name))
	if f == nil || f.write == nil {
		return nil, fmt.Errorf("unknown format %q: use %s", name, OutputNames())
	}
	return f, nil
}

// Write writes a whole file. It returns how many cells it changed to keep a
// spreadsheet from running them as formulas.
func (f *Format) Write(out io.Writer, contents table.Output) (guarded int, err error) {
	w, err := f.write(out, contents)
	if err != nil {
		return 0, err
	}
	if err := contents.Each(w.Write); err != nil {
		return 0, err
	}
	if separated, ok := w.(*table.SeparatedWriter); ok {
		guarded = separated.Guarded
	}
	return guarded, w.Close()
}

// InputNames lists the formats that are read, as in "csv, tsv or xlsx".
func InputNames() string { return list(all, func(f *Format) string { return string(f.Name) }) }

// InputTitles lists them for prose, as in "CSV, JSON Lines or Parquet".
func InputTitles() string { return list(all, func(f *Format) string { return f.Title }) }

// OutputNames lists the formats that are written, as in "csv, tsv or xlsx".
func OutputNames() string { return list(written(), func(f *Format) string { return string(f.Name) }) }

// OutputExtensions lists their extensions, as in ".csv, .tsv or .xlsx".
func OutputExtensions() string {
	return list(written(), func(f *Format) string { return "." + string(f.Name) })
}

func written() []*Format {
	return slices.DeleteFunc(slices.Clone(all), func(f *Format) bool { return f.write == nil })
}

func list(formats []*Format, word func(*Format) string) string {
	var words []string
	for _, f := range formats {
		words = append(words, word(f))
	}
	return english.WordSeries(words, "or")
}
