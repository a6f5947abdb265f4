package filestore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/storetest"
)

// A rig is a directory whose stores share a log of notices and a clock.
type rig struct {
	*testing.T
	dir     string
	notices bytes.Buffer
	now     instant
}

func newRig(t *testing.T) *rig {
	return &rig{T: t, dir: filepath.Join(t.TempDir(), "store"), now: instant{boot: 1, uptime: 1e12, wall: 1.8e18}}
}

func (r *rig) open() *Store {
	s, err := Open(r.dir, slog.New(slog.NewTextHandler(&r.notices, nil)))
	r.check(err)
	s.now = func() instant { return r.now }
	r.Cleanup(func() { s.Close() })
	return s
}

func (r *rig) reader() *storetest.Reader { return &storetest.Reader{Store: r.open(), Account: "a"} }

func (r *rig) path() string { return (&Store{dir: r.dir}).path("a") }

func (r *rig) pass(uptime, wall time.Duration) {
	r.now.uptime += int64(uptime)
	r.now.wall += int64(wall)
}

func (r *rig) read(path string) []byte {
	b, err := os.ReadFile(path)
	r.check(err)
	return b
}

func (r *rig) write(b []byte) { r.check(os.WriteFile(r.path(), b, 0o600)) }

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func TestStampsFollowRealTime(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	reader := r.reader()
	reader.Append(t, "a")
	for _, step := range []struct {
		name               string
		reboot, lose       bool
		uptime, wall, want time.Duration
	}{
		{name: "no time passes", want: 1},
		{name: "sleep", uptime: 8 * time.Hour, wall: 8 * time.Hour, want: 8 * time.Hour},
		{name: "clock set forward", uptime: time.Second, wall: 48 * time.Hour, want: time.Second},
		{name: "clock set back", uptime: time.Second, wall: -5 * time.Hour, want: time.Second},
		{name: "file lost", lose: true, uptime: time.Minute, wall: time.Hour, want: time.Minute},
		{name: "reboot", reboot: true, uptime: -8 * time.Hour, wall: 3 * time.Minute, want: 3 * time.Minute},
		{name: "reboot with a flat clock battery", reboot: true, uptime: time.Hour, wall: -1e18, want: 1},
		{name: "clock put right", uptime: time.Second, wall: 1e18, want: time.Second},
	} {
		r.pass(step.uptime, step.wall)
		if step.reboot {
			r.now.boot++
			reader.Store = r.open()
		}
		if step.lose {
			r.check(os.Remove(r.path()))
		}
		before := reader.At.Time
		if got := time.Duration(reader.Compact(t, "a").End.Time - before); got != step.want {
			t.Errorf("%s: the stamp advanced by %v, want %v", step.name, got, step.want)
		}
	}
}

func TestTheSystemHasAClockThatCountsFromBoot(t *testing.T) {
	if runtime.GOOS != "linux" && runtime.GOOS != "darwin" {
		t.Skip("this system uses the wall clock")
	}
	if now := readClocks(); now.boot == 0 || now.uptime <= 0 {
		t.Errorf("clocks: %+v", now)
	}
}

func TestATornRecordIsCutOff(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	writer := r.reader()
	writer.Append(t, "a")
	before, intact := *writer, len(r.read(r.path()))
	writer.Append(t, "a record that is longer than the next")
	whole := r.read(r.path())

	for end := intact; end < len(whole)-4; end++ {
		for _, zeros := range []int{0, 4096} {
			for _, reader := range []storetest.Reader{before, {Store: writer.Store, Account: "a"}} {
				r.write(append(whole[:end:end], make([]byte, zeros)...))
				reader.Append(t, "b")
				reader.Append(t, "c")
				reader.Want(t, "abc")
			}
		}
	}
	if r.notices.Len() > 0 {
		t.Errorf("notices: %s", &r.notices)
	}
}

func TestDamageAnywhereSetsTheFileAside(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	writer := r.reader()
	writer.Append(t, "a")
	writer.Compact(t, "b")
	whole := r.read(r.path())

	for i := range whole {
		if len(magic) <= i && i < prefixSize {
			continue // That makes a file of a newer version.
		}
		damaged := slices.Clone(whole)
		damaged[i] ^= 0x10
		r.write(damaged)
		r.notices.Reset()
		reader := r.reader()
		reader.Append(t, "c")
		reader.Want(t, "c")
		if !bytes.Equal(r.read(r.path()+damagedSuffix), damaged) || !strings.Contains(r.notices.String(), "set aside") {
			t.Fatalf("damage at byte %d was not set aside with a notice", i)
		}
	}
}

