package table_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func TestFormulasAreGuarded(t *testing.T) {
	for text, guard := range map[string]bool{
		"=1+1": true, "+A1": true, "-A1": true, "@SUM(A1)": true, "-2+3": true, "  =A1": true,
		"\tx": true, "\n=A1": true, "＝A1": true,
		"-5": false, "+5": false, "-1.5e3": false, "-.5": false, "-1,234.5": false, "-3%": false,
		"a=b": false, "'a": false,
	} {
		for _, format := range []table.Format{table.CSV, table.TSV} {
			for _, unguarded := range []bool{false, true} {
				file, guarded, err := write(format, !unguarded, []string{"a"}, []table.Cell{tabletest.Text(text)})
				tabletest.Equal(t, err, nil)
				want, count := text, 0
				if guard && !unguarded {
					want, count = "'"+text, 1
				}
				tabletest.Equal(t, mustRead(t, file, table.Options{Format: format}).Values, [][]string{{want}})
				tabletest.Equal(t, guarded, count)
			}
		}
	}
}

func TestKindsOfCellInTextFormats(t *testing.T) {
	row := []table.Cell{tabletest.Text("=a"), tabletest.JSON("-5"), {Kind: table.Null}, tabletest.JSON("[1,\n 2]"), {}}
	for format, want := range map[table.Format]string{
		table.CSV:   "'=h,n,z,j,m\n'=a,-5,,\"[1,\n 2]\",\n",
		table.TSV:   "'=h\tn\tz\tj\tm\n'=a\t-5\t\t\"[1,\n 2]\"\t\n",
		table.JSONL: `{"=h":"=a","n":-5,"z":null,"j":[1,2]}` + "\n",
	} {
		file, guarded, err := write(format, format != table.JSONL, []string{"=h", "n", "z", "j", "m"}, row)
		tabletest.Equal(t, err, nil)
		tabletest.Equal(t, file, want)
		tabletest.Equal(t, guarded, strings.Count(want, "'"))
	}
	tabletest.Equal(t, row[0].Value, "=a")
}

func TestInvalidJSONIsNotWritten(t *testing.T) {
	_, _, err := write(table.JSONL, false, []string{"a"}, []table.Cell{tabletest.JSON("=1+1")})
	tabletest.WantFault(t, err, table.ErrSyntax, 1, "not valid JSON")
}

func TestFailedOutputIsReported(t *testing.T) {
	in, out := io.Pipe()
	in.Close()
	separated, err := table.CreateCSV(out, table.Output{Names: []string{"a"}})
	tabletest.Must(t, err)
	lines, err := table.CreateJSONLines(out, table.Output{Names: []string{"a"}})
	tabletest.Must(t, err)
	for _, w := range []table.Writer{separated, lines} {
		if err := errors.Join(w.Write([]table.Cell{tabletest.Text("x")}), w.Close()); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%T: got %v", w, err)
		}
	}
}
