package learn

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/gob"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// blobTag starts an encoded learner. It changes whenever the fields do.
const blobTag = "learn 4\n"

// A Learner holds what is believed about one account. It is not safe for concurrent use.
type Learner struct {
	beliefs
	declared []quota.Limit
	// used holds the models that this process has sent a call to.
	used map[string]bool
	// firstAsked is when this process first wanted advice.
	firstAsked int64
	// lastModel is that of the latest call, and switchedAt when a call last went to another than the one before.
	lastModel  string
	switchedAt int64
}

// beliefs is the part of a learner that other processes may inherit.
type beliefs struct {
	Now, SweepAt int64
	Flights      map[quota.PermitID]*flight
	Models       map[string]*model
}

// New returns a learner that knows nothing.
func New() *Learner {
	b := beliefs{Flights: map[quota.PermitID]*flight{}, Models: map[string]*model{}}
	return &Learner{beliefs: b, used: map[string]bool{}}
}

// Declare tells the learner which limits its own process has declared.
func (l *Learner) Declare(limits []quota.Limit) { l.declared = limits }

// Forget drops all that was learned.
func (l *Learner) Forget() {
	clear(l.Flights)
	clear(l.Models)
}

// Encode returns what was learned, for [Learner.Load].
func (l *Learner) Encode() []byte {
	buf := bytes.NewBufferString(blobTag)
	if err := gob.NewEncoder(buf).Encode(&l.beliefs); err != nil {
		return nil
	}
	return binary.BigEndian.AppendUint32(buf.Bytes(), crc32.ChecksumIEEE(buf.Bytes()))
}

// Load replaces what was learned. It returns false, and changes nothing, if the blob is damaged or another version's.
func (l *Learner) Load(blob []byte) bool {
	end := len(blob) - crc32.Size
	if end < len(blobTag) || !bytes.HasPrefix(blob, []byte(blobTag)) {
		return false
	}
	loaded := New().beliefs
	intact := crc32.ChecksumIEEE(blob[:end]) == binary.BigEndian.Uint32(blob[end:])
	if !intact || gob.NewDecoder(bytes.NewReader(blob[len(blobTag):end])).Decode(&loaded) != nil {
		return false
	}
	l.beliefs = loaded
	return true
}

// tick keeps time from running backwards, and now and then drops the models that have long been idle.
func (l *Learner) tick(now int64) int64 {
	l.Now = max(l.Now, now)
	if l.Now >= l.SweepAt {
		l.SweepAt = l.Now + minute
		maps.DeleteFunc(l.Models, func(_ string, m *model) bool { return m.Open == 0 && l.Now > m.expires() })
		maps.DeleteFunc(l.used, func(name string, _ bool) bool { return l.Models[name] == nil })
	}
	return l.Now
}

// Admitted counts a call. It is own if this process sent it.
func (l *Learner) Admitted(now int64, id quota.PermitID, c *quota.Call, own bool) {
	now = l.tick(now)
	m := l.Models[c.Model]
	if m == nil {
		m = newModel(c)
		l.Models[c.Model] = m
	}
	if m.History.Calls == 0 {
		m.Charging = c.Charging
	}
	if own && !l.used[c.Model] {
		l.used[c.Model] = true
		m.inherit(now)
	}
	if l.lastModel != "" && l.lastModel != c.Model {
		l.switchedAt = now
	}
	l.lastModel = c.Model
	f := m.admit(now, c, id.Number != 0)
	if id.Number != 0 {
		l.Flights[id] = f
	} else {
		m.end(now, f, quota.Release, quota.Usage{})
	}
}

// inherit is called when this process first uses what others have learned. It
// tests the limits that replies do not confirm, and starts the tallies afresh.
func (m *model) inherit(now int64) {
	for _, l := range m.Limits {
		if l.Source != quota.FromHeaders {
			l.Trial.From = min(l.Trial.From, now)
		}
		h := l.best()
		h.advance(now)
		l.Tally = tally{Since: now, Room: max(h.N-h.used(), 0)}
	}
}

// Sent dates a call from now.
func (l *Learner) Sent(now int64, id quota.PermitID) {
	if f := l.Flights[id]; f != nil {
		l.Models[f.Call.Model].sent(l.tick(now), f)
	}
}

