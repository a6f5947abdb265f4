package job

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/job/internal/data/expand"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/sink"
	"github.com/sluice/sluice/job/internal/task"
)

// A Column is a column of the results. Its Type is JSON: the name of a scalar type such as "text" or "integer", an
// array that holds the type of a list's items, or an object that holds the type of each member.
type Column = sink.Column

// A Frame says what a job does with a table that another program holds, such as a data frame in Python.
type Frame struct {
	// Needed names the columns that the job reads, and Chunked the one of those that it cuts into pieces, if any.
	Needed  []string
	Chunked string
	// Unused is a name that no column has, and that no prompt can mistake for one.
	Unused string
	// Journal is a file name that is the same for all jobs with this address, model and prompt.
	Journal string
}

// NewFrame checks a job on a table that has the given columns. It changes nothing. With no columns, the table is
// taken to have those that the job needs.
func NewFrame(spec Spec, columns []string, opts Options) (*Frame, error) {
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
	if len(columns) == 0 {
		columns = s.task.Columns()
	}
	f := &Frame{Unused: "sluice_row", Journal: s.frameJournal()}
	for table.Match(columns, f.Unused) >= 0 {
		f.Unused = "sluice_" + f.Unused
	}
	for _, name := range s.task.Columns() {
		i := table.Match(columns, name)
		if i < 0 {
			return nil, invalid(&table.ColumnError{Missing: []string{name}, Columns: columns})
		}
		if !slices.Contains(f.Needed, columns[i]) {
			f.Needed = append(f.Needed, columns[i])
		}
	}
	if i := table.Match(f.Needed, expand.Steps{Chunk: spec.Chunk}.ChunkedColumn()); i >= 0 {
		f.Chunked = f.Needed[i]
	}
	return f, nil
}

// frameJournal names a journal after all that shapes the answers, and after the server that gives them.
func (s *session) frameJournal() string {
	address := s.secrets.RedactKnown(s.targets[0].address())
	sum := sha256.Sum256([]byte(s.task.Settings() + strings.TrimRight(address, "/")))
	return fmt.Sprintf("%x%s", sum[:8], journalExt)
}
