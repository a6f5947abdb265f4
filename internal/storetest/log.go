// Package storetest is the conformance suite for implementations of [sluice.Store].
package storetest

import (
	"bytes"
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
	"github.com/sluice/sluice/internal/testserver"
)

// A Backend is an empty place where logs are kept.
type Backend struct {
	// Open returns a store that shares nothing with the others but that place.
	Open func() sluice.Store
	// Wipe loses all logs.
	Wipe func()
}

// Log tests the contract of [sluice.Store].
func Log(t *testing.T, newBackend func(*testing.T) Backend) {
	for name, test := range map[string]func(*testing.T, Backend){
		"AgreesWithAModel":            agreesWithAModel,
		"OrdersConcurrentWriters":     ordersConcurrentWriters,
		"StampsRealTime":              stampsRealTime,
		"TakesAnyAccountName":         takesAnyAccountName,
		"TakesLargeSnapshotsAndTails": takesLargeSnapshotsAndTails,
		"KeepsForTheLongestKeep":      keepsForTheLongestKeep,
		"HonoursAnEndedContext":       honoursAnEndedContext,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newBackend(t))
		})
	}
}

// A Reader follows a log as a limiter does. Its state is the records that it
// has seen, joined together.
type Reader struct {
	Store   sluice.Store
	Account string
	At      sluice.Position
	State   string
}

// fataler is what [testing.T] and [rapid.T] have in common.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Append adds a record and replays the tail.
func (r *Reader) Append(t fataler, record string) sluice.Tail {
	t.Helper()
	return r.write(t, sluice.Write{Record: []byte(record), Keep: time.Hour})
}

// Compact is Append with the reader's state as a snapshot.
func (r *Reader) Compact(t fataler, record string) sluice.Tail {
	t.Helper()
	return r.write(t, sluice.Write{Record: []byte(record), Snapshot: []byte(r.State), Keep: time.Hour})
}

// Want fails the test unless the reader's state is as given.
func (r *Reader) Want(t fataler, state string) {
	t.Helper()
	if r.State != state {
		t.Fatalf("the log replays as %.200q, want %.200q", r.State, state)
	}
}

func (r *Reader) write(t fataler, w sluice.Write) sluice.Tail {
	t.Helper()
	tail, err := r.Try(context.Background(), w)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return tail
}

// Try appends w at the reader's position, checks the tail and replays it.
func (r *Reader) Try(ctx context.Context, w sluice.Write) (sluice.Tail, error) {
	w.After = r.At
	tail, err := r.Store.Append(ctx, r.Account, w)
	if err != nil || tail.Lost {
		return tail, err
	}
	state, stamp := []byte(r.State), r.At.Time
	if tail.Restart {
		state, stamp = slices.Clone(tail.Snapshot), 0
	}
	for _, record := range tail.Records {
		if record.Time <= stamp {
			return tail, fmt.Errorf("stamp %d follows %d", record.Time, stamp)
		}
		state, stamp = append(state, record.Data...), record.Time
	}
	if n := len(tail.Records); n == 0 || !bytes.Equal(tail.Records[n-1].Data, w.Record) || tail.End.Time != stamp {
		return tail, errors.New("the tail does not end with the record that was added")
	}
	r.State, r.At = string(state), tail.End
	return tail, nil
}

// In the model a position is known by the state there, which is unique because
// every record is.
func agreesWithAModel(t *testing.T, b Backend) {
	stores := []sluice.Store{b.Open(), b.Open()}
	runs := 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		readers := make([]Reader, 4)
		for i := range readers {
			readers[i] = Reader{Store: stores[i%2], Account: fmt.Sprint(runs)}
		}
		var held []string // the state at each position of the log
		wipeAt := rapid.IntRange(0, 60).Draw(t, "wipeAt")
		for step := range 30 {
			if step == wipeAt {
				b.Wipe()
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

func ordersConcurrentWriters(t *testing.T, b Backend) {
	const writers, each = 8, 200
	stores := []sluice.Store{b.Open(), b.Open(), b.Open()}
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
	last := Reader{Store: b.Open()}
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

// WantRealTime fails the test unless the stamps of two appends, with a pause
// between them, lie as far apart as the appends did.
func WantRealTime(t *testing.T, first func() sluice.Tail, pause func(), second func() sluice.Tail) {
	t.Helper()
	const slack = 2 * time.Millisecond
	outer := time.Now()
	from := first().End.Time
	inner := time.Now()
	pause()
	time.Sleep(50 * time.Millisecond)
	least := time.Since(inner)
	got := time.Duration(second().End.Time - from)
	if most := time.Since(outer); got < least-slack || got > most+slack {
		t.Errorf("the stamps lie %v apart, want between %v and %v", got, least, most)
	}
}

func stampsRealTime(t *testing.T, b Backend) {
	r := Reader{Store: b.Open()}
	add := func() sluice.Tail { return r.Append(t, "a") }
	compact := func() sluice.Tail { return r.Compact(t, "b") }
	if age := time.Since(time.Unix(0, add().End.Time)); age.Abs() > time.Minute {
		t.Errorf("the first stamp is %v from now", age)
	}
	WantRealTime(t, add, func() {}, add)
	WantRealTime(t, add, func() {}, compact)
	WantRealTime(t, add, b.Wipe, compact)
	WantRealTime(t, add, func() { r.Store = b.Open() }, add)
}

func takesAnyAccountName(t *testing.T, b Backend) {
	names := []string{"", ".", "../a", "a", "A", "a/b", `a\b`, "a\x00", "\xff", "CON", "{a}b", "{}", "*", "a b\n", "계정", strings.Repeat("long", 2000)}
	store := b.Open()
	for _, name := range names {
		r := Reader{Store: store, Account: name}
		r.Append(t, "<"+name)
		r.Want(t, "<"+name)
	}
	slices.Sort(names)
	if got, err := b.Open().Accounts(t.Context()); err != nil || !slices.Equal(got, names) {
		t.Errorf("Accounts = %.20q, %v; want %.20q", got, err, names)
	}
}

func takesLargeSnapshotsAndTails(t *testing.T, b Backend) {
	const records = 10_000 // more than Lua can pass as arguments
	store := b.Open()
	var at sluice.Position
	snapshot := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(snapshot) // never fails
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
	r := Reader{Store: b.Open()}
	r.Append(t, "r")
	r.Want(t, string(snapshot)+strings.Repeat("r", records))
}

func keepsForTheLongestKeep(t *testing.T, b Backend) {
	store := b.Open()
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

func honoursAnEndedContext(t *testing.T, b Backend) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	r := Reader{Store: b.Open()}
	if _, err := r.Try(ctx, sluice.Write{Record: []byte("a")}); !errors.Is(err, context.Canceled) {
		t.Errorf("Append returned %v, want the context's error", err)
	}
	r.Append(t, "b")
	r.Want(t, "b")
}
