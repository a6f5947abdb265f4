package buy

import (
	"cmp"
	"errors"
	"iter"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/task/schema"
)

const (
	// Before any answer is known, a field with a fixed set of values is taken to have so many tokens, and any
	// other answer or field textTokens.
	closedFieldTokens = 10
	textTokens        = 100
	// assumedCapFactor is about how far above the mean answer a chosen cap settles.
	assumedCapFactor = 1.5
	// maxListedLines bounds the rows that a forecast names.
	maxListedLines = 10
)

// A Forecast says what a run would take.
type Forecast struct {
	Calls int `json:"calls"`
	// Pack is the largest number of rows in a call.
	Pack int `json:"pack"`
	// Usage is the expected tokens, of which Cached input would come from the provider's cache.
	Usage  sluice.Usage `json:"usage"`
	Cached int          `json:"cached_tokens"`
	// MaxOutput is the output if every answer reached the cap that the user gave, or 0 if there is none.
	MaxOutput int `json:"max_output_tokens,omitzero"`
	// Measured is set if earlier answers show how long an answer is.
	Measured bool `json:"measured"`
	// Cost is expected, MaxCost goes with MaxOutput, and FirstCost is the most that the first call can cost.
	Cost      float64 `json:"cost"`
	MaxCost   float64 `json:"max_cost,omitzero"`
	FirstCost float64 `json:"first_cost"`

	// Time is what the known limits imply. It means nothing unless Limited is set.
	Time    time.Duration `json:"time_ns"`
	Limited bool          `json:"limited"`
	Demands []Demand      `json:"limits"`
	// Unsendable counts the rows that no limit or target could ever take. Lines has the first of them.
	Unsendable int   `json:"unsendable"`
	Lines      []int `json:"unsendable_lines,omitzero"`
	// Example is the first request, without secrets or the content of files.
	Example string `json:"example"`
}

// A Demand is what a run would take from one limit of one target.
type Demand struct {
	Target string `json:"target"`
	sluice.LimitStatus
	Total int           `json:"total"`
	Time  time.Duration `json:"time_ns"`
}

// time returns how long the limit takes to let a share of the demand through.
func (d *Demand) time(share float64) time.Duration {
	wait := refillTime(d.LimitStatus, share*float64(d.Total))
	if d.Limit.Burst == 0 { // A window gives nothing back until it has passed.
		return (wait + d.Limit.Per - 1) / d.Limit.Per * d.Limit.Per
	}
	return wait
}

// assumedOutput guesses the tokens in one row's answer.
func (c *Config) assumedOutput() int {
	tokens := 0
	for _, f := range c.Task.Answers.Fields() {
		if f.Closed {
			tokens += closedFieldTokens
		} else {
			tokens += textTokens
		}
	}
	if tokens == 0 {
		return textTokens
	}
	return tokens
}

// closedOutput is assumedOutput if all fields have a fixed set of values, and otherwise 0.
func (c *Config) closedOutput() int {
	fields := c.Task.Answers.Fields()
	if len(fields) == 0 || slices.ContainsFunc(fields, func(f schema.Field) bool { return !f.Closed }) {
		return 0
	}
	return c.assumedOutput()
}

// Account returns the name of the quota that an item's call to a target would use.
func (e *Executor) Account(target int, item *engine.Item, declared string) (name string, known bool) {
	t := e.targets[target]
	if t.usual().http != nil {
		return t.usual().info.Account.Name(declared), true
	}
	q, err := e.newQuestion([]*engine.Item{item})
	if err != nil {
		return "", false
	}
	r, err := e.encode(q, t, t.Price)
	if err != nil {
		return "", false
	}
	t.quota.models = append(t.quota.models, r.info.Model)
	return r.info.Account.Name(declared), true
}

// SetQuota tells the executor what a store knows of a target's quota.
func (e *Executor) SetQuota(target int, s sluice.Snapshot) {
	e.targets[target].quota.update(&e.targets[target].Target, s)
}

