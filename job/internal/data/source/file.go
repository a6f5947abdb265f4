package source

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/job/internal/data/filekind"
	"github.com/sluice/sluice/job/internal/data/formats"
	"github.com/sluice/sluice/job/internal/data/sqlite"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tempfile"
	"github.com/sluice/sluice/job/internal/data/xlsx"
)

// maxSpoolBytes bounds the temporary copy of a workbook or Parquet file that
// arrives as a stream.
const maxSpoolBytes = xlsx.MaxUnzipped

// IsSQLite reports whether path is a SQLite file.
func IsSQLite(path string) bool {
	// Opening a named pipe would block, and reading it would take bytes from the input.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return hasSQLiteSignature(file)
}

func hasSQLiteSignature(file io.ReaderAt) bool {
	head := make([]byte, len(sqlite.Signature))
	_, err := file.ReadAt(head, 0)
	return err == nil && string(head) == sqlite.Signature
}

func (r *Reader) openFile(path string, opts Options) (table.Reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r.opened = append(r.opened, file)
	if !hasSQLiteSignature(file) {
		return r.openStream(file, path, opts)
	}
	if err := opts.allowOnly("a database", "query"); err != nil {
		return nil, err
	}
	return sqlite.Query(r.ctx, path, opts.Query, opts.Need)
}

// openStream reads a file by its content, which may be compressed once.
func (r *Reader) openStream(in io.Reader, name string, opts Options) (table.Reader, error) {
	if opts.Files {
		return nil, opts.allowOnly("not a folder or a glob")
	}
	s, err := r.newStream(in)
	if err == nil && s.kind == ".gz" {
		s, err = r.newStream(&gunzip{in: s.Reader})
	}
	if err != nil {
		return nil, err
	}
	format, err := s.format(name, opts)
	if err != nil {
		return nil, err
	}
	kind := "a text file"
	if format == nil {
		format = formats.Named(table.CSV) // Its reader tells the text formats apart if it is given no name.
	} else {
		kind, opts.Format = format.Title, format.Name
	}
	if err := opts.allowOnly(kind, append([]string{"format"}, format.Options...)...); err != nil {
		return nil, err
	}
	reader, err := format.Read(s, opts.Options)
	switch markup := filekind.Markup(s.head); {
	case err == nil:
		reader, r.SurveyRows = withoutHeaderRows(reader, opts.SkipRows)
		return reader, nil
	case markup != "": // Many sites export a web page under a table's name.
		return nil, unsupported(markup)
	case s.kind == ".zip" && formats.OfInput(name) != format && errors.Is(err, table.ErrSyntax):
		return nil, unsupported(s.kind)
	}
	return nil, err
}

// format goes by a file's content, then by the options and then by its name.
// It returns nil for text of which none of them tells more.
func (s *stream) format(name string, opts Options) (*formats.Format, error) {
	format := cmp.Or(formats.Named(opts.Format), formats.OfInput(name))
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
	switch {
	case s.kind == ".xlsx" || s.kind == ".zip": // The telling parts of a workbook may lie beyond the first bytes.
		return formats.Named(table.XLSX), nil
	case bytes.HasPrefix(s.head, []byte("PAR1\x15")): // The first page's header follows the signature.
		return formats.Named(table.Parquet), nil
	case s.kind != "" && format != formats.Named(table.Parquet):
		return nil, unsupported(s.kind)
	case format == nil && !filekind.IsText(s.head, opts.Encoding) && extension != ".txt" && extension != "":
		return nil, unsupported(extension)
	}
	return format, nil
}

// A stream is a file's content, of which the start is known.
type stream struct {
	*bufio.Reader
	origin io.Reader
	head   []byte
	kind   string  // as filekind.Extension gives it
	owner  *Reader // It closes a temporary copy.
}

func (r *Reader) newStream(in io.Reader) (*stream, error) {
	s := &stream{Reader: bufio.NewReaderSize(in, filekind.HeadBytes), origin: in, owner: r}
	head, err := s.Peek(filekind.HeadBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	s.head, s.kind = slices.Clone(head), filekind.Extension(head)
	return s, nil
}

// Whole gives access to all of a file, for the formats that are read from
// their end. Anything but a regular file is copied to a temporary one.
func (s *stream) Whole() (io.ReaderAt, int64, error) {
	if file, ok := s.origin.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file, info.Size(), nil
		}
	}
	spool, err := tempfile.New()
	if err != nil {
		return nil, 0, err
	}
	s.owner.opened = append(s.owner.opened, spool)
	size, err := io.Copy(spool, io.LimitReader(s, maxSpoolBytes+1))
	if size > maxSpoolBytes {
		err = table.Fault(table.ErrLimit, 0, "give it as a plain file",
			"the stream is larger than %d GiB", maxSpoolBytes>>30)
	}
	return spool, size, err
}

// gunzip decompresses a stream, and says so when it is damaged.
type gunzip struct {
	in     io.Reader
	reader *gzip.Reader
}

func (g *gunzip) Read(p []byte) (n int, err error) {
	if g.reader == nil {
		g.reader, err = gzip.NewReader(g.in)
	}
	if err == nil {
		n, err = g.reader.Read(p)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = table.Fault(table.ErrSyntax, 0, "check that it was copied completely",
			"the gzip file is damaged or cut short (%v)", err)
	}
	return n, err
}
