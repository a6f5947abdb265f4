package folder

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sluice/sluice/job/internal/data/filekind"
	"github.com/sluice/sluice/job/internal/data/table"
)

var columns = []string{"path", "name", "text"}

const textColumn = 2

// IsHeader reports whether an input's columns are those of a row for each file.
func IsHeader(names []string) bool { return slices.Equal(names, columns) }

// HasColumns reports whether a row for each file has all the needed columns.
func HasColumns(need []string) bool {
	return !slices.ContainsFunc(need, func(name string) bool { return table.Match(columns, name) < 0 })
}

// NamesFiles reports whether it has them, and a file's path or name is among them.
func NamesFiles(need []string) bool {
	isName := func(name string) bool { return table.Match(columns, name) != textColumn }
	return HasColumns(need) && slices.ContainsFunc(need, isName)
}

type reader struct {
	Listing  // Its paths are those that are not read yet.
	encoding string
	header   *table.Header
	row      table.Row
	// unusable is what ends the rows in place of io.EOF, as long as no file has had text.
	unusable error
	hasText  bool
}

// Rows reads a row for each file. A file whose text is needed and cannot be read
// gives a row with a Fault. If that is so of them all, it is an error.
func (l Listing) Rows(opts table.Options) (table.Reader, error) {
	text := table.Type{Scalar: table.TextScalar}
	header, err := table.NewTypedHeader(columns, []table.Type{text, text, text}, opts.Need)
	if err != nil {
		return nil, err
	}
	r := &reader{Listing: l, encoding: opts.Encoding, header: header}
	if header.Needs(textColumn) && !NamesFiles(opts.Need) {
		r.unusable = table.Fault(table.ErrKind, 0, "send pictures and PDFs with {option} '{{path}}'",
			"none of the files is text").WithOption("attach")
	}
	return r, nil
}

func (r *reader) Header() *table.Header { return r.header }

func (r *reader) Close() error { return nil }

func (r *reader) Read() (table.Row, error) {
	if len(r.Paths) == 0 && !r.hasText && r.unusable != nil {
		return table.Row{}, r.unusable
	}
	if len(r.Paths) == 0 {
		return table.Row{}, io.EOF
	}
	p := r.Paths[0]
	r.Paths = r.Paths[1:]
	text, err := r.text(p)
	r.hasText = r.hasText || !text.IsNull()
	r.row.Fault = ""
	if err != nil && r.header.Needs(textColumn) {
		r.row.Fault, r.unusable = fault(p, err), fmt.Errorf("%q: %w", p, err)
	}
	r.row.Line++
	r.row.Cells = append(r.row.Cells[:0], table.TextCell(p), table.TextCell(path.Base(p)), text)
	r.header.Complete(&r.row)
	return r.row, nil
}

// fault words an error for one row. To name another encoding for the job would garble the other files.
func fault(p string, err error) string {
	if e, ok := errors.AsType[*table.Error](err); ok && errors.Is(err, table.ErrEncoding) {
		return fmt.Sprintf("%q, line %d: %s; save this file as UTF-8", p, e.Line, e.Cause)
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return fmt.Sprintf("%q: %v", p, err)
}

// text returns the content of a text file. It is Null for any other, and for a
// link that is broken or leaves the folder.
func (r *reader) text(p string) (table.Cell, error) {
	null := table.Cell{Kind: table.Null}
	target, err := r.Resolve(p)
	if err != nil {
		return null, nil
	}
	file, err := os.Open(target)
	if err != nil {
		return null, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return null, err
	}
	in := bufio.NewReaderSize(file, filekind.HeadBytes)
	head, _ := in.Peek(filekind.HeadBytes) // Reading reports an error again.
	if !filekind.IsText(head, r.encoding) && !strings.EqualFold(path.Ext(p), ".txt") {
		return null, nil
	}
	text, err := table.ReadText(in, info.Size(), r.encoding)
	if err != nil {
		return null, err
	}
	return table.TextCell(strings.TrimRight(text, "\n")), nil
}
