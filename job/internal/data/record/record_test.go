package record

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/job/internal/data/table"
)

func TestARowComesBackAsItWas(t *testing.T) {
	cell := rapid.Custom(func(t *rapid.T) table.Cell {
		kind := table.Kind(rapid.IntRange(0, int(table.Binary)).Draw(t, "kind"))
		return table.Cell{Kind: kind, Value: rapid.String().Draw(t, "value")}
	})
	rapid.Check(t, func(t *rapid.T) {
		row := table.Row{Cells: rapid.SliceOfN(cell, 1, 200).Draw(t, "cells"), Needed: []string{""}}
		for _, c := range rapid.SliceOf(rapid.SampledFrom(row.Cells)).Draw(t, "needed") {
			row.Needed = append(row.Needed, c.Value)
		}
		data := Encode(row)
		if cells, err := Cells(nil, data); err != nil || !slices.Equal(cells, row.Cells) {
			t.Fatalf("cells %v, %v", cells, err)
		}
		if needed, err := Needed(data); err != nil || !slices.Equal(needed, row.Needed) {
			t.Fatalf("needed %q, %v", needed, err)
		}
	})
}

func TestOtherBytesGiveAnErrorOrNoMoreThanTheyHold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := rapid.SliceOf(rapid.Byte()).Draw(t, "data")
		if needed, err := Needed(data); err == nil && len(needed) >= len(data) {
			t.Fatalf("%d values from %d bytes", len(needed), len(data))
		}
	})
}

func TestAFaultIsKeptBesideTheCells(t *testing.T) {
	row := table.Row{Cells: []table.Cell{{Kind: table.Text, Value: "a.txt"}}, Needed: []string{""}, Fault: "not UTF-8"}
	if cells, err := Cells(nil, Encode(row)); err != nil || !slices.Equal(cells, row.Cells) {
		t.Errorf("cells %v, %v", cells, err)
	}
	_, err := Needed(Encode(row))
	if _, typed := errors.AsType[*FaultError](err); !typed || err.Error() != row.Fault {
		t.Errorf("got %v", err)
	}
}
