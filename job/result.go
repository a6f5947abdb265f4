package job

import (
	"encoding/json"
	"iter"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/data/table"
)

// A Result is a row and what became of it: its Line in the input, its State, its Output, and the Failure of its latest
// attempt if that failed.
type Result struct {
	batch.Result
	description *description
}

// Decode stores the row's columns in a value, as package json would for a line of JSON Lines results.
func (r Result) Decode(value any) error {
	cells, err := r.description.Cells(nil, r.Result)
	if err != nil {
		return err
	}
	line := []byte{'{'}
	for i, name := range r.description.Names() {
		line = append(table.TextCell(name).AppendJSON(line), ':')
		line = append(cells[i].AppendJSON(line), ',')
	}
	line[len(line)-1] = '}'
	return json.Unmarshal(line, value)
}

// File returns the path of the file that the row is, or "" if it is a row of a table.
func (r Result) File() string {
	cells, err := r.description.Cells(nil, r.Result)
	if err != nil || !r.description.Read.Files {
		return ""
	}
	return cells[0].Value
}

// Results lists all rows in order, as of one moment.
func (j *Job) Results() iter.Seq2[Result, error] { return j.withColumns(j.job.Results()) }

// DeadLetters lists the rows that have failed for a cause, in order. A [Status] has the Causes.
func (j *Job) DeadLetters(cause string) iter.Seq2[Result, error] {
	return j.withColumns(j.job.DeadLetters(cause))
}

// Retries lists the pending rows whose latest attempt failed for a cause, in order. A [Status] has the RetryCauses.
func (j *Job) Retries(cause string) iter.Seq2[Result, error] {
	return j.withColumns(j.job.Retries(cause))
}

func (j *Job) withColumns(results iter.Seq2[batch.Result, error]) iter.Seq2[Result, error] {
	return func(yield func(Result, error) bool) {
		for r, err := range results {
			if !yield(Result{r, &j.description}, err) {
				return
			}
		}
	}
}
