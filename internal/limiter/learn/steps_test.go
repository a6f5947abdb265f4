package learn

import (
	"math"
	"testing"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// A driver makes calls through a learner, one at a time unless it leaves them open.
type driver struct {
	*Learner
	now    int64
	number uint64
	call   quota.Call
}

func newDriver() *driver {
	return &driver{Learner: New(), now: hour, call: quota.Call{Model: "m", Input: 100, Output: 1000, Adaptive: true}}
}

func (d *driver) hold() quota.Hold { return d.Advise(d.now, &d.call, quota.Amounts{}).Hold }

// send waits until the learner lets a call go, and leaves it open.
func (d *driver) send() quota.PermitID {
	for h := d.hold(); h.Retry > 0; h = d.hold() {
		d.now += h.Retry
	}
	d.number++
	id := quota.PermitID{Number: d.number}
	d.Admitted(d.now, id, &d.call, true)
	return id
}

func (d *driver) reply(id quota.PermitID, fb quota.Feedback) {
	d.now += millisecond
	d.Reported(d.now, id, &fb)
	d.Ended(d.now, id, quota.Settle, quota.Usage{Input: 100, Output: 50})
}

func (d *driver) limit() *limit { return d.Models["m"].Limits[0] }

func reads(r quota.Reading) quota.Feedback { return quota.Feedback{Readings: []quota.Reading{r}} }

func near(a, b float64) bool { return math.Abs(a-b) <= 0.01+0.01*math.Abs(b) }

func TestMeters(t *testing.T) {
	// Each meter holds 100 in 10 s. All of that is spent at 1 s, and a period ends at 4 s.
	times := []int64{2 * second, 6 * second, 12 * second}
	for name, c := range map[string]struct {
		shape shape
		wait  int64
		used  []float64
	}{
		"bucket":  {bucket, second, []float64{90, 50, 0}},
		"fixed":   {fixed, 3 * second, []float64{100, 0, 0}},
		"counter": {counter, 4 * second, []float64{100, 80, 20}},
		"sliding": {sliding, 10*second + quota.Margin(10*second), []float64{100, 100, 0}},
	} {
		m := Meter{Shape: c.shape, N: 100, Per: 10 * second}
		if c.shape == fixed || c.shape == counter {
			m.narrow(4*second, 4*second)
		}
		m.advance(second)
		m.charge(100)
		if wait := m.wait(10); !near(float64(wait), float64(c.wait)) {
			t.Errorf("%s: 10 more fit after %d, want %d", name, wait, c.wait)
		}
		for i, at := range times {
			m.advance(at)
			if !near(m.used(), c.used[i]) {
				t.Errorf("%s: %v used at %d, want %v", name, m.used(), at, c.used[i])
			}
		}
	}
}

func TestResetTimesChooseTheShapeAndPeriod(t *testing.T) {
	for name, c := range map[string]struct {
		resets []int64
		shape  shape
		per    int64
	}{
		"a bucket by the minute":  {[]int64{600 * millisecond, 1200 * millisecond}, bucket, minute},
		"a bucket by the day":     {[]int64{864 * second, 1728 * second}, bucket, day},
		"a window of ten seconds": {[]int64{10 * second, 10*second - millisecond}, counter, 10 * second},
	} {
		d := newDriver()
		for i, reset := range c.resets {
			r := quota.Reading{N: 100, Per: minute, Assumed: true, Used: int64(i + 1), Reset: reset}
			r.Resolution = 5 * millisecond
			d.reply(d.send(), reads(r))
		}
		if h := d.limit().best(); h.Shape != c.shape || h.Per != c.per {
			t.Errorf("%s: believed shape %d over %d", name, h.Shape, h.Per)
		}
	}
}

func TestCountsChooseTheChargingRule(t *testing.T) {
	// Each call has 100 tokens of input, a cap of 1,000 and 50 of output.
	for rule, counts := range map[quota.Charging][]int64{
		{Basis: quota.PromptAndCap}:             {1100, 1250, 1400, 1550, 1700, 1850},
		{Basis: quota.PromptAndCap, Kept: true}: {1100, 2200, 3300, 4400, 5500, 6600},
		{Basis: quota.PromptOnly}:               {100, 250, 400, 550, 700, 850},
	} {
		d := newDriver()
		for _, used := range counts {
			d.reply(d.send(), reads(quota.Reading{Unit: quota.Tokens, N: 100_000, Per: day, Used: used}))
		}
		if got := d.limit().best().Rule; got != rule {
			t.Errorf("counts %v: believed %+v, want %+v", counts, got, rule)
		}
	}
}

func TestRepliesOutOfOrderFreeNothing(t *testing.T) {
	d := newDriver()
	reading := func(used int64) quota.Feedback {
		return reads(quota.Reading{N: 30, Per: minute, Used: used, Reset: minute, Resolution: second})
	}
	d.reply(d.send(), reading(1))
	var open []quota.PermitID
	for range 29 {
		open = append(open, d.send())
	}
	for i := range open { // The last call to leave was the first to arrive.
		d.reply(open[len(open)-1-i], reading(int64(i+2)))
		if h := d.hold(); h.Cause != quota.AtLimit || h.Wait < 50*second {
			t.Fatalf("after %d replies the hold is %+v, want the rest of the minute", i+1, h)
		}
	}
	limits, _ := d.Status(d.now)
	if s := limits[0]; s.Remaining != 0 || s.Share < 0.99 || s.Reset < 50*second {
		t.Errorf("the status is %+v, want a spent limit", s)
	}
}

func TestPaceSteps(t *testing.T) {
	p := pace{Rate: firstRate, Ceiling: topRate}
	calls := func(n int) {
		for range n {
			p.admit(max(p.Next, second), rampStep)
		}
	}
	for _, step := range []struct {
		name string
		do   func()
		rate float64
	}{
		{"a slow start", func() { calls(92) }, 200},
		{"a restart", func() { p.restart(200) }, 50},
		{"a search", func() { p.search(100, 100, 100) }, 95},
		{"half a span", func() { calls(50) }, 99.4},
		{"one span", func() { calls(50) }, 100},
		{"two spans", func() { calls(100) }, 105},
		{"two and a half", func() { calls(50) }, 184},
	} {
		step.do()
		if math.Abs(p.Rate-step.rate) > step.rate/20 {
			t.Errorf("after %s the rate is %.1f, want %.1f", step.name, p.Rate, step.rate)
		}
	}
}

func TestSlotsSteps(t *testing.T) {
	var s slots
	accept := func(times int, nth int64) {
		for range times {
			s.accepted(nth)
		}
	}
	for _, step := range []struct {
		name    string
		do      func()
		n, step int64
	}{
		{"one overload", func() { s.full(11, 12, 10) }, 0, 0},
		{"the next call's too", func() { s.full(12, 12, 10) }, 10, 0},
		{"a calm run", func() { accept(10, 10) }, 10, 1},
		{"two calls beyond", func() { accept(2, 11) }, 11, 2},
		{"a failed trial", s.endTrial, 11, 0},
		{"the same run again", func() { accept(11, 11) }, 11, 0},
	} {
		step.do()
		if s.N != step.n || s.Step != step.step {
			t.Errorf("after %s: %d slots and a trial of %d, want %d and %d", step.name, s.N, s.Step, step.n, step.step)
		}
	}
}

func TestBareRefusalsImplyAWindow(t *testing.T) {
	for _, per := range []int64{second, 10 * second, minute} {
		d := newDriver()
		server := Meter{Shape: sliding, N: 40, Per: per - quota.Margin(per)}
		for accepted := 0; accepted < 60; {
			id := d.send()
			server.advance(d.now)
			if server.wait(1) > 0 {
				d.reply(id, quota.Feedback{Outcome: quota.Throttled})
				continue
			}
			server.charge(1)
			accepted++
			d.reply(id, quota.Feedback{})
		}
		if l := d.Models["m"].Inference.Guess; l.N != 40 || l.Per != per || d.number > 60+12 {
			t.Errorf("40 in %d: inferred %d in %d with %d calls", per, l.N, l.Per, d.number)
		}
	}
}

// A refuser stands in for a limiter that states nothing. It returns whether a call at a time is refused.
type refuser func(now int64) bool

func metered(m Meter, countsRefusals bool, penalty int64) refuser {
	var blockedUntil int64
	return func(now int64) bool {
		m.advance(now)
		full := m.wait(1) > 0
		if full && now >= blockedUntil {
			blockedUntil = now + penalty
		}
		refused := full || now < blockedUntil
		if !refused || countsRefusals {
			m.charge(1)
		}
		return refused
	}
}

func TestTheFitTellsLimitersApart(t *testing.T) {
	const per = 10 * second
	window := Meter{Shape: sliding, N: 100, Per: per - quota.Margin(per)}
	for name, c := range map[string]struct {
		refuses refuser
		want    guess
	}{
		"a bucket": {metered(Meter{Shape: bucket, N: 100, Per: per}, false, 0), guess{}},
		"a counter": {
			metered(Meter{Shape: counter, N: 100, Per: per}, false, 0), guess{Shape: counter, N: 100, Per: per},
		},
		"a counter of refusals too": {
			metered(Meter{Shape: counter, N: 100, Per: per}, true, 0),
			guess{Shape: counter, N: 100, Per: per, CountsRefusals: true},
		},
		"a penalty": {metered(window, false, 3*per), guess{Shape: sliding, N: 100, Per: per, Punishes: true}},
	} {
		d := newDriver()
		refusals := 0
		for d.number < 2000 {
			id, reply := d.send(), quota.Feedback{}
			if c.refuses(d.now) {
				reply.Outcome = quota.Throttled
				refusals++
			}
			d.reply(id, reply)
		}
		got := d.Models["m"].Inference.Guess
		sizeFits := got.N == c.want.N || got.N == c.want.N-1
		got.Boundary, got.N = 0, c.want.N
		// An even pace needs 200 s for these calls. Finding a penalty may cost four of them.
		slowest := 210 * second
		if c.want.Punishes {
			slowest += 4 * (3*per + second)
		}
		if took := d.now - hour; got != c.want || !sizeFits || refusals > 60 || took > slowest {
			t.Errorf("%s: believes %+v after %d refusals and %d s", name, got, refusals, took/second)
		}
	}
}

func TestARefusalDoesNotLiftAStatedLimit(t *testing.T) {
	d := newDriver()
	reading := quota.Reading{N: 100, Per: minute, Used: 1}
	d.reply(d.send(), reads(reading))
	reading.Used, reading.Wait, reading.Refusing = 100, second, true
	d.reply(d.send(), quota.Feedback{Outcome: quota.Throttled, RetryAfter: second, Readings: []quota.Reading{reading}})
	start := d.now
	for range 10 { // No answer comes meanwhile.
		d.send()
	}
	if took := d.now - start; took < 5*second {
		t.Errorf("10 calls left within %d ms of a spent limit of 100 a minute", took/millisecond)
	}
}

func TestABareRefusalOfAProbeImpliesNoFurtherLimit(t *testing.T) {
	d := newDriver()
	spent := quota.Reading{N: 600, Per: minute, Used: 600, Wait: second, Refusing: true}
	d.reply(d.send(), quota.Feedback{Outcome: quota.Throttled, RetryAfter: second, Readings: []quota.Reading{spent}})
	d.reply(d.send(), quota.Feedback{Outcome: quota.Throttled, RetryAfter: second})
	for range 20 {
		d.reply(d.send(), quota.Feedback{})
	}
	if took := d.now - hour; took > 6*second {
		t.Errorf("20 calls took %d s", took/second)
	}
}

func TestASlotIsLeftTimeToBeFreed(t *testing.T) {
	s := slots{N: 2, Source: quota.FromHeaders, Freed: hour}
	for _, want := range []int64{0, millisecond, 2 * millisecond, 4 * millisecond, 5 * millisecond} {
		if last, spare := s.advise(hour, 1, 0, 0), s.advise(hour, 0, 0, 0); last != want || spare != 0 {
			t.Errorf("the last slot waits %d and a spare one %d, want %d and 0", last, spare, want)
		}
		s.lagged(40 * millisecond)
	}
}

func TestWhatIsInheritedIsTested(t *testing.T) {
	named := quota.Reading{N: 1, Per: minute, Used: -1, Wait: second, Refusing: true}
	for name, refusal := range map[string]quota.Feedback{
		"a long wait":   {Outcome: quota.Throttled, RetryAfter: 20 * hour},
		"a named limit": {Outcome: quota.Throttled, RetryAfter: second, Readings: []quota.Reading{named}},
	} {
		old := newDriver()
		old.reply(old.send(), refusal)
		heir := newDriver()
		if !heir.Load(old.Encode()) {
			t.Fatal("the blob was not read")
		}
		for range 20 {
			heir.reply(heir.send(), quota.Feedback{})
		}
		if took := heir.now - old.now; took > 2*settle {
			t.Errorf("%s: 20 calls took %d s", name, took/second)
		}
	}
}

func TestADamagedBlobIsRefused(t *testing.T) {
	d := newDriver()
	d.reply(d.send(), reads(quota.Reading{N: 100, Per: minute, Used: 1}))
	blob := d.Encode()
	for i := range blob {
		blob[i]++
		if New().Load(blob) || New().Load(blob[:i]) {
			t.Fatalf("a blob that was changed or cut at byte %d was read", i)
		}
		blob[i]--
	}
}
