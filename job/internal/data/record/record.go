// Package record packs a row of a user's file into the bytes that a job stores.
//
// A record is the number of needed values, then for each the number of the cell
// that holds it (0 for an empty value), then the cells, each a kind, a length
// and a value. Numbers are unsigned varints. Journals hold records, so the
// format is fixed.
package record

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/sluice/sluice/job/internal/data/table"
)

// ErrDamaged reports bytes that [Encode] did not write.
var ErrDamaged = errors.New("a row in the journal is damaged, or was not written by the sluice command")

// Encode packs a row's cells, and which of them its request needs.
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
		data = binary.AppendUvarint(append(data, byte(cell.Kind)), uint64(len(cell.Value)))
		data = append(data, cell.Value...)
	}
	return data
}

// Cells appends a record's cells to dst.
func Cells(dst []table.Cell, data []byte) ([]table.Cell, error) {
	d := decoder{data: data}
	for n := d.number(len(data)); n > 0; n-- {
		d.number(len(data))
	}
	text := string(data) // One copy serves all the values.
	for d.err == nil && d.at < len(data) {
		kind := table.Kind(d.number(int(table.Binary)))
		size := d.number(len(data))
		if d.at+size > len(data) {
			return nil, ErrDamaged
		}
		dst = append(dst, table.Cell{Kind: kind, Value: text[d.at : d.at+size]})
		d.at += size
	}
	return dst, d.err
}

// Needed returns the values that a record's request needs.
func Needed(data []byte) ([]string, error) {
	cells, err := Cells(make([]table.Cell, 1, 8), data)
	if err != nil {
		return nil, err
	}
	d := decoder{data: data}
	values := make([]string, d.number(len(data)))
	for i := range values {
		values[i] = cells[d.number(len(cells)-1)].Value
	}
	return values, d.err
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
