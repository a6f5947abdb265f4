// Package storetest holds the conformance suite that every [sluice.Store] must
// pass, and the helpers that it shares with the stores' own tests.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice"
)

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
	n := len(tail.Records)
	added := n > 0 && bytes.Equal(tail.Records[n-1].Data, w.Record)
	switch {
	case len(w.Record) > 0 && !added:
		return tail, errors.New("the tail does not end with the record that was added")
	case n > 0 && tail.End.Time != stamp:
		return tail, errors.New("the tail's end is not its last record")
	}
	r.State, r.At = string(state), tail.End
	return tail, nil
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