// Reported learns from the reply to a call. A report may be repeated, and another
// outcome may follow it, since a stream can fail after a good start.
func (l *Learner) Reported(now int64, id quota.PermitID, fb *quota.Feedback) {
	f := l.Flights[id]
	if f == nil || f.Reported&(1<<fb.Outcome) != 0 {
		return
	}
	f.Reported |= 1 << fb.Outcome
	l.Models[f.Call.Model].report(l.tick(now), f, fb, l.declared)
	if fb.Outcome == quota.Throttled {
		l.suspectPool(f.Call.Model, fb.Readings)
	}
}

// suspectPool tells the other models of a refusal by a limit like their own. If all draw on one
// pool, the model that takes all of it never sees the others spend, and would not make room.
func (l *Learner) suspectPool(refused string, readings []quota.Reading) {
	for name, m := range l.Models {
		for _, own := range m.Limits {
			isAlike := func(r quota.Reading) bool { return r.Unit == own.Unit && r.N == own.N }
			if name != refused && slices.ContainsFunc(readings, isAlike) {
				own.best().Foreign = max(own.best().Foreign, suspectedForeign)
			}
		}
	}
}

// Ended closes a permit.
func (l *Learner) Ended(now int64, id quota.PermitID, how quota.Ending, u quota.Usage) {
	if f := l.Flights[id]; f != nil {
		l.Models[f.Call.Model].end(l.tick(now), f, how, u)
		delete(l.Flights, id)
	}
}

// Pause holds a model's calls until a time that the provider once asked for.
func (l *Learner) Pause(now int64, model string, until int64) {
	if l.Models[model] == nil {
		l.Models[model] = newModel(&quota.Call{})
	}
	l.Models[model].Pause.extend(now, until-now)
}

// Advice is what a learner thinks of a call.
type Advice struct {
	// Cost is what the declared limits should hold for it, and Least the least that it can cost.
	Cost, Least quota.Amounts
	// Headroom is how many input tokens the estimates of the calls in flight may have missed.
	Headroom int64
	// Hold says why the call should wait. It is zero if the call may go.
	Hold quota.Hold
	// Slack is how much may be admitted before the call, with it still fitting now.
	Slack quota.Amounts
}

// Advise says what a call costs and whether it may go. Ahead is the cost of the
// calls of other processes that came first. It changes no belief.
func (l *Learner) Advise(now int64, c *quota.Call, ahead quota.Amounts) (a Advice) {
	m := l.modelFor(c)
	r := m.predict(max(now, l.Now), c)
	a.Cost = m.reserve(&r)
	a.Least = m.Charging.Held(min(c.Input, r.Usage.Input), c.Output)
	if m.Open > 0 {
		a.Headroom = int64(m.Estimate.doubt(m.Open, m.OpenInput))
	}
	l.firstAsked = cmp.Or(l.firstAsked, r.At)
	m.advise(&query{
		Record: r, model: c.Model, ahead: ahead, inherited: !l.used[c.Model], firstAskedAt: l.firstAsked,
		paced:  slices.ContainsFunc(l.declared, func(d quota.Limit) bool { return paces(&d, c) }),
		shared: r.At < l.switchedAt+minute,
	}, &a)
	return a
}

// paces reports whether a declared limit keeps all calls like this one from leaving at once.
func paces(d *quota.Limit, c *quota.Call) bool { return !d.PerUser && d.Per <= minute && d.Covers(c) }

// modelFor returns what is known of a call's model, or a new model that it does not keep.
func (l *Learner) modelFor(c *quota.Call) *model {
	if m := l.Models[c.Model]; m != nil {
		return m
	}
	return newModel(c)
}

// Final returns what a settled call costs under the declared limits.
func (l *Learner) Final(c *quota.Call, u quota.Usage) quota.Amounts {
	return l.modelFor(c).Charging.Final(u, c.Output)
}

// Weight returns the longest time that a learned limit takes to earn a call back.
func (l *Learner) Weight(c *quota.Call) (weight float64) {
	m := l.modelFor(c)
	cost := m.reserve(new(m.predict(0, c)))
	for _, learned := range m.Limits {
		weight = max(weight, float64(cost[learned.Unit])/learned.best().rate())
	}
	return weight
}
