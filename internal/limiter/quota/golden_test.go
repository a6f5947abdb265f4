package quota

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"reflect"
	"testing"
)

// A golden log is what a busy account's members wrote, with the decisions that
// were made when the format was new. Builds that share a store must make the
// same decisions, so a golden log is never written again. To change a decision,
// raise Version; the test then writes the log of the new version.
type goldenStep struct {
	Time   int64
	Record []byte
	// Result is the verdicts on the record, and what is then left of each limit.
	Result string
	// Snapshot, on some steps, is the state before the record.
	Snapshot []byte `json:",omitempty"`
}

func describe(s *State, verdicts []Hold) string {
	var text bytes.Buffer
	for _, h := range verdicts {
		fmt.Fprintf(&text, "cause %d limit %d wait %d scope %d retry %d; ", h.Cause, h.Limit.N, h.Wait, h.Scope, h.Retry)
	}
	text.WriteString("left")
	for _, limit := range s.LimitsOf(s.Now(), "u") {
		fmt.Fprint(&text, " ", limit.Remaining)
	}
	return text.String()
}

func TestDecisionsOfThisVersionNeverChange(t *testing.T) {
	path := fmt.Sprintf("testdata/golden-v%d.json.gz", Version)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		writeGolden(t, path)
		t.Fatalf("wrote %s; commit it", path)
	}
	check(t, err)
	defer file.Close()
	in, err := gzip.NewReader(file)
	check(t, err)
	var steps []goldenStep
	check(t, json.NewDecoder(in).Decode(&steps))

	// One replica follows the whole log, and the other starts again from each stored snapshot.
	replicas := []*State{New(), New()}
	for i, step := range steps {
		if step.Snapshot != nil {
			replicas[1], _, err = Restore(step.Snapshot)
			check(t, err)
		}
		var r Record
		check(t, r.Decode(step.Record))
		for which, s := range replicas {
			got := describe(s, s.Replay(step.Time, &r, nil))
			if got != step.Result {
				t.Fatalf("replica %d, record %d: a decision has changed, which needs a new Version\n got %s\nwant %s",
					which, i, got, step.Result)
			}
		}
	}
}

func writeGolden(t *testing.T, path string) {
	const records, snapshotEvery = 3000, 500
	s, traffic := New(), newTraffic(1)
	var steps []goldenStep
	for i := range records {
		now, r := traffic.next(s)
		step := goldenStep{Time: now, Record: r.Encode(nil)}
		if i%snapshotEvery == 0 {
			step.Snapshot = s.Snapshot([]byte("what some learner knew"))
		}
		step.Result = describe(s, s.Replay(now, r, nil))
		steps = append(steps, step)
	}
	var out bytes.Buffer
	compressor := gzip.NewWriter(&out)
	check(t, json.NewEncoder(compressor).Encode(steps))
	check(t, compressor.Close())
	check(t, os.WriteFile(path, out.Bytes(), 0o644))
}

// Replicas must agree whatever the log holds, also if one of them gets records
// through the codec and twice over, starts from snapshots, and is asked about the future.
func TestReplicasAgree(t *testing.T) {
	for seed := range uint64(15) {
		a, b, traffic := New(), New(), newTraffic(seed+2)
		for i := range 400 {
			now, r := traffic.next(a)
			var decoded Record
			check(t, decoded.Decode(r.Encode(nil)))
			want, got := describe(a, a.Replay(now, r, nil)), describe(b, b.Replay(now, &decoded, nil))
			if got != want || !reflect.DeepEqual(a.Members(now), b.Members(now)) {
				t.Fatalf("seed %d, record %d: one replica has %s, the other %s", seed, i, got, want)
			}
			if b.members[r.Member] != nil && b.Replay(now, &decoded, nil) != nil {
				t.Fatalf("seed %d: record %d was applied twice", seed, i)
			}
			b.Limits(now + hour)
			b.Check(now+hour, 1, &Call{Model: "a", User: "u"}, nil)
			if i%17 == 0 {
				var err error
				b, _, err = Restore(b.Snapshot(nil))
				check(t, err)
			}
		}
	}
}

// A traffic makes up the records of three members, with every kind of operation.
type traffic struct {
	*rand.Rand
	now          int64
	seq, permits uint64
	// Guards and snapshots are used some records after they were taken, as they are in life.
	guard    Guard
	snapshot []byte
}

func newTraffic(seed uint64) *traffic {
	return &traffic{Rand: rand.New(rand.NewPCG(seed, 0)), now: hour}
}

func pick[T any](tr *traffic, choices ...T) T { return choices[tr.IntN(len(choices))] }

