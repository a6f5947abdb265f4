package quota

import (
	"errors"
	"reflect"
	"slices"
	"testing"
)

func TestDataOfANewerVersionIsRefused(t *testing.T) {
	if _, _, err := Restore([]byte{Version + 1}); !errors.Is(err, ErrNewer) {
		t.Errorf("snapshot: got %v", err)
	}
	if err := new(Record).Decode([]byte{Version + 1}); !errors.Is(err, ErrNewer) {
		t.Errorf("record: got %v", err)
	}
}

// A later release may add fields and kinds of operation without a new version.
func TestUnknownFieldsAndOperationsAreSkipped(t *testing.T) {
	c := codec{buf: []byte{Version}}
	addUnknown := func() {
		number(&c, 40, new(7))
		c.text(41, new("news"))
	}
	number(&c, 1, new(1))
	number(&c, 2, new(1))
	for _, op := range []Op{
		{Kind: OpDeclare, Limits: []Limit{{Rate: Rate{N: 1, Per: hour}}}},
		{Kind: 99},
		{Kind: OpAdmit},
		{Kind: OpAdmit},
	} {
		c.message(4, func() {
			c.op(&op)
			addUnknown()
		})
	}
	addUnknown()

	var r Record
	check(t, r.Decode(c.buf))
	s := New()
	verdicts := s.Replay(hour, &r, nil)
	if len(verdicts) != 2 || verdicts[0].Cause != NotHeld || verdicts[1].Cause != AtLimit {
		t.Errorf("got %+v, want one call admitted and one held", verdicts)
	}

	c.buf = s.Snapshot([]byte("learned"))
	addUnknown()
	restored, learned, err := Restore(c.buf)
	check(t, err)
	if string(learned) != "learned" || !reflect.DeepEqual(restored.Limits(hour), s.Limits(hour)) {
		t.Errorf("restored %+v and %q", restored.Limits(hour), learned)
	}
}

// busyState returns a state with something in each of its parts.
func busyState() (*State, *traffic) {
	s, tr := New(), newTraffic(1)
	for range 30 {
		now, r := tr.next(s)
		s.Replay(now, r, nil)
	}
	return s, tr
}

func useState(s *State) {
	tr := newTraffic(2)
	tr.now = max(s.Now(), hour)
	for range 20 {
		now, r := tr.next(s)
		r.Seq += 1000
		describe(s, s.Replay(now, r, nil))
	}
}

// Replicas replay in the background, where a panic would end the process.
func TestNoDamageToASnapshotPanics(t *testing.T) {
	s, _ := busyState()
	whole := s.Snapshot(nil)
	if _, _, err := Restore(whole[:len(whole)-1]); !errors.Is(err, ErrDamaged) {
		t.Errorf("a snapshot that was cut short gave %v", err)
	}
	for i := range whole {
		damaged := slices.Clone(whole)
		damaged[i] ^= 1 << (i % 8)
		if restored, _, err := Restore(damaged); err == nil {
			useState(restored)
		}
	}
}

func FuzzRestore(f *testing.F) {
	s, _ := busyState()
	f.Add(s.Snapshot(nil))
	f.Fuzz(func(_ *testing.T, data []byte) {
		if restored, _, err := Restore(data); err == nil {
			useState(restored)
		}
	})
}

func FuzzReplay(f *testing.F) {
	s, tr := busyState()
	for range 20 {
		_, r := tr.next(s)
		f.Add(r.Encode(nil))
	}
	f.Add([]byte{1, 2, 2, 2, 2, 2, 2, 2, 0, 0, 0, 0, 2}) // This is an admission of version 1.
	f.Fuzz(func(t *testing.T, data []byte) {
		_, err := Migrate(nil, []Stamped{{hour, data}}, nobody{})
		check(t, err)
		var r, again Record
		if r.Decode(data) != nil {
			return
		}
		check(t, again.Decode(r.Encode(nil)))
		if !reflect.DeepEqual(again, r) {
			t.Fatalf("%+v came back as %+v", r, again)
		}
		s, _ := busyState()
		s.Replay(s.Now(), &r, nil)
		useState(s)
	})
}
