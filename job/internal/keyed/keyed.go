// Package keyed merges an input whose rows have a key with the rows of earlier
// runs: a row replaces the earlier one with its key, and all others stay.
package keyed

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"slices"
	"strings"

	"github.com/sluice/sluice/job/internal/data/record"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tempfile"
)

// An Input is the rows of one run. They wait in a temporary file, and each
// takes 16 bytes of memory.
type Input struct {
	// Names and Types describe the columns, as in a [table.Header]. [Input.Merge] adds those of earlier runs.
	Names []string
	Types []table.Type
	// Metadata is that of this input.
	Metadata map[string]string
	// Key is the name of the key's column, as the input spells it.
	Key string

	spool  *tempfile.File
	size   int64 // of the spool
	column int   // of the key, in the spool's rows
	seed   maphash.Seed
	index  []entry // in the order of the hashes
}

// An entry gives the place in the spool of the row whose key has a hash.
type entry struct {
	hash   uint64
	offset int64
}

// In the spool, a row's record follows its line and its length, of 4 bytes each.
const frameBytes = 8

const keyRemedy = "give each row its own, or choose another {option}"

// Read reads all rows, and refuses an empty or repeated key. A nil reader
// stands for an input that has neither rows nor columns.
func Read(reader table.Reader, key string) (*Input, error) {
	spool, err := tempfile.New()
	if err != nil {
		return nil, err
	}
	in := &Input{Names: []string{key}, Key: key, spool: spool, seed: maphash.MakeSeed()}
	if reader == nil {
		return in, nil
	}
	if err := in.readRows(reader); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	if err := in.checkDistinct(); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	header := reader.Header()
	in.Names, in.Types = slices.Clone(header.Names), slices.Clone(header.Types)
	in.Metadata = header.Metadata
	return in, nil
}

func (in *Input) readRows(reader table.Reader) error {
	names := reader.Header().Names
	in.column = table.Match(names, in.Key)
	if in.column < 0 {
		return &table.ColumnError{Missing: []string{in.Key}, Columns: names}
	}
	in.Key = names[in.column]
	out := bufio.NewWriter(in.spool)
	var frame []byte
	for {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return out.Flush()
		}
		if err != nil {
			return err
		}
		key := row.Cells[in.column].Value
		if strings.TrimSpace(key) == "" {
			return table.Fault(table.ErrKey, row.Line, keyRemedy, "the key %.60q is empty", in.Key).WithOption("key")
		}
		data := record.Encode(row)
		frame = binary.LittleEndian.AppendUint32(frame[:0], uint32(row.Line))
		frame = binary.LittleEndian.AppendUint32(frame, uint32(len(data)))
		frame = append(frame, data...)
		if _, err := out.Write(frame); err != nil {
			return err
		}
		in.index = append(in.index, entry{maphash.String(in.seed, key), in.size})
		in.size += int64(len(frame))
	}
}

// checkDistinct sorts the index, and reports the first row that repeats a key.
func (in *Input) checkDistinct() error {
	slices.SortFunc(in.index, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.hash, b.hash), cmp.Compare(a.offset, b.offset))
	})
	repeat := 0
	for i := 1; i < len(in.index); i++ {
		if in.index[i].hash == in.index[i-1].hash && (repeat == 0 || in.index[i].offset < in.index[repeat].offset) {
			repeat = i
		}
	}
	if repeat == 0 {
		return nil
	}
	first, err := readRow(in.from(in.index[repeat-1].offset))
	if err != nil {
		return err
	}
	second, err := readRow(in.from(in.index[repeat].offset))
	if err != nil {
		return err
	}
	return table.Fault(table.ErrKey, second.Line, keyRemedy, "the key %.60q is %.60q, as it is on line %d",
		in.Key, second.Cells[in.column].Value, first.Line).WithOption("key")
}

// find returns the place in the index of a key.
func (in *Input) find(key string) (i int, found bool) {
	return slices.BinarySearchFunc(in.index, maphash.String(in.seed, key), func(e entry, hash uint64) int {
		return cmp.Compare(e.hash, hash)
	})
}

// from returns the spool from an offset on.
func (in *Input) from(offset int64) io.Reader {
	return io.NewSectionReader(in.spool, offset, in.size-offset)
}

// readRow reads the next row of the spool, or returns io.EOF.
func readRow(spool io.Reader) (row table.Row, err error) {
	frame := make([]byte, frameBytes)
	if _, err := io.ReadFull(spool, frame); err != nil {
		return row, err
	}
	data := make([]byte, binary.LittleEndian.Uint32(frame[4:]))
	if _, err := io.ReadFull(spool, data); err != nil {
		return row, err
	}
	row, err = record.Decode(data)
	row.Line = int(binary.LittleEndian.Uint32(frame))
	return row, err
}

// Close removes the temporary file.
func (in *Input) Close() error { return in.spool.Close() }
