package ledger

import (
	"errors"
	"math"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

// junk draws figures as a provider might send them: sensible, absurd or negative.
var junk = rapid.OneOf(
	rapid.Int64Range(-1, 100), rapid.Int64Range(0, 100_000), rapid.Int64(),
	rapid.SampledFrom([]int64{millisecond, second, minute, day, maxLearned, math.MaxInt64}))

func drawOp(t *rapid.T, permit uint64) Op {
	op := Op{Permit: rapid.Uint64Range(max(permit, 8)-8, permit).Draw(t, "permit")}
	tokens := rapid.OneOf(rapid.Int64Range(0, 3000), rapid.Just[int64](1e15))
	kinds := []Kind{OpAdmit, OpAdmit, OpAdmit, OpTry, OpSent, OpReport, OpReport, OpReport, OpEnd, OpEnd, OpDeclare, OpForget, OpLeave}
	switch op.Kind = rapid.SampledFrom(kinds).Draw(t, "kind"); op.Kind {
	case OpDeclare:
		op.Limits = drawLimits(t, 1000, minute, false)
	case OpAdmit, OpTry:
		op.Permit = permit
		op.Call = Call{
			Input: tokens.Draw(t, "input"), Output: tokens.Draw(t, "cap"), Adaptive: rapid.IntRange(0, 9).Draw(t, "adaptive") < 9,
			Model: "a", User: rapid.SampledFrom([]string{"", "u"}).Draw(t, "user"), Priority: rapid.Int64Range(-1, 0).Draw(t, "priority"),
			Charging: rapid.SampledFrom(rules[:]).Draw(t, "rule"), Followed: rapid.Bool().Draw(t, "followed"),
		}
	case OpReport:
		op.Feedback = Feedback{Outcome: Outcome(rapid.IntRange(0, int(Rejected)).Draw(t, "outcome")), RetryAfter: junk.Draw(t, "retry")}
		for range rapid.IntRange(0, 2).Draw(t, "readings") {
			maybe := rapid.OneOf(rapid.Just[int64](0), junk)
			op.Feedback.Readings = append(op.Feedback.Readings, Reading{
				Unit: Unit(rapid.IntRange(0, 5).Draw(t, "unit")), N: rapid.OneOf(rapid.Just[int64](5000), junk).Draw(t, "n"),
				Per: rapid.OneOf(rapid.SampledFrom([]int64{second, minute}), junk).Draw(t, "per"), Used: junk.Draw(t, "used"),
				Rounding: maybe.Draw(t, "rounding"), Reset: maybe.Draw(t, "reset"), Wait: maybe.Draw(t, "wait"), Resolution: maybe.Draw(t, "resolution"),
				Assumed: rapid.Bool().Draw(t, "assumed"), Refusing: rapid.Bool().Draw(t, "refusing"),
			})
		}
	case OpEnd:
		op.Ending, op.Usage = Ending(rapid.IntRange(0, 2).Draw(t, "ending")), Usage{tokens.Draw(t, "input"), tokens.Draw(t, "output")}
	}
	return op
}

// Replicas must agree whatever the log holds, also if one of them gets records
// through the codec and twice over, starts from snapshots, and is asked about the future.
func TestReplicasAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b, now, permit := New(), New(), hour, uint64(0)
		for seq := range uint64(rapid.IntRange(1, 120).Draw(t, "records")) {
			now += rapid.SampledFrom([]int64{1, 30 * millisecond, 30 * millisecond, second, 7 * second, minute, 2 * day}).Draw(t, "elapsed")
			r := Record{Member: rapid.SampledFrom([]uint64{1, 1, 1, 2}).Draw(t, "member"), Seq: seq + 1}
			if !a.Knows(r.Member) {
				r.Ops = append(r.Ops, Op{Kind: OpDeclare})
			}
			for range rapid.IntRange(0, 4).Draw(t, "ops") {
				op := drawOp(t, permit+1)
				if r.Ops = append(r.Ops, op); op.Kind == OpAdmit || op.Kind == OpTry {
					permit++
				}
			}
			var decoded Record
			if err := decoded.Decode(r.Encode(nil)); err != nil {
				t.Fatal(err)
			}
			want, got := a.Replay(now, &r, nil), b.Replay(now, &decoded, nil)
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("one replica decided %+v, the other %+v", want, got)
			}
			if b.Members[r.Member] != nil && b.Replay(now, &decoded, nil) != nil {
				t.Fatal("a record was applied twice")
			}
			for _, h := range want {
				if h.Wait < 0 || h.Source != Declared && h.Wait > 2*64*day {
					t.Fatalf("absurd hold %+v", h)
				}
			}
			b.Status(now + hour)
			b.Check(now+hour, 1, &Call{Model: "a", Adaptive: true})
			if rapid.IntRange(0, 9).Draw(t, "restore") == 0 {
				var err error
				if b, err = Restore(b.Snapshot()); err != nil {
					t.Fatal(err)
				}
			}
		}
	})
}

func TestDataOfANewerVersionIsRefused(t *testing.T) {
	if _, err := Restore([]byte{version + 1}); !errors.Is(err, ErrNewer) {
		t.Errorf("snapshot: got %v", err)
	}
	if err := new(Record).Decode([]byte{version + 1}); !errors.Is(err, ErrNewer) {
		t.Errorf("record: got %v", err)
	}
}

func FuzzReplay(f *testing.F) {
	f.Add((&Record{Member: 1, Seq: 1, Ops: []Op{
		{Kind: OpDeclare, Limits: []Limit{{Rate: Rate{N: 5, Per: second, Burst: 2}, Unit: Tokens}}},
		{Kind: OpAdmit, Permit: 1, Call: Call{Input: 1, Adaptive: true}},
		{Kind: OpReport, Permit: 1, Feedback: Feedback{Readings: []Reading{{Unit: Tokens, N: 9, Per: minute, Used: 3}}}},
		{Kind: OpAdmit, Permit: 2, Call: Call{Input: 1, Adaptive: true}},
		{Kind: OpReport, Permit: 2, Feedback: Feedback{Outcome: Throttled}},
		{Kind: OpEnd, Permit: 1, Ending: Settle},
	}}).Encode(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		var r, again Record
		if r.Decode(data) != nil {
			return
		}
		if err := again.Decode(r.Encode(nil)); err != nil || !reflect.DeepEqual(again, r) {
			t.Fatalf("%+v came back as %+v, %v", r, again, err)
		}
		New().Replay(hour, &r, nil)
	})
}
