package storetest

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// A worker is this test program started again, with a mode, a place and limits
// as its arguments. It asks for one call after another, for ever.
const (
	workerVariable = "STORETEST_WORKER"

	spend = "spend" // It ends each permit at once.
	hoard = "hoard" // It ends none.
)

var workerCall = sluice.Request{Input: 100, User: "the worker"}

func TestMain(m *testing.M) {
	if os.Getenv(workerVariable) != "" {
		log.Fatal(work(os.Args[1], os.Args[2], os.Args[3:]))
	}
	// These tests mostly wait, so more can run at once than there are processors.
	if err := flag.Set("test.parallel", "6"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func work(mode, place string, texts []string) error {
	limits, err := parseLimits(texts)
	if err != nil {
		return err
	}
	store, err := openStore(place)
	if err != nil {
		return err
	}
	timed := &timedStore{Store: store}
	l, err := sluice.New(sluice.Config{Limits: limits, Store: timed, Account: account})
	if err != nil {
		return err
	}
	for {
		permit, err := l.Acquire(context.Background(), workerCall)
		if err != nil {
			return err
		}
		fmt.Println(timed.askedAt.Load(), time.Now().UnixNano())
		if mode == spend {
			permit.Release()
		}
	}
}

// A timedStore notes when it last passed on a request for admission.
type timedStore struct {
	sluice.Store
	askedAt atomic.Int64
}

func (s *timedStore) Append(ctx context.Context, account string, w sluice.Write) (sluice.Tail, error) {
	if bytes.Contains(w.Record, []byte(workerCall.User)) {
		s.askedAt.Store(time.Now().UnixNano())
	}
	return s.Store.Append(ctx, account, w)
}

// A grant is a call that was admitted at some moment between two times. With
// both, a test of the limit is exact however late a process is scheduled.
type grant struct{ from, to int64 }

type worker struct {
	*testserver.Process
	out, log syncBuffer
}

func startWorker(t *testing.T, mode, place string, limits ...string) *worker {
	program, err := os.Executable()
	check(t, err)
	w := new(worker)
	cmd := exec.Command(program, append([]string{mode, place}, limits...)...)
	cmd.Env = append(os.Environ(), workerVariable+"=1")
	cmd.Stdout, cmd.Stderr = &w.out, &w.log
	w.Process = testserver.StartProcess(t, cmd)
	t.Cleanup(func() {
		if text := w.log.String(); t.Failed() || strings.Contains(text, "DATA RACE") {
			t.Errorf("a worker logged:\n%s", text)
		}
	})
	return w
}

func (w *worker) grants() (grants []grant) {
	for line := range strings.Lines(w.out.String()) {
		var g grant
		if _, err := fmt.Sscanf(line, "%d %d", &g.from, &g.to); err == nil && strings.HasSuffix(line, "\n") {
			grants = append(grants, g)
		}
	}
	return grants
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
