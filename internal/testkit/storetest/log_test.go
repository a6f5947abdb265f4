package storetest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestLog(t *testing.T) {
	t.Parallel()
	conform(t, sharedBackends, map[string]func(*testing.T, backend){
		"AgreesWithAModel":              agreesWithAModel,
		"OrdersConcurrentWriters":       ordersConcurrentWriters,
		"StampsRealTime":                stampsRealTime,
		"TakesAnyAccountName":           takesAnyAccountName,
		"TakesLargeSnapshotsAndTails":   takesLargeSnapshotsAndTails,
		"KeepsForTheLongestKeep":        keepsForTheLongestKeep,
		"ReadsWithoutATrace":            readsWithoutATrace,
		"ListsActiveAccountsAndDeletes": listsActiveAccountsAndDeletes,
		"HonoursAnEndedContext":         honoursAnEndedContext,
	})
}

// In the model a position is known by the state there, which is unique because
// every record is.
func agreesWithAModel(t *testing.T, b backend) {
	stores := []sluice.Store{b.open(), b.open()}
	runs := 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		readers := make([]Reader, 4)
		for i := range readers {
			readers[i] = Reader{Store: stores[i%2], Account: fmt.Sprint(runs)}
		}
		var held []string // It has the state at each position of the log.
		wipeAt := rapid.IntRange(0, 60).Draw(t, "wipeAt")
		for step := range 30 {
			if step == wipeAt {
				b.wipe()
				held = nil
			}
			r := &readers[rapid.IntRange(0, 3).Draw(t, "reader")]
			record := fmt.Sprintf("%d%s;", step, strings.Repeat("\x00", rapid.IntRange(0, 2).Draw(t, "padding")))
			compact := rapid.Bool().Draw(t, "compact") && r.State != ""
			before, write := r.State, r.Append
			if compact {
				write = r.Compact
			}
			tail := write(t, record)

			if lost := held == nil && before != "" && !compact; tail.Lost != lost {
				t.Fatalf("Lost = %v, want %v", tail.Lost, lost)
			} else if lost {
				continue
			}
			if held == nil {
				held = []string{before}
			}
			held = append(held, held[len(held)-1]+record)
			at := slices.Index(held, before)
			if restart := at < 0 || before == ""; tail.Restart != restart {
				t.Fatalf("Restart = %v, want %v", tail.Restart, restart)
			} else if restart && string(tail.Snapshot) != held[0] {
				t.Fatalf("snapshot %q, want %q", tail.Snapshot, held[0])
			} else if !restart && compact {
				held = held[at:]
			}
			r.Want(t, held[len(held)-1])
		}
	})
}

