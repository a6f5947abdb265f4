package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/sluice/sluice/job/internal/data/expand"
	"github.com/sluice/sluice/job/internal/data/folder"
	"github.com/sluice/sluice/job/internal/data/postgres"
	"github.com/sluice/sluice/job/internal/data/source"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/sink"
)

const standardStream = "-"

// inputName returns the input as it is stored and shown, which is without a password.
func (s *setup) inputName() string {
	if strings.Contains(s.spec.Input, "://") {
		return postgres.Redact(s.spec.Input)
	}
	return s.spec.Input
}

// attachFolders returns the folders that attachments may come from. Relative paths start at the first.
func (s *setup) attachFolders() (folders []string, err error) {
	if len(s.spec.Attach) == 0 {
		return nil, nil
	}
	input, err := s.secrets.Expand(s.spec.Input, nil)
	if err != nil {
		return nil, invalid(err)
	}
	home, _, isFolder := folder.Split(input)
	switch {
	case postgres.IsURL(input):
		home = "."
	case !isFolder:
		home = filepath.Dir(input)
	}
	for _, dir := range append([]string{home}, s.spec.AttachRoot...) {
		absolute, err := filepath.Abs(dir)
		if err != nil {
			return nil, err
		}
		folders = append(folders, absolute)
	}
	return folders, nil
}

// An input is where a job's rows come from.
type input struct {
	// path has its secrets filled in, and name is as it is shown.
	path, name string
	stdin      io.Reader
	options    source.Options
	logger     *slog.Logger
}

func (s *session) newInput() (*input, error) {
	spec := &s.spec
	path, err := s.secrets.Expand(spec.Input, nil)
	if err != nil {
		return nil, invalid(err)
	}
	if strings.Contains(path, "://") && !postgres.IsURL(path) {
		return nil, invalidf("the input must be a file, a folder or a postgres:// URL")
	}
	in := &input{path: path, name: s.inputName(), stdin: s.Stdin, logger: s.Logger}
	in.options = source.Options{
		Options: table.Options{
			Need: s.task.Columns(), Columns: spec.Columns, Encoding: spec.Encoding, Sheet: spec.Sheet,
			TrustQuotes: spec.TrustQuotes,
		},
		Query: spec.Query, SkipRows: spec.SkipRows, Exclude: s.dest.owns, Earlier: s.before.Read,
		Steps: expand.Steps{Chunk: spec.Chunk, Repeat: spec.Repeat},
	}
	if spec.Key != "" {
		in.options.Need = append(slices.Clip(in.options.Need), spec.Key)
	}
	if err := in.options.SetFormat(spec.Format); err != nil {
		return nil, invalidf("`format`: %w", err)
	}
	return in, invalid(in.options.Check(s.task.TextColumns()))
}

// version identifies the rows without reading them, or is "" where nothing can. A database may have changed although
// its file has not.
func (in *input) version() (string, error) {
	info, err := os.Stat(in.path)
	isFile := err == nil && info.Mode().IsRegular() && in.path != standardStream
	if !isFile || source.IsSQLite(in.path) {
		return "", nil
	}
	sum, err := sink.HashFile(in.path)
	o := in.options
	return fmt.Sprintf("%s %s %q %#v %q %d %t %#v",
		sum, readerVersion(), in.name, o.Options, o.Query, o.SkipRows, o.Files, o.Steps), err
}

// readerVersion tells builds apart, since another may read the same file differently.
func readerVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	for _, module := range info.Deps {
		if module.Path+"/job" == reflect.TypeFor[Spec]().PkgPath() {
			return module.Version
		}
	}
	return info.Main.Version
}

// open opens the input, and says what was decided about it.
func (in *input) open(ctx context.Context) (reader *source.Reader, err error) {
	if in.path == standardStream {
		reader, err = source.NewReader(ctx, in.stdin, in.options)
	} else {
		reader, err = source.Open(ctx, in.path, in.options)
	}
	if err != nil {
		return nil, err
	}
	if reader.Stats.Parts > 1 {
		in.logger.Info(fmt.Sprintf("reading %d files as one table", reader.Stats.Parts))
	}
	header := reader.Header()
	if header.Sheet != "" && in.options.Sheet == "" {
		in.logger.Info(fmt.Sprintf("reading the sheet %q", header.Sheet))
	}
	if header.Line > 1 {
		in.logger.Info(fmt.Sprintf("the header is on line %d; what is above it is left out", header.Line))
	}
	if reader.SurveyRows > in.options.SkipRows {
		in.logger.Info(fmt.Sprintf("this is a survey's export; leaving out %s under the first",
			english.Plural(reader.SurveyRows, "more header row", "")))
	}
	return reader, nil
}

// explain names the input in an error from reading it.
func (in *input) explain(err error) *Error {
	name := in.name
	if name == standardStream {
		name = "standard input"
	}
	if _, named := errors.AsType[*os.PathError](err); named {
		return invalidf("%w", err)
	}
	return invalidf("%s: %w", name, err)
}