func TestALiveReaderReseedsADamagedFile(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	reader := r.reader()
	reader.Append(t, "a")
	reader.Append(t, "b")
	r.write(bytes.Repeat([]byte("junk"), 1000))
	if !reader.Append(t, "x").Lost {
		t.Fatal("the log was not reported lost")
	}
	reader.Compact(t, "c")
	other := r.reader()
	other.Append(t, "d")
	other.Want(t, "abcd")
}

func TestAFileOfANewerVersionIsLeftAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	reader := r.reader()
	newer := append(le.AppendUint32([]byte(magic), version+1), "anything"...)
	r.write(newer)
	_, appendErr := reader.Try(t.Context(), sluice.Write{Record: []byte("a")})
	_, listErr := reader.Store.Accounts(t.Context())
	for _, err := range []error{appendErr, listErr} {
		if err == nil || !strings.Contains(err.Error(), "upgrade") {
			t.Errorf("got %v, want advice to upgrade", err)
		}
	}
	if !bytes.Equal(r.read(r.path()), newer) {
		t.Error("the file was changed")
	}
}

func TestAHeldLockDoesNotOutlastTheContext(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	reader := r.reader()
	holder := file{path: r.path()}
	r.check(holder.lock(t.Context()))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := reader.Try(ctx, sluice.Write{Record: []byte("x")}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Append returned %v, want the context's error", err)
	}
	holder.close()
	reader.Append(t, "a")
	reader.Want(t, "a")
}

func TestANewLogClearsAwayOnlyExpiredOnes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	reader := r.reader()
	reader.Append(t, "a")
	foreign := filepath.Join(r.dir, "mine"+logSuffix)
	r.check(os.WriteFile(foreign, nil, 0o600))
	exists := func(path string) bool { _, err := os.Stat(path); return err == nil }
	start := func(n int) { (&storetest.Reader{Store: reader.Store, Account: fmt.Sprint(n)}).Append(t, "a") }

	r.pass(59*time.Minute, 1000*time.Hour)
	start(0)
	if !exists(r.path()) {
		t.Fatal("a change of the clock expired a log")
	}
	for n := 1; exists(r.path()); n++ { // A sweep may run out of time.
		if n == 100 {
			t.Fatal("the expired log is still there")
		}
		r.pass(2*time.Minute, 0)
		start(n)
	}
	if !exists(foreign) {
		t.Error("a file that is no log was removed")
	}
}

func TestOpenFilesAreBounded(t *testing.T) {
	t.Parallel()
	s := newRig(t).open()
	readers := make([]storetest.Reader, 2*maxOpen)
	for _, record := range []string{"a", "b", "c"} {
		for i := range readers {
			readers[i].Store, readers[i].Account = s, fmt.Sprint(i)
			readers[i].Append(t, record)
		}
	}
	for _, reader := range readers {
		reader.Want(t, "abc")
	}
	if len(s.open) > maxOpen {
		t.Errorf("%d files are open", len(s.open))
	}
	s.Close()
	if _, err := readers[0].Try(t.Context(), sluice.Write{Record: []byte("x")}); !errors.Is(err, os.ErrClosed) {
		t.Errorf("after Close, Append returned %v", err)
	}
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	r := newRig(t)
	r.reader().Append(t, "a")
	for _, path := range []string{r.dir, r.path()} {
		info, err := os.Stat(path)
		r.check(err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
	if _, err := Open(filepath.Join(r.path(), "below a file"), nil); err == nil {
		t.Error("Open accepted a directory that cannot exist")
	}
}

func TestDefaultDir(t *testing.T) {
	home, state := t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	usual := filepath.Join(home, ".local", "state", "sluice")
	for xdg, want := range map[string]string{"": usual, "relative": usual, state: filepath.Join(state, "sluice")} {
		t.Setenv("XDG_STATE_HOME", xdg)
		if got, err := DefaultDir(); got != want || err != nil {
			t.Errorf("XDG_STATE_HOME=%q: got %q, %v; want %q", xdg, got, err, want)
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	s, err := Open(b.TempDir(), nil)
	if err != nil {
		b.Fatal(err)
	}
	defer s.Close()
	w := sluice.Write{Record: make([]byte, 100), Keep: time.Hour}
	for n := 0; b.Loop(); n++ {
		w.Snapshot = nil
		if n%1000 == 999 {
			w.Snapshot = make([]byte, 4000)
		}
		tail, err := s.Append(b.Context(), "a", w)
		if err != nil {
			b.Fatal(err)
		}
		w.After = tail.End
	}
}
