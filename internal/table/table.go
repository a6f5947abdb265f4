// Package table reads and writes users' files: CSV, TSV, JSON Lines and xlsx.
//
// Rows are streamed in both directions and values are kept as written. A file
// that can be read in two ways gives an error that names the line and the
// remedy. docs/files.md states the rules for users.
package table

import (
	"fmt"
	"path/filepath"
	"strings"
)

// A Format is a kind of file.
type Format string

// The formats that can be read and written.
const (
	CSV   Format = "csv"
	TSV   Format = "tsv"
	JSONL Format = "jsonl"
	XLSX  Format = "xlsx"
)

// ParseFormat returns the format that a user means by name, such as "csv" or
// "ndjson".
func ParseFormat(name string) (Format, error) {
	switch strings.ToLower(strings.TrimPrefix(name, ".")) {
	case "csv":
		return CSV, nil
	case "tsv", "tab":
		return TSV, nil
	case "jsonl", "ndjson", "jsonlines":
		return JSONL, nil
	case "xlsx", "xlsm":
		return XLSX, nil
	}
	return "", fmt.Errorf("unknown format %q: use csv, tsv, jsonl or xlsx", name)
}

// FormatOf returns the format that the extension of path stands for.
func FormatOf(path string) (Format, bool) {
	format, err := ParseFormat(filepath.Ext(path))
	return format, err == nil
}

// A Kind says how to understand a cell's value.
type Kind uint8

// The kinds of cell.
const (
	// Absent is a key that a JSON line does not have. It is left out of JSON
	// Lines, and empty in the other formats.
	Absent Kind = iota
	// Null is JSON's null. It is empty in the other formats.
	Null
	// Text is a string. Every cell of a CSV or TSV file is Text.
	Text
	// JSON is the exact text of a number, boolean, array or object. The plain
	// numbers and booleans of a workbook are JSON too.
	JSON
)

// A Cell is one value. Value is what a prompt shows: it is empty for Absent
// and Null, and unquoted for Text.
type Cell struct {
	Kind  Kind
	Value string
}

// A Row is one record of a file. The next Read reuses its slices; the strings
// in them stay valid.
type Row struct {
	// Line is the line of the file on which the row starts, or its row number
	// in a sheet, counted from 1.
	Line int
	// Cells has one cell for each column that the Reader knows so far.
	Cells []Cell
	// Needed has the value of each column in Options.Need, in that order.
	Needed []string
}
