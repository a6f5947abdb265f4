// Package record packs a row of a user's file into the bytes that a job stores.
//
// A record is the number of needed values, then for each the number of the cell
// that holds it (0 for an empty value), then the cells, each a kind, a length
// and a value. A row's number as a repeat, its files' hashes and its fault follow
// as cells of kinds of their own. Numbers are unsigned varints. Journals hold
// records, so the format is fixed.
package record

import (
	"encoding/binary"
	"errors"
	"slices"
	"strconv"

	"github.com/sluice/sluice/job/internal/data/table"
)

// ErrDamaged reports bytes that [Encode] did not write.
var ErrDamaged = errors.New("a row in the journal is damaged, or was not written by the sluice command")

// A FaultError is the Fault of a stored row.
type FaultError struct{ Fault string }

func (e *FaultError) Error() string { return e.Fault }

// These leave room for further kinds of cell, and still take one byte.
const (
	filesKind  table.Kind = 125
	repeatKind table.Kind = 126
	faultKind  table.Kind = 127
)

// Encode packs all of a row but its line.
func Encode(row table.Row) []byte {
	size := 1 + 2*len(row.Needed)
	for _, cell := range row.Cells {
		size += 3 + len(cell.Value)
	}
	data := binary.AppendUvarint(make([]byte, 0, size), uint64(len(row.Needed)))
	for _, value := range row.Needed {
		i := slices.IndexFunc(row.Cells, func(c table.Cell) bool { return c.Value == value })
		data = binary.AppendUvarint(data, uint64(i+1))
	}
	for _, cell := range row.Cells {
		data = appendCell(data, cell)
	}
	if row.Repeat > 0 {
		data = appendCell(data, table.Cell{Kind: repeatKind, Value: strconv.Itoa(row.Repeat)})
	}
	if row.FileHashes != "" {
		data = appendCell(data, table.Cell{Kind: filesKind, Value: row.FileHashes})
	}
	if row.Fault != "" {
		data = appendCell(data, table.Cell{Kind: faultKind, Value: row.Fault})
	}
	return data
}

func appendCell(data []byte, cell table.Cell) []byte {
	data = binary.AppendUvarint(append(data, byte(cell.Kind)), uint64(len(cell.Value)))
	return append(data, cell.Value...)
}

// Decode undoes [Encode].
func Decode(data []byte) (table.Row, error) {
	row, err := decodeCells(make([]table.Cell, 0, 8), data)
	if err != nil {
		return table.Row{}, err
	}
	d := decoder{data: data}
	row.Needed = make([]string, d.number(len(data)))
	for i := range row.Needed {
		if n := d.number(len(row.Cells)); n > 0 {
			row.Needed[i] = row.Cells[n-1].Value
		}
	}
	return row, d.err
}

// Cells appends a record's cells to dst.
func Cells(dst []table.Cell, data []byte) ([]table.Cell, error) {
	row, err := decodeCells(dst, data)
	return row.Cells, err
}

// Needed returns the values that a record's request needs, or a [*FaultError]
// if they could not be read from the input.
func Needed(data []byte) ([]string, error) {
	row, err := Decode(data)
	if err == nil && row.Fault != "" {
		return nil, &FaultError{row.Fault}
	}
	return row.Needed, err
}

// decodeCells returns a row without its needed values. Its cells are appended to dst.
func decodeCells(dst []table.Cell, data []byte) (table.Row, error) {
	row := table.Row{Cells: dst}
	d := decoder{data: data}
	for n := d.number(len(data)); n > 0; n-- {
		d.number(len(data))
	}
	text := string(data) // One copy serves all the values.
	for d.err == nil && d.at < len(data) {
		kind := table.Kind(d.number(int(faultKind)))
		size := d.number(len(data))
		if d.at+size > len(data) {
			return table.Row{}, ErrDamaged
		}
		value := text[d.at : d.at+size]
		d.at += size
		switch {
		case kind <= table.Binary:
			row.Cells = append(row.Cells, table.Cell{Kind: kind, Value: value})
		case kind == repeatKind:
			row.Repeat, _ = strconv.Atoi(value) // Encode wrote it.
		case kind == filesKind:
			row.FileHashes = value
		case kind == faultKind:
			row.Fault = value
		default:
			return table.Row{}, ErrDamaged
		}
	}
	return row, d.err
}

type decoder struct {
	data []byte
	at   int
	err  error
}

// number reads a varint of at most limit. After a fault it returns 0.
func (d *decoder) number(limit int) int {
	n, size := binary.Uvarint(d.data[d.at:])
	if d.err != nil || size <= 0 || n > uint64(limit) {
		d.err = ErrDamaged
		return 0
	}
	d.at += size
	return int(n)
}