// A forecaster adds up what the calls would take if all went to one target.
type forecaster struct {
	Forecast
	target *target
	// output is the expected tokens of one row's answer.
	output int
}

// Forecast plans the calls for items without making any. MeanOutput is the length of the job's answers so far,
// or 0. The executor is of no other use afterwards.
func (e *Executor) Forecast(items iter.Seq2[*engine.Item, error], meanOutput int) (Forecast, error) {
	var each []*forecaster
	for _, t := range e.targets {
		if !t.Fallback {
			each = append(each, e.newForecaster(t, meanOutput))
		}
	}
	e.grouper.size = math.MaxInt32
	var ready []*engine.Item
	plan := func(keep int) error {
		for len(ready) > keep {
			n := e.Take(ready, engine.Activity{Left: e.targets[0].quota.left})
			if err := e.addCall(each, ready[:n]); err != nil {
				return err
			}
			ready = ready[n:]
		}
		return nil
	}
	lookahead := 0
	if e.groups() {
		lookahead, _ = e.groupBounds()
		lookahead = max(lookahead, pack.MaxChosen)
	}
	for item, err := range items {
		if err == nil {
			ready = append(ready, item)
			err = plan(lookahead)
		}
		if err != nil {
			return Forecast{}, err
		}
	}
	if err := plan(0); err != nil {
		return Forecast{}, err
	}
	return combine(each), nil
}

func (e *Executor) newForecaster(t *target, meanOutput int) *forecaster {
	f := &forecaster{target: t, output: meanOutput}
	if single := &t.caps.lengths[forRow]; len(single.samples) > 0 {
		f.output = single.mean().Output
	} else if packed := &t.caps.lengths[forPack]; len(packed.samples) > 0 {
		f.output = max(packed.mean().Output-pack.IDTokens, 1)
	}
	f.Measured = f.output > 0
	t.answers = 1
	for _, l := range t.quota.limits {
		if l.Limit.Unit != sluice.InFlight {
			f.Demands = append(f.Demands, Demand{Target: t.Name, LimitStatus: l})
		}
	}
	return f
}

func (e *Executor) addCall(each []*forecaster, items []*engine.Item) error {
	q, err := e.newQuestion(items)
	if errors.As(err, new(*engine.StopError)) {
		return err
	}
	sendable := false
	for _, f := range each {
		if err != nil {
			break
		}
		r, err := e.encode(q, f.target, f.target.Price)
		if err == nil && e.addRequest(f, r) {
			sendable = true
		}
	}
	if first := each[0]; !sendable {
		first.Unsendable += len(items)
		if len(first.Lines) < maxListedLines {
			first.Lines = append(first.Lines, items[0].Line)
		}
	}
	return nil
}

// addRequest reports whether the request can fit the target's limits.
func (e *Executor) addRequest(f *forecaster, r *request) bool {
	t, rows := f.target, len(r.items)
	usage, outputCap := sluice.Usage{Input: r.estimate, Output: e.expectedOutput(f, r)}, r.outputCap
	if r.chosenCap > 0 {
		outputCap = min(outputCap, max(int(assumedCapFactor*float64(usage.Output)), leastCap))
	}
	for _, d := range f.Demands {
		if d.Limit.Covers(r.info.Model) && t.quota.held(d.Limit.Unit, usage, outputCap) > size(d.Limit) {
			return false
		}
	}
	if f.Calls == 0 {
		f.FirstCost, f.Example = r.worst, e.example(r)
	}
	reply := provider.Reply{Billed: usage}
	// A cache is counted on only where it must be asked for, since only then does the provider promise it.
	shared := t.shared(r.packed)
	if c := &t.cache; c.on && c.WriteFactor > 1 && f.Calls > 0 && shared >= c.MinTokens {
		reply.CachedInput = shared
		if c.FreeReads {
			usage.Input -= shared
		}
	}
	f.Calls++
	f.Pack = max(f.Pack, rows)
	f.Usage.Input += reply.Billed.Input
	f.Usage.Output += reply.Billed.Output
	f.Cached += reply.CachedInput
	f.Cost += r.price(&reply)
	if r.chosenCap == 0 && r.outputCap > 0 {
		reply.Billed.Output = r.outputCap
		f.MaxOutput += r.outputCap
		f.MaxCost += r.price(&reply)
	}
	for i := range f.Demands {
		if d := &f.Demands[i]; d.Limit.Covers(r.info.Model) {
			d.Total += t.quota.charging.Cost(d.Limit.Unit, usage, outputCap)
		}
	}
	if r.packed {
		e.addChecks(f, r)
	}
	return true
}