func (tr *traffic) oneIn(n int) bool { return tr.IntN(n) == 0 }

func (tr *traffic) next(s *State) (int64, *Record) {
	tr.now += 1 + tr.Int64N(pick(tr, millisecond, 100*millisecond, 400*millisecond))
	if tr.oneIn(40) {
		tr.now += pick(tr, 3*second, 7*second, 7*second, minute, 2*hour)
	}
	tr.seq++
	r := &Record{Member: pick[uint64](tr, 1, 1, 2, 3), Seq: tr.seq, Waiting: tr.Int64N(2)}
	if !s.Knows(r.Member) && !tr.oneIn(5) || tr.oneIn(60) {
		r.Ops = append(r.Ops, Op{Kind: OpDeclare, Name: "job", Limits: tr.limits()})
	}
	for range tr.IntN(4) {
		r.Ops = append(r.Ops, tr.op(s, r.Member))
	}
	return tr.now, r
}

func (tr *traffic) limits() (limits []Limit) {
	for _, limit := range []Limit{
		{Rate: Rate{N: pick[int64](tr, 3, 7), Per: second, Burst: 4, Margin: Margin(second)}},
		{Rate: Rate{N: pick[int64](tr, 12, 15), Per: pick(tr, 3*second, 4*second)}},
		{Rate: Rate{N: 1001, Per: second, Burst: pick[int64](tr, 0, 900, 2000)}, Unit: Tokens},
		{Rate: Rate{N: 1500, Per: 2 * second, Margin: Margin(second)}, Unit: InputTokens, Model: "a*"},
		{Rate: Rate{N: 333, Per: second, Burst: 700}, Unit: OutputTokens, Model: "b"},
		{Rate: Rate{N: 2, Per: 5 * second}, PerUser: true, Tier: pick(tr, "", "free")},
		{Rate: Rate{N: 9}, Unit: InFlight},
		{Rate: Rate{N: 5}, Unit: InFlight, PerUser: true},
	} {
		if !tr.oneIn(3) {
			limits = append(limits, limit)
		}
	}
	return limits
}

func (tr *traffic) op(s *State, member uint64) Op {
	open := s.permitsOf(member)
	switch {
	case tr.oneIn(100):
		older := tr.snapshot
		tr.snapshot = s.Snapshot(nil)
		return pick(tr, Op{Kind: OpForget}, Op{Kind: OpLeave}, Op{Kind: OpMerge, Snapshot: string(older)})
	case len(open) == 0 || tr.oneIn(2):
		tr.permits++
		return Op{Kind: OpAdmit, Permit: pick(tr, 0, tr.permits, tr.permits), Admission: tr.admission(s)}
	}
	op := Op{Kind: pick(tr, OpSent, OpReport, OpEnd, OpEnd), Permit: pick(tr, open...).Number}
	switch op.Kind {
	case OpReport:
		op.Feedback = Feedback{
			Outcome: Outcome(tr.IntN(int(Rejected) + 1)), RetryAfter: pick(tr, -1, 0, second, 100*hour),
			Readings: []Reading{{N: tr.Int64(), Used: -1, Assumed: true}},
		}
	case OpEnd:
		u := Usage{tr.Int64N(400), tr.Int64N(pick[int64](tr, 100, 100, 3000))}
		op.End = End{How: pick(tr, Release, Settle, Settle, Cancel), Usage: u, Cost: CostOf(u.Input, u.Output)}
	}
	return op
}

func (tr *traffic) admission(s *State) Admission {
	a := Admission{Try: tr.oneIn(5), Followed: tr.oneIn(2), Call: Call{
		Input: tr.Int64N(pick[int64](tr, 50, 300, 300, 1200)), Output: tr.Int64N(300),
		Model: pick(tr, "a", "a", "ab", "b"), User: pick(tr, "", "u", "v", "w"), Tier: pick(tr, "", "free", "pro"),
		Priority: pick[int64](tr, -1, 0, 0), Adaptive: !tr.oneIn(3),
	}}
	if !a.Call.Adaptive {
		return a
	}
	a.Terms = Terms{
		Cost: CostOf(a.Call.Input+7, a.Call.Output), Headroom: tr.Int64N(200), Guard: tr.guard,
		Wait: pick(tr, 0, 0, 0, 0, 0, 0, 100*millisecond, UntilPermitEnds),
	}
	tr.guard = s.Guard("a", &Amounts{pick[int64](tr, 0, 3, Unlimited), 500, Unlimited, Unlimited, tr.Int64N(3)})
	return a
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
