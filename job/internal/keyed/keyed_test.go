package keyed

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/record"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func rowOf(values ...string) (row table.Row) {
	for _, value := range values {
		row.Cells = append(row.Cells, tabletest.Text(value))
	}
	row.Line = 3
	return row
}

func TestAKeyMustBeThereAndFitAnIndex(t *testing.T) {
	header := &table.Header{Names: []string{"id", "text"}}
	_, _, err := New(nil, nil, "id").Place(header, rowOf(" ", "a"))
	tabletest.WantFault(t, err, table.ErrKey, 3, "is empty")
	_, _, err = New(nil, nil, "id").Place(header, rowOf(strings.Repeat("x", 4000), "a"))
	tabletest.WantFault(t, err, table.ErrKey, 3, "4000 bytes")
}

func TestEarlierColumnsKeepTheirPlaces(t *testing.T) {
	c := New([]string{"ID", "shop", "text"}, nil, "id")
	row, id, err := c.Place(&table.Header{Names: []string{"text", "stars", "id"}}, rowOf("new", "5", "4"))
	tabletest.Must(t, err)
	tabletest.Equal(t, []string{id, c.Key}, []string{"4", "ID"})
	tabletest.Equal(t, c.Names, []string{"ID", "shop", "text", "stars"})
	row, id, err = c.Reread(record.Encode(row), []string{"stars", "shop", "text"})
	tabletest.Must(t, err)
	tabletest.Equal(t, append(row.Needed, id), []string{"5", "", "new", "4"})
}

func TestATypeThatEarlierValuesDoNotFitBecomesText(t *testing.T) {
	integer, text := table.Type{Scalar: table.IntegerScalar}, table.Type{Scalar: table.TextScalar}
	c := New([]string{"id", "n"}, nil, "id")
	earlier := func(yield func(engine.Result, error) bool) {
		row := rowOf("1", "many")
		row.Cells[0].Kind = table.JSON
		yield(engine.Result{Data: record.Encode(row)}, nil)
	}
	tabletest.Must(t, c.Finish(&table.Header{Names: c.Names, Types: []table.Type{integer, integer}}, earlier))
	tabletest.Equal(t, c.Types, []table.Type{integer, text})
}
