package keyed

import (
	"bufio"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/data/record"
	"github.com/sluice/sluice/job/internal/data/table"
)

// Earlier is what the runs before have left. The zero value has no rows.
type Earlier struct {
	Names   []string
	Types   []table.Type
	Results iter.Seq2[batch.Result, error]
}

// Merge calls use with each row, until that returns an error. The earlier rows
// keep their order, and new ones follow. kept is set for an earlier row that
// the input does not have, whose Needed has the columns in need. Merge can be
// called only once.
func (in *Input) Merge(earlier Earlier, need []string, use func(row table.Row, kept *batch.Result) error) error {
	if table.Match(earlier.Names, in.Key) < 0 {
		earlier = Earlier{} // Rows without the key cannot be told apart.
	}
	m := merger{Input: in, use: use, places: in.addColumns(earlier), merged: make([]bool, len(in.index))}
	if earlier.Results == nil {
		in.index = nil // Its memory is better spent on the load.
	} else if err := m.mergeEarlier(earlier.Results, need); err != nil {
		return err
	}

	spool := bufio.NewReader(in.from(0))
	for {
		row, err := readRow(spool)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if i, indexed := in.find(row.Cells[in.column].Value); indexed && m.merged[i] {
			continue
		}
		if err := m.emit(row); err != nil {
			return err
		}
	}
}

// A merger is the state of one [Input.Merge].
type merger struct {
	*Input
	use    func(table.Row, *batch.Result) error
	places []int  // where each of the input's columns is among all
	merged []bool // for each entry of the index, whether its row has been used
}

// emit uses one of the input's rows.
func (m *merger) emit(row table.Row) error {
	cells := make([]table.Cell, len(m.Names))
	for i, cell := range row.Cells {
		cells[m.places[i]] = cell
	}
	row.Cells = cells
	return m.use(row, nil)
}

func (m *merger) mergeEarlier(results iter.Seq2[batch.Result, error], need []string) error {
	key := m.places[m.column]
	var needed []int
	for _, name := range need {
		needed = append(needed, table.Match(m.Names, name))
	}
	for result, err := range results {
		if err != nil {
			return err
		}
		cells, err := record.Cells(nil, result.Data)
		if err != nil {
			return err
		}
		// Only a run without a key can have left a row that has none.
		if key >= len(cells) || strings.TrimSpace(cells[key].Value) == "" {
			continue
		}
		if i, replaced := m.find(cells[key].Value); replaced {
			err = m.replace(i)
		} else {
			err = m.use(m.keep(result.Line, cells, needed), &result)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// replace uses the row of an entry of the index, in the place of an earlier one.
func (m *merger) replace(i int) error {
	if m.merged[i] {
		return nil
	}
	m.merged[i] = true
	row, err := readRow(m.from(m.index[i].offset))
	if err != nil {
		return err
	}
	return m.emit(row)
}

// keep returns an earlier row, and gives up any type that its values do not fit.
func (in *Input) keep(line int, cells []table.Cell, needed []int) table.Row {
	row := table.Row{Line: line, Cells: cells, Needed: make([]string, len(needed))}
	for i, column := range needed {
		if column >= 0 && column < len(cells) {
			row.Needed[i] = cells[column].Value
		}
	}
	for i, cell := range cells {
		if in.Types != nil && !in.Types[i].Holds(cell) {
			in.Types[i] = table.Type{Scalar: table.TextScalar}
		}
	}
	return row
}

// addColumns puts the earlier columns first, and returns where each of the input's own is then.
func (in *Input) addColumns(earlier Earlier) (places []int) {
	names, types := slices.Clone(earlier.Names), make([]table.Type, len(earlier.Names))
	copy(types, earlier.Types)
	for i, name := range in.Names {
		place := table.Match(earlier.Names, name)
		// A column that only resembles an earlier one must not take the place of its namesake.
		if place < 0 || slices.Contains(places, place) || names[place] != name && slices.Contains(in.Names, names[place]) {
			place = len(names)
			names, types = append(names, name), append(types, table.Type{})
		}
		if i < len(in.Types) && in.Types[i].Scalar != table.UntypedScalar {
			types[place] = in.Types[i]
		} else if in.Types == nil && in.size > 0 {
			types[place] = table.Type{}
		}
		if name == in.Key {
			in.Key = names[place]
		}
		places = append(places, place)
	}
	if in.Types == nil && earlier.Types == nil {
		types = nil
	}
	in.Names, in.Types = names, types
	return places
}
