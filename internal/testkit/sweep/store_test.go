package sweep

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice"
)

// A memoryStore keeps the log of one account. Unlike the real stores, it runs in fake time.
type memoryStore struct {
	mu       sync.Mutex
	snapshot []byte
	base     sluice.Position // This is where the snapshot ends.
	records  []sluice.Record
	end      sluice.Position
}

func (s *memoryStore) Accounts(context.Context) ([]string, error) { return nil, nil }

func (s *memoryStore) Append(_ context.Context, _ string, w sluice.Write) (sluice.Tail, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(w.Record) > 0 {
		s.end = sluice.Position{Index: s.end.Index + 1, Time: max(time.Now().UnixNano(), s.end.Time+1)}
		s.records = append(s.records, sluice.Record{Time: s.end.Time, Data: slices.Clone(w.Record)})
	}
	if w.After.Index < s.base.Index {
		return sluice.Tail{Restart: true, Snapshot: s.snapshot, Records: s.records, End: s.end}, nil
	}
	unread := s.records[w.After.Index-s.base.Index:]
	if w.Snapshot != nil {
		s.snapshot, s.base, s.records = slices.Clone(w.Snapshot), w.After, unread
	}
	return sluice.Tail{Records: unread, End: s.end}, nil
}