func ordersConcurrentWriters(t *testing.T, b backend) {
	const writers, each = 8, 200
	stores := []sluice.Store{b.open(), b.open(), b.open()}
	readers := make([]Reader, writers)
	var wg sync.WaitGroup
	for i := range readers {
		r := &readers[i]
		r.Store = stores[i%len(stores)]
		wg.Go(func() {
			for n := range each {
				w := sluice.Write{Record: []byte{'a' + byte(i)}, Keep: time.Hour}
				if n%20 == i {
					w.Snapshot = []byte(r.State)
				}
				if _, err := r.Try(t.Context(), w); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	last := Reader{Store: b.open()}
	last.Append(t, ".")
	for i, r := range readers {
		if n := strings.Count(last.State, string('a'+rune(i))); n != each {
			t.Errorf("the log holds %d records of writer %d, want %d", n, i, each)
		}
		if !strings.HasPrefix(last.State, r.State) {
			t.Errorf("writer %d saw another order", i)
		}
	}
}

func stampsRealTime(t *testing.T, b backend) {
	r := Reader{Store: b.open()}
	add := func() sluice.Tail { return r.Append(t, "a") }
	compact := func() sluice.Tail { return r.Compact(t, "b") }
	if age := time.Since(time.Unix(0, add().End.Time)); age.Abs() > time.Minute {
		t.Errorf("the first stamp is %v from now", age)
	}
	WantRealTime(t, add, func() {}, add)
	WantRealTime(t, add, func() {}, compact)
	WantRealTime(t, add, b.wipe, compact)
	WantRealTime(t, add, func() { r.Store = b.open() }, add)
}

func takesAnyAccountName(t *testing.T, b backend) {
	names := []string{
		"", ".", "../a", "a", "A", "a/b", `a\b`, "a\x00", "\xff", "CON", "{a}b", "{}", "*", "a b\n", "계정",
		strings.Repeat("long", 2000),
	}
	store := b.open()
	for _, name := range names {
		r := Reader{Store: store, Account: name}
		r.Append(t, "<"+name)
		r.Want(t, "<"+name)
	}
	slices.Sort(names)
	if got, err := b.open().Accounts(t.Context()); err != nil || !slices.Equal(got, names) {
		t.Errorf("Accounts = %.20q, %v; want %.20q", got, err, names)
	}
}

func takesLargeSnapshotsAndTails(t *testing.T, b backend) {
	const records = 10_000 // That is more than Lua can pass as arguments.
	store := b.open()
	var at sluice.Position
	snapshot := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(snapshot) // It never fails.
	for i := range records {
		w := sluice.Write{After: at, Record: []byte("r"), Keep: time.Hour}
		if i == 1 {
			w.Snapshot = snapshot
		}
		tail, err := store.Append(t.Context(), "", w)
		if err != nil {
			t.Fatal(err)
		}
		at = tail.End
	}
	r := Reader{Store: b.open()}
	r.Append(t, "r")
	r.Want(t, string(snapshot)+strings.Repeat("r", records))
}

func keepsForTheLongestKeep(t *testing.T, b backend) {
	store := b.open()
	long, short := Reader{Store: store, Account: "long"}, Reader{Store: store, Account: "short"}
	long.Append(t, "a")
	long.write(t, sluice.Write{Record: []byte("b"), Snapshot: []byte("a"), Keep: time.Millisecond})
	start := time.Now()
	const keep = 300 * time.Millisecond
	short.write(t, sluice.Write{Record: []byte("a"), Keep: keep})
	testserver.Eventually(t, "only the short log to expire", func() bool {
		accounts, err := store.Accounts(t.Context())
		return err == nil && slices.Equal(accounts, []string{"long"})
	})
	if took := time.Since(start); took < keep {
		t.Errorf("the log expired after %v, want %v or more", took, keep)
	}
	if !short.Append(t, "b").Lost {
		t.Error("an expired log was not reported lost")
	}
}

func readsWithoutATrace(t *testing.T, b backend) {
	writer, watcher := Reader{Store: b.open()}, Reader{Store: b.open()}
	read := func(want string) sluice.Tail {
		t.Helper()
		before := b.dump()
		tail := watcher.Append(t, "")
		watcher.Want(t, want)
		if b.dump() != before {
			t.Error("a read changed the store")
		}
		return tail
	}
	if tail := read(""); tail.Lost || tail.End != (sluice.Position{}) {
		t.Errorf("a read of no log returned %+v", tail)
	}
	writer.Append(t, "a")
	writer.Append(t, "b")
	read("ab")
	time.Sleep(20 * time.Millisecond)
	tail := read("ab")
	if tail.Restart || tail.End != writer.At || tail.Now < tail.End.Time+int64(19*time.Millisecond) {
		t.Errorf("a read with no news returned %+v; the log ends at %+v", tail, writer.At)
	}
	writer.Append(t, "c")
	writer.Compact(t, "d")
	read("abcd")
	if watcher.Append(t, "e").Restart {
		t.Error("the position that a read returned is not in the log")
	}
	b.wipe()
	if !read("abcde").Lost {
		t.Error("a read did not report a lost log")
	}
}

func listsActiveAccountsAndDeletes(t *testing.T, b backend) {
	store := b.open().(closingStore)
	wantActive := func(within time.Duration, want ...string) {
		t.Helper()
		got, err := store.ActiveAccounts(t.Context(), within)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("active within %v: %q, %v; want %q", within, got, err, want)
		}
	}
	wantActive(time.Hour)
	for _, account := range []string{"b", "a"} {
		(&Reader{Store: store, Account: account}).Append(t, "x")
	}
	time.Sleep(50 * time.Millisecond)
	wantActive(10 * time.Millisecond)
	wantActive(time.Hour, "a", "b")
	check(t, store.Delete(t.Context(), "a"))
	check(t, store.Delete(t.Context(), "absent"))
	wantActive(time.Hour, "b")
}

func honoursAnEndedContext(t *testing.T, b backend) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	r := Reader{Store: b.open()}
	if _, err := r.Try(ctx, sluice.Write{Record: []byte("a")}); !errors.Is(err, context.Canceled) {
		t.Errorf("Append returned %v, want the context's error", err)
	}
	r.Append(t, "b")
	r.Want(t, "b")
}
