package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluice/sluice/job"
)

// journalFolder holds the journals of the pipe command's jobs, within the working directory.
const journalFolder = ".sluice"

// notForPipe names the settings that describe a file or a database, which the pipe command has none of.
var notForPipe = []string{
	"input", "query", "format", "encoding", "sheet", "columns", "skip-rows", "trust-quotes", "key",
	"out", "table", "no-formula-guard",
}

// A pipeTable is the table that the pipe command's caller holds. The caller sends only the columns that the job
// needs, and joins the results to its own rows by their position.
type pipeTable struct {
	*job.Frame
	spec    job.Spec
	columns []string
	rows    int
}

// newPipeTable checks a request. Unless that names a journal, each address, model and prompt has its own, and a
// budget is for one run.
func newPipeTable(r pipeRequest) (*pipeTable, error) {
	spec, err := job.FromKeys(r.Settings)
	if err != nil {
		return nil, err
	}
	if err := (givenFlags{}).apply(&spec); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(notForPipe, spec.Has); i >= 0 {
		return nil, usagef("`%s` is for files and databases, and a job on a frame reads and writes neither", notForPipe[i])
	}
	if r.Rows < 0 || r.Rows > 0 && len(r.Columns) == 0 {
		return nil, usagef("the table has %d rows and %d columns", r.Rows, len(r.Columns))
	}
	spec.Input, spec.Out, spec.Format = standardStream, standardStream, "jsonl"
	// The journal is named after the server that answers, and not after a proxy of exec on the way to it.
	direct := spec
	direct.BaseURL = upstreamOf(spec.BaseURL)
	getenv := func(name string) string { return upstreamOf(os.Getenv(name)) }
	frame, err := job.NewFrame(direct, r.Columns, job.Options{Getenv: getenv})
	if err != nil {
		return nil, err
	}
	if spec.Journal == "" {
		spec.Journal, spec.Budget.PerRun = filepath.Join(journalFolder, frame.Journal), spec.Budget.Amount > 0
	}
	t := &pipeTable{frame, spec, r.Columns, r.Rows}
	if len(t.columns) == 0 { // An empty list of records cannot say what its columns are.
		t.columns = frame.Needed
	}
	return t, nil
}

// makeFolder makes the folder of the default journal, if the job uses that. Journals hold the user's data, so the
// folder is private and tells Git to ignore it.
func (t *pipeTable) makeFolder() error {
	if filepath.Dir(t.spec.Journal) != journalFolder {
		return nil
	}
	err := os.Mkdir(journalFolder, 0o700)
	if err == nil {
		err = os.WriteFile(filepath.Join(journalFolder, ".gitignore"), []byte("*\n"), 0o600)
	}
	if err != nil && !errors.Is(err, os.ErrExist) {
		return withHint(usageError(err), "work in a folder that you can write to, or name a `journal`")
	}
	return nil
}

// copyRows reads the table's rows and no more, each a JSON object on a line, and writes them as the job's input.
//
// Each row gains its position. The first also gains the columns that are not sent, as nulls, so that no result takes
// the name of one. A table with no rows becomes one blank row, since an input needs a row to have columns.
func (t *pipeTable) copyRows(to io.Writer, from *bufio.Reader) error {
	out := bufio.NewWriter(to)
	var unsent []byte
	for _, name := range t.columns {
		if t.rows == 0 || !slices.Contains(t.Needed, name) {
			quoted, _ := json.Marshal(name) // A string always encodes.
			unsent = fmt.Appendf(unsent, "%s:null,", quoted)
		}
	}
	if t.rows == 0 {
		fmt.Fprintf(out, "{%s%q:null}\n", unsent, t.Unused)
	}
	for position := range t.rows {
		line, err := from.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("it ended after %d of %d rows", position, t.rows)
		}
		if err != nil {
			return err
		}
		members, isObject := bytes.CutPrefix(line, []byte("{"))
		if !isObject {
			return fmt.Errorf("row %d is not a JSON object", position+1)
		}
		if _, err := fmt.Fprintf(out, "{%s%q:%d,%s", unsent, t.Unused, position, members); err != nil {
			return err
		}
		unsent = nil
	}
	return out.Flush()
}

// announceResults names the columns that the caller is to add or replace, if the results were written.
func (t *pipeTable) announceResults(summary *job.Summary) {
	if summary == nil || summary.Results == "" {
		return
	}
	results := &resultsEvent{Position: t.Unused}
	for _, c := range summary.Columns {
		switch {
		case c.Name == t.Chunked && t.Chunked != "":
			results.Columns = append(results.Columns, job.Column{Name: c.Name, Type: json.RawMessage(`"text"`)})
		case c.Name != t.Unused && !slices.Contains(t.columns, c.Name):
			results.Columns = append(results.Columns, c)
		}
	}
	stderr.emit(event{Results: results})
}
