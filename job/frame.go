package job

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/job/internal/data/expand"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/sink"
	"github.com/sluice/sluice/job/internal/task"
)

// frameFolder holds the journals of jobs on frames, within the working directory.
const frameFolder = ".sluice"

// NotForFrames names the settings that describe a file or a table, and so mean nothing to a [Frame].
var NotForFrames = []string{
	"input", "query", "format", "encoding", "sheet", "columns", "skip-rows", "trust-quotes", "key",
	"out", "table", "no-formula-guard",
}

// A Column is a column of the results. Its Type is JSON: the name of a scalar type such as "text" or "integer", an
// array that holds the type of a list's items, or an object that holds the type of each member.
type Column = sink.Column

// A Frame is a table that another program holds, such as a data frame in Python. That program sends only the columns
// that the job needs, and joins the results to its own rows by their position.
type Frame struct {
	// Spec is the job. It reads [Options.Stdin], which [Frame.CopyRows] fills, and writes [Options.Stdout].
	Spec Spec
	// Needed names the columns to send.
	Needed []string
	// Position names the column of the results that has each row's position in the frame, from 0.
	Position string

	columns []string
	rows    int
	// chunked is the column that comes back in pieces, if any.
	chunked string
}

// NewFrame checks a job on a frame that has the given columns and so many rows. It changes nothing.
//
// Unless the Spec names a journal, each address, model and prompt has its own, and a budget is for one run.
func NewFrame(spec Spec, columns []string, rows int, opts Options) (*Frame, error) {
	if i := slices.IndexFunc(NotForFrames, spec.Has); i >= 0 {
		return nil, invalidf("`%s` is for files and tables, and a job on a frame reads and writes neither", NotForFrames[i])
	}
	spec.Input, spec.Out, spec.Format = standardStream, standardStream, string(table.JSONL)
	s, err := newSession(spec, opts, false)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if s.task, err = s.newTask(s.targets[0].identity()); err != nil {
		return nil, err
	}
	if s.task.Kind == task.Ready {
		return nil, invalidf("`prompt` is missing")
	}
	if spec.Journal == "" {
		spec.Journal, spec.Budget.PerRun = s.frameJournal(), spec.Budget.Amount > 0
	}
	if len(columns) == 0 && rows == 0 { // An empty list of records cannot say what its columns are.
		columns = s.task.Columns()
	}
	f := &Frame{Spec: spec, Position: "sluice_row", columns: columns, rows: rows}
	for table.Match(columns, f.Position) >= 0 {
		f.Position = "sluice_" + f.Position
	}
	return f, f.findColumns(s.task.Columns())
}

// frameJournal names a journal after all that shapes the answers, and after the server that gives them.
func (s *session) frameJournal() string {
	address := s.secrets.RedactKnown(s.targets[0].address())
	sum := sha256.Sum256([]byte(s.task.Settings() + strings.TrimRight(address, "/")))
	return filepath.Join(frameFolder, fmt.Sprintf("%x%s", sum[:8], journalExt))
}

// findColumns finds the frame's columns for the names that the job uses.
func (f *Frame) findColumns(names []string) error {
	for _, name := range names {
		i := table.Match(f.columns, name)
		if i < 0 {
			return invalid(&table.ColumnError{Missing: []string{name}, Columns: f.columns})
		}
		if !slices.Contains(f.Needed, f.columns[i]) {
			f.Needed = append(f.Needed, f.columns[i])
		}
	}
	if i := table.Match(f.columns, expand.Steps{Chunk: f.Spec.Chunk}.ChunkedColumn()); i >= 0 && f.Spec.Chunk != "" {
		f.chunked = f.columns[i]
	}
	return nil
}

// MakeFolder makes the folder of the default journal, if the job uses that. Journals hold the user's data, so the
// folder is private and tells Git to ignore it.
func (f *Frame) MakeFolder() error {
	if filepath.Dir(f.Spec.Journal) != frameFolder || exists(frameFolder) {
		return nil
	}
	err := os.MkdirAll(frameFolder, 0o700)
	if err == nil {
		err = os.WriteFile(filepath.Join(frameFolder, ".gitignore"), []byte("*\n"), 0o600)
	}
	if err != nil {
		return invalidf("%w", err).Hint("work in a folder that you can write to, or name a `journal`")
	}
	return nil
}

// CopyRows reads the frame's rows and no more, each a JSON object on a line, and writes them as the job's input.
//
// Each row gains its position. The first also gains the columns that are not sent, as nulls, so that no result takes
// the name of one. A frame with no rows becomes one blank row, since an input needs a row to have columns.
func (f *Frame) CopyRows(to io.Writer, from *bufio.Reader) error {
	out := bufio.NewWriter(to)
	var unsent []byte
	for _, name := range f.columns {
		if f.rows == 0 || !slices.Contains(f.Needed, name) {
			quoted, _ := json.Marshal(name) // A string always encodes.
			unsent = fmt.Appendf(unsent, "%s:null,", quoted)
		}
	}
	if f.rows == 0 {
		fmt.Fprintf(out, "{%s%q:null}\n", unsent, f.Position)
	}
	for position := range f.rows {
		line, err := from.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("it ended after %d of %d rows", position, f.rows)
		}
		if err != nil {
			return err
		}
		members, isObject := bytes.CutPrefix(line, []byte("{"))
		if !isObject {
			return fmt.Errorf("row %d is not a JSON object", position+1)
		}
		if _, err := fmt.Fprintf(out, "{%s%q:%d,%s", unsent, f.Position, position, members); err != nil {
			return err
		}
		unsent = nil
	}
	return out.Flush()
}

// Added returns the columns of a run's results that the frame lacks, or whose values they replace.
func (f *Frame) Added(summary *Summary) (added []Column) {
	for _, c := range summary.Columns {
		switch {
		case c.Name == f.chunked && f.chunked != "":
			added = append(added, Column{Name: c.Name, Type: json.RawMessage(`"text"`)})
		case c.Name != f.Position && !slices.Contains(f.columns, c.Name):
			added = append(added, c)
		}
	}
	return added
}
