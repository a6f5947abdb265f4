package remote

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheQueueStepByStep(t *testing.T) {
	batch := func(tokens int) *tracked { return &tracked{record: record{Tokens: tokens, Formed: time.Now()}} }
	type step struct {
		event func(*queue)
		// After the event, and with so many tokens out, the next batch may have room.
		out, room int
	}
	full := func(tokens, size int, ownRunning bool) func(*queue) {
		return func(q *queue) { q.full(batch(tokens), size, ownRunning) }
	}
	wait := func(*queue) { time.Sleep(time.Second) }
	for name, steps := range map[string][]step{
		"its size is stated": {{full(5000, 1000, false), 0, 900}, {wait, 500, 400}, {wait, 800, 0}},
		"others have filled it": {
			{full(800, 0, false), 0, 0}, {wait, 0, 400}, {full(400, 0, false), 0, 0}, {wait, 0, 200},
			{func(q *queue) { q.accepted(batch(200)) }, 200, 400},
		},
		"the job has filled it": {
			{full(800, 0, true), 600, 0}, {wait, 600, 0}, {func(q *queue) { q.ended(batch(600)) }, 0, 600},
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			q := newQueue()
			for i, s := range steps {
				s.event(&q)
				if room := q.room([]*tracked{batch(s.out)}); room != s.room {
					t.Errorf("%s, step %d: the room is %d", name, i, room)
				}
			}
		})
	}
}
