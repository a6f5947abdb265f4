package monitor

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"
)

const (
	// maxBacklog is how many lines may wait for the disk, in about 60 MB.
	// Further ones are dropped, since a call must not wait and memory must not run out.
	maxBacklog = 250_000
	// writePause gathers lines, so that a busy proxy makes few writes.
	writePause = 20 * time.Millisecond
	// largestWrite bounds the memory for the text of a long backlog.
	largestWrite = 1 << 20
	// retryPause is the time between attempts on a disk that is full or failing.
	retryPause = time.Second
	// closePatience is how long a proxy that stops waits for its disk.
	closePatience = 4 * time.Second

	standardOutput = "-"
)

// A usageLine is the record of one call. It must never hold a key, a prompt or
// a provider's message, which may quote either.
type usageLine struct {
	Time    time.Time `json:"time"`
	Route   string    `json:"route"`
	Account string    `json:"account,omitempty"`
	Model   string    `json:"model"`
	User    string    `json:"user"`
	Tier    string    `json:"tier,omitempty"`
	Status  int       `json:"status"`
	Error   string    `json:"error,omitempty"`

	Attempts         int  `json:"attempts"`
	InputTokens      int  `json:"input_tokens"`
	CachedTokens     int  `json:"cached_tokens"`
	OutputTokens     int  `json:"output_tokens"`
	TokensUnreported bool `json:"tokens_unreported,omitempty"`

	WaitSeconds     float64 `json:"wait_seconds"`
	WaitCause       string  `json:"wait_cause,omitempty"`
	WaitLimit       string  `json:"wait_limit,omitempty"`
	ProviderSeconds float64 `json:"provider_seconds"`
}

// A UsageLog appends one JSON line for each call to a file, in the background.
// It is safe for concurrent use.
type UsageLog struct {
	logger *slog.Logger
	// A nil line ends the log. The channel stays open, since a call that was cut short may still add one.
	lines  chan *usageLine
	closed chan struct{}
	file   *os.File // Only the writing goroutine uses it.

	path               atomic.Pointer[string] // It is empty while the log is off.
	failure            atomic.Pointer[error]  // of the latest write
	unwritten, dropped atomic.Int64
}

// NewUsageLog returns a log that is off until [UsageLog.Open] names its file.
func NewUsageLog(logger *slog.Logger) *UsageLog {
	l := &UsageLog{logger: logger, lines: make(chan *usageLine, maxBacklog+1), closed: make(chan struct{})}
	l.path.Store(new(""))
	l.failure.Store(new(error))
	go l.run()
	return l
}

// Open directs the log to a file, which it creates if need be. The path "-" is
// standard output, and an empty one turns the log off.
func (l *UsageLog) Open(path string) error {
	// A named pipe is not tried, since to open one waits for its reader, and to close it ends the reading.
	info, err := os.Stat(path)
	isPipe := err == nil && info.Mode()&os.ModeNamedPipe != 0
	if path != "" && path != standardOutput && !isPipe {
		file, err := openLogFile(path)
		if err != nil {
			return err
		}
		file.Close()
	}
	l.path.Store(&path)
	return nil
}

// add never waits for the disk.
func (l *UsageLog) add(line usageLine) {
	switch {
	case l == nil || *l.path.Load() == "":
	case l.unwritten.Add(1) > maxBacklog:
		l.unwritten.Add(-1)
		l.dropped.Add(1)
	default:
		l.lines <- new(line)
	}
}

// state returns how many lines were dropped, and what now keeps lines from being written.
func (l *UsageLog) state() (dropped int64, trouble error) {
	if l == nil {
		return 0, nil
	}
	trouble = *l.failure.Load()
	if trouble == nil && l.unwritten.Load() >= maxBacklog {
		trouble = errors.New("the disk does not keep up")
	}
	return l.dropped.Load(), trouble
}

// run writes all the lines that wait at once, until the log is closed.
func (l *UsageLog) run() {
	defer close(l.closed)
	defer func() { l.file.Close() }()
	var text []byte
	var count int64
	for line := range l.lines {
		if line != nil {
			encoded, _ := json.Marshal(line) // It has no value that JSON lacks.
			text = append(append(text, encoded...), '\n')
			count++
		}
		if line == nil || len(l.lines) == 0 || len(text) >= largestWrite {
			l.write(text)
			l.unwritten.Add(-count)
			text, count = text[:0], 0
		}
		if line == nil {
			return
		}
		if len(l.lines) == 0 {
			time.Sleep(writePause)
		}
	}
}

// write goes on after a failure from the byte at which it stopped, so no line is torn or written twice.
func (l *UsageLog) write(text []byte) {
	for len(text) > 0 {
		n, err := l.writeOnce(*l.path.Load(), text)
		text = text[n:]
		before := *l.failure.Swap(&err)
		switch {
		case err != nil && before == nil:
			l.logger.Warn("cannot write the usage log; keeping its lines and trying again", "error", err)
		case err == nil && before != nil:
			l.logger.Info("the usage log is being written again")
		}
		if err != nil {
			time.Sleep(retryPause)
		}
	}
}

// Close writes what is left. Its error says how many lines were lost.
func (l *UsageLog) Close() error {
	l.lines <- nil
	select {
	case <-l.closed:
	case <-time.After(closePatience):
	}
	if lost := l.dropped.Load() + l.unwritten.Load(); lost > 0 {
		return fmt.Errorf("the usage log lacks up to %d lines, because its disk was full or too slow", lost)
	}
	return nil
}

func openLogFile(path string) (*os.File, error) {
	// The log names users, so it is not for everyone on the machine.
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
}

// writeOnce opens the path anew, so that a log that was renamed or removed starts again. It closes the former file
// only then, so that the reader of a named pipe sees no end.
func (l *UsageLog) writeOnce(path string, text []byte) (int, error) {
	switch {
	case path == standardOutput:
		return os.Stdout.Write(text)
	case path == "" && l.file == nil:
		return len(text), nil
	case path == "": // These lines came before the log was turned off.
		return l.file.Write(text)
	}
	file, err := openLogFile(path)
	if err != nil {
		return 0, err
	}
	l.file.Close()
	l.file = file
	return file.Write(text)
}
