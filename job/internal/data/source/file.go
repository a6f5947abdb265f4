package source

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/job/internal/data/filekind"
	"github.com/sluice/sluice/job/internal/data/parquet"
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

func (r *Reader) openFile(ctx context.Context, file *os.File, opts Options) (table.Reader, error) {
	if !hasSQLiteSignature(file) {
		return r.openStream(file, file.Name(), opts)
	}
	if err := opts.allowOnly("a database", "query"); err != nil {
		return nil, err
	}
	return sqlite.Query(ctx, file.Name(), opts.Query, opts.Need)
}

// openStream reads a file by its content, which may be compressed once.
func (r *Reader) openStream(in io.Reader, name string, opts Options) (table.Reader, error) {
	s, err := newStream(in)
	if err != nil {
		return nil, err
	}
	if s.kind == ".gz" {
		s, err = newStream(&gunzip{in: s.Reader})
		if err != nil {
			return nil, err
		}
	}
	name = strings.TrimSuffix(strings.ToLower(name), ".gz")
	named, _ := table.FormatOf(name)
	format := cmp.Or(opts.Format, named)
	switch {
	case s.kind == ".xlsx" || s.kind == ".zip" && format == table.XLSX:
		format = table.XLSX
	case s.kind == ".zip":
		return r.openArchive(s, opts)
	case bytes.HasPrefix(s.head, []byte("PAR1\x15")): // The first page's header follows the signature.
		format = table.Parquet
	case s.kind != "" && format != table.Parquet:
		return nil, unsupported(s.kind)
	}

	switch format {
	case table.XLSX:
		return r.openWorkbook(s, opts)
	case table.Parquet:
		if err := opts.allowOnly("a Parquet file", "format"); err != nil {
			return nil, err
		}
		file, size, err := r.whole(s)
		if err != nil {
			return nil, err
		}
		return parquet.NewReader(file, size, opts.Need)
	}
	err = opts.allowOnly("a text file", "format", "columns", "encoding", "skip-rows", "trust-quotes")
	if err != nil {
		return nil, err
	}
	extension := filepath.Ext(name)
	if format == "" && !filekind.IsText(s.head, opts.Encoding) && extension != ".txt" && extension != "" {
		return nil, unsupported(extension)
	}
	opts.Format = format
	reader, err := table.NewReader(s, opts.Options)
	if markup := filekind.Markup(s.head); err != nil && markup != "" {
		return nil, unsupported(markup)
	}
	return reader, err
}

func (r *Reader) openWorkbook(s *stream, opts Options) (table.Reader, error) {
	if markup := filekind.Markup(s.head); markup != "" {
		return nil, unsupported(markup) // Many sites export a web page under a workbook's name.
	}
	if err := opts.allowOnly("a workbook", "format", "columns", "encoding", "skip-rows", "sheet"); err != nil {
		return nil, err
	}
	file, size, err := r.whole(s)
	if err != nil {
		return nil, err
	}
	return xlsx.NewReader(file, size, opts.Options)
}

// openArchive tries a zip archive as a workbook, whose telling parts may lie
// beyond the first bytes.
func (r *Reader) openArchive(s *stream, opts Options) (table.Reader, error) {
	reader, err := r.openWorkbook(s, opts)
	if errors.Is(err, table.ErrSyntax) {
		return nil, unsupported(s.kind)
	}
	return reader, err
}

// A stream is a file's content, of which the start is known.
type stream struct {
	*bufio.Reader
	origin io.Reader
	head   []byte
	kind   string // as filekind.Extension gives it
}

func newStream(in io.Reader) (*stream, error) {
	s := &stream{Reader: bufio.NewReaderSize(in, filekind.HeadBytes), origin: in}
	head, err := s.Peek(filekind.HeadBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	s.head, s.kind = slices.Clone(head), filekind.Extension(head)
	return s, nil
}

// whole gives access to all of a file, for the formats that are read from
// their end. Anything but a regular file is copied to a temporary one.
func (r *Reader) whole(s *stream) (io.ReaderAt, int64, error) {
	if file, ok := s.origin.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file, info.Size(), nil
		}
	}
	spool, err := tempfile.New()
	if err != nil {
		return nil, 0, err
	}
	r.opened = append(r.opened, spool)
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