// addChecks counts the spot checks of a pack, as if all agreed.
func (e *Executor) addChecks(f *forecaster, r *request) {
	if f.target != e.targets[0] {
		return
	}
	answered := engine.Outcome{Answered: true}
	outcomes := slices.Repeat([]engine.Outcome{answered}, len(r.items))
	e.Check.notePack(r.items[0].Key, f.target.Name, outcomes)
	for i, o := range outcomes {
		if o.Again {
			e.Check.noteAlone(&engine.Item{Hint: o.Hint}, new(answered))
			_ = e.addCall([]*forecaster{f}, r.items[i:i+1]) // The item has been read before.
		}
	}
}

func (e *Executor) expectedOutput(f *forecaster, r *request) int {
	perRow := f.output
	switch {
	case r.info.API.Embeds() || r.info.API == provider.Unrecognised:
		return 0
	case !f.Measured && r.chosenCap == 0 && r.outputCap > 0:
		return r.outputCap
	case !f.Measured:
		perRow = e.assumedOutput()
	}
	if r.packed {
		perRow += pack.IDTokens
	}
	if r.outputCap > 0 {
		return min(len(r.items)*perRow, r.outputCap)
	}
	return perRow
}

// example returns a request as a person would read it.
func (e *Executor) example(r *request) string {
	body := r.body
	if len(r.sent.Media) > 0 {
		sent := r.sent
		sent.Media = slices.Clone(sent.Media)
		for i := range sent.Media {
			sent.Media[i].Data = nil
		}
		body = r.codec.Encode(sent)
	}
	return e.Secrets.Redact(r.http.Method+" "+r.http.URL.Redacted()) + "\n" + e.Secrets.Redact(string(body))
}

// combine shares the calls among the targets as their limits would.
func combine(each []*forecaster) Forecast {
	const steps = 1 << 20
	// shareBy returns the share of the job that a target can have done by a time.
	shareBy := func(f *forecaster, by time.Duration) float64 {
		tooMuch := func(step int) bool {
			return slices.ContainsFunc(f.Demands, func(d Demand) bool { return d.time(float64(step+1)/steps) > by })
		}
		return float64(sort.Search(steps, tooMuch)) / steps
	}
	total := each[0].Forecast
	total.Demands, total.Cost, total.MaxCost, total.Limited = nil, 0, 0, true
	var longest time.Duration
	for _, f := range each {
		f.Demands = slices.DeleteFunc(f.Demands, func(d Demand) bool { return d.Total == 0 })
		total.Limited = total.Limited && len(f.Demands) > 0
		for _, d := range f.Demands {
			longest = max(longest, d.time(1))
		}
	}
	sharesBy := func(by time.Duration) (sum float64) {
		for _, f := range each {
			sum += shareBy(f, by)
		}
		return sum
	}
	enough := func(ms int) bool { return sharesBy(time.Duration(ms)*time.Millisecond) >= 1 }
	total.Time = time.Duration(sort.Search(int(longest.Milliseconds())+1, enough)) * time.Millisecond
	for _, f := range each {
		share := shareBy(f, total.Time) / sharesBy(total.Time)
		total.Cost += share * f.Cost
		total.MaxCost += share * f.MaxCost
		for _, d := range f.Demands {
			d.Total, d.Time = int(math.Round(share*float64(d.Total))), d.time(share)
			total.Demands = append(total.Demands, d)
		}
	}
	slices.SortStableFunc(total.Demands, func(a, b Demand) int { return cmp.Compare(b.Time, a.Time) })
	return total
}
