package parquet

import (
	"cmp"
	"errors"
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/sluice/sluice/job/internal/data/table"
)

// valuesAtOnce is how many of a leaf's values are decoded together. More are no faster.
const valuesAtOnce = 64

// leaves holds the values of each leaf of a schema, as they are read or written.
//
// Parquet stores a nested value as its leaves. A leaf value's definition level
// says how many of its ancestors are not null, and its repetition level says in
// which enclosing list it starts a new item.
type leaves struct {
	all []leaf
	// size is a lower bound of the bytes in the cells of the current row.
	size int
	// err is the first fault in reading. It ends every list.
	err error
	// misfit is set once a value was written that its type does not hold.
	misfit bool
}

type leaf struct {
	values []parquet.Value // Those from next on are unread.
	next   int
	source parquet.ColumnChunkValueReader // nil if there are no further values
}

var (
	errTooLarge  = errors.New("the row is too large")
	errFewValues = errors.New("a column has too few values")
)

// peek returns a leaf's next value, which is valid until the one after it is asked for.
func (l *leaves) peek(index int) (_ parquet.Value, ok bool) {
	leaf := &l.all[index]
	if leaf.next == len(leaf.values) && leaf.source != nil {
		n, err := leaf.source.ReadValues(leaf.values[:cap(leaf.values)])
		leaf.values, leaf.next = leaf.values[:n], 0
		if !errors.Is(err, io.EOF) {
			l.err = cmp.Or(l.err, err)
		}
	}
	if l.err != nil || leaf.next == len(leaf.values) {
		return parquet.Value{}, false
	}
	return leaf.values[leaf.next], true
}

// skip moves past a leaf's next value, which has added so many bytes to the row.
func (l *leaves) skip(index, bytes int) {
	if _, ok := l.peek(index); !ok {
		l.err = cmp.Or(l.err, errFewValues)
		return
	}
	l.all[index].next++
	l.size += bytes
	if l.size > table.MaxRowBytes {
		l.err = errTooLarge
	}
}

func (l *leaves) add(index int, value parquet.Value, repetition, definition int) {
	leaf := &l.all[index]
	leaf.values = append(leaf.values, value.Level(repetition, definition, index))
}

// reset drops the values that were added.
func (l *leaves) reset() {
	for i := range l.all {
		clear(l.all[i].values)
		l.all[i] = leaf{values: l.all[i].values[:0]}
	}
	*l = leaves{all: l.all}
}
