//go:build unix

package monitor

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func openUsageLog(t *testing.T, path string) *UsageLog {
	t.Helper()
	log := NewUsageLog(slog.New(slog.DiscardHandler))
	err := log.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func TestAStalledDiskHoldsNoCallAndLosesNoLine(t *testing.T) {
	// A pipe that nobody reads is a disk that never answers.
	path := filepath.Join(t.TempDir(), "pipe")
	err := syscall.Mkfifo(path, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	log := openUsageLog(t, path)
	m := New(log, func([]sluice.Snapshot) Proxy { return Proxy{} })
	for range maxBacklog + 20 {
		m.Begin("ai", "", "").End()
	}
	for path, want := range map[string]string{
		"/status.json": "the disk does not keep up", "/metrics": "sluice_proxy_usage_lines_dropped_total 20\n",
	} {
		reply := httptest.NewRecorder()
		m.Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
		if !strings.Contains(reply.Body.String(), want) {
			t.Errorf("%s lacks %q", path, want)
		}
	}

	pipe, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	closed := make(chan error)
	go func() {
		testserver.Eventually(t, "the backlog to be written", func() bool { return log.unwritten.Load() == 0 })
		closed <- log.Close()
	}()
	text, _ := io.ReadAll(pipe)
	if n := strings.Count(string(text), `"route":"ai"`); n != maxBacklog {
		t.Errorf("%d calls are in the log", n)
	}
	if err := <-closed; err == nil || !strings.Contains(err.Error(), "20 lines") {
		t.Errorf("Close gave %v", err)
	}
}

func TestUsageLogFollowsRotationAndOutlastsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path, rotated := filepath.Join(dir, "logs", "usage"), filepath.Join(dir, "old", "usage")
		_ = os.Mkdir(filepath.Dir(path), 0o700)
		log := openUsageLog(t, path)
		log.add(usageLine{User: "before"})
		time.Sleep(time.Second)

		_ = os.Rename(filepath.Dir(path), filepath.Dir(rotated))
		log.add(usageLine{User: "after"})
		time.Sleep(time.Minute)
		if _, trouble := log.state(); trouble == nil {
			t.Error("a missing folder is not reported")
		}
		_ = os.Mkdir(filepath.Dir(path), 0o700)
		err := log.Close()
		if err != nil {
			t.Error(err)
		}
		for path, user := range map[string]string{rotated: "before", path: "after"} {
			text, _ := os.ReadFile(path)
			if strings.Count(string(text), "\n") != 1 || !strings.Contains(string(text), user) {
				t.Errorf("%s has %s", path, text)
			}
		}
	})
}
