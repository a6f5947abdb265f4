package job

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"os"

	"github.com/sluice/sluice/internal/engine"
)

// Options connect a job to the program that runs it. None of them changes what the job is, and the zero value is
// ready to use.
type Options struct {
	// Drain ends the run gently when it is closed: calls in flight finish and are saved. Cancelling the context
	// abandons them.
	Drain <-chan struct{}
	// Progress, if set, is called before the first call is made, and then up to five times a second.
	Progress func(Progress)
	// Logger is told what the job finds out and why it waits. Nil is [slog.Default].
	Logger *slog.Logger
	// Base sends the calls. A test can put a sluicetest.Provider here.
	Base http.RoundTripper
	// Getenv looks up keys and secrets. Nil is [os.Getenv].
	Getenv func(name string) string
	// Stdin and Stdout are what "-" stands for. Nil is that of the process.
	Stdin  io.Reader
	Stdout io.Writer
}

// Run does the job, or continues it. It returns a nil error when no row is left to do, even if some have failed.
//
// The summary is nil if the job did not get as far as its calls. An error is an [*Error], unless it is unexpected.
func Run(ctx context.Context, spec Spec, opts Options) (summary *Summary, err error) {
	s, err := newSession(spec, opts, true)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := s.dest.connect(ctx); err != nil { // A wrong URL is found first of all.
		return nil, err
	}
	path := s.dest.journal
	isNew := !exists(path)
	journal, err := openJournal(path)
	if err != nil {
		return nil, err
	}
	if isNew && s.spec.Embed != "" {
		err = journal.UseLargePages()
	}
	if err == nil {
		err = s.prepare(ctx, journal)
	}
	if err != nil && isNew {
		defer os.Remove(path) // A job that never began leaves nothing behind.
	}
	defer func() { err = closeJournal(journal, err) }()
	if err != nil {
		return nil, err
	}
	return (&purchase{session: s}).run(ctx, s.selection())
}

// prepare loads the input and readies the destination. It sends nothing.
func (s *session) prepare(ctx context.Context, journal *engine.Journal) error {
	if err := s.enter(ctx, journal); err != nil {
		return err
	}
	if err := s.dest.check(ctx, s.job, s.before.Layout, s.sinkOptions()); err != nil {
		return err
	}
	if err := s.load(ctx, false); err != nil {
		return err
	}
	return s.openSink(ctx)
}

// Rows returns a reader of values as JSON Lines. As [Options.Stdin], with the Input "-", it gives a job rows from
// memory. The columns are named as package json names a value's members.
func Rows[T any](rows []T) io.Reader {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, row := range rows {
		if err := encoder.Encode(row); err != nil {
			broken, w := io.Pipe()
			w.CloseWithError(err)
			return broken
		}
	}
	return &lines
}
