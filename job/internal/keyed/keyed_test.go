package keyed

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/data/record"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func read(t *testing.T, file string) (*Input, error) {
	reader, err := table.NewReader(strings.NewReader(file), tabletest.Need("text"))
	tabletest.Must(t, err)
	return Read(reader, "id")
}

func TestAKeyMustBeThereAndDistinct(t *testing.T) {
	_, err := read(t, "id,text\n1,a\n2,b\n1,c\n")
	tabletest.WantFault(t, err, table.ErrKey, 4, `"1", as it is on line 2`)
	_, err = read(t, "id,text\n1,a\n ,b\n")
	tabletest.WantFault(t, err, table.ErrKey, 3, "is empty")
}

func TestEarlierRowsKeepTheirPlacesAndColumns(t *testing.T) {
	earlier := Earlier{Names: []string{"ID", "shop", "text"}}
	earlier.Results = func(yield func(batch.Result, error) bool) {
		for _, id := range []string{"1", "2", "3"} {
			cells := []table.Cell{tabletest.Text(id), tabletest.Text("x"), tabletest.Text("old")}
			yield(batch.Result{Data: record.Encode(table.Row{Cells: cells})}, nil)
		}
	}
	in, err := read(t, "text,stars,id\nnew,5,4\nedited,1,2\n")
	tabletest.Must(t, err)
	defer in.Close()
	var got []string
	tabletest.Must(t, in.Merge(earlier, []string{"text"}, func(row table.Row, kept *batch.Result) error {
		var values []string
		for _, cell := range row.Cells {
			values = append(values, cell.Value)
		}
		got = append(got, fmt.Sprintf("%s %v %v", strings.Join(values, ","), row.Needed, kept != nil))
		return nil
	}))
	tabletest.Equal(t, got, []string{
		"1,x,old [old] true", "2,,edited,1 [edited] false", "3,x,old [old] true", "4,,new,5 [new] false",
	})
	tabletest.Equal(t, in.Names, []string{"ID", "shop", "text", "stars"})
	tabletest.Equal(t, in.Key, "ID")
}
