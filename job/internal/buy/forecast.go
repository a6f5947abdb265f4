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
)

const (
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

// A forecaster adds up what the calls would take if all went to one target.
type forecaster struct {
	Forecast
	target *target
	// check is nil but for the first target, which stands for all in the spot checks.
	check *SpotCheck
	// output is the expected tokens of one row's answer.
	output int
}

// A QuotaReader returns what is known of an account's quota.
type QuotaReader func(provider.Account) (sluice.Snapshot, error)

// NewForecast plans the calls of a run without making any.
func NewForecast(config *Config, selection engine.Selection, readQuota QuotaReader) (Forecast, error) {
	e, err := New(config)
	if err != nil {
		return Forecast{}, err
	}
	status, err := e.Job.Status()
	if err != nil {
		return Forecast{}, err
	}
	selection.Shuffle, selection.Reopen = false, e.Reopen
	items := e.Job.Pending(selection)
	if err := e.readQuotas(items, readQuota); err != nil {
		return Forecast{}, err
	}
	meanOutput := status.OutputTokens / max(status.Answers, status.Answered-status.Duplicates, 1)
	var each []*forecaster
	for _, t := range e.targets {
		if !t.Fallback {
			each = append(each, newForecaster(t, meanOutput))
		}
	}
	each[0].check = e.Check
	if err := e.planCalls(each, items); err != nil {
		return Forecast{}, err
	}
	return combine(each), nil
}

// readQuotas gives each target the quota of the account that the first item would use there.
func (e *Executor) readQuotas(items iter.Seq2[*engine.Item, error], read QuotaReader) error {
	for first, err := range items {
		if err != nil {
			return err
		}
		for _, t := range e.targets {
			account, known := t.accountFor(first)
			if !known {
				continue
			}
			snapshot, err := read(account)
			if err != nil {
				return err
			}
			t.quota.update(&t.Target, snapshot)
		}
		break
	}
	return nil
}

// accountFor returns the account that an item's call would use. A row that spells out its request may name any.
func (t *target) accountFor(item *engine.Item) (account provider.Account, known bool) {
	if t.usual().http != nil {
		return t.usual().info.Account, true
	}
	q, err := t.config.newQuestion([]*engine.Item{item})
	if err != nil {
		return account, false
	}
	r, err := t.encode(q, t.Price)
	if err != nil {
		return account, false
	}
	t.quota.models = append(t.quota.models, r.info.Model)
	return r.info.Account, true
}

// planCalls divides items into calls as a run would once its sizes have settled, and adds each to the forecasts.
func (e *Executor) planCalls(each []*forecaster, items iter.Seq2[*engine.Item, error]) error {
	e.grouper.size = math.MaxInt32
	lookahead := 0
	if e.groups() {
		lookahead, _ = e.groupBounds()
		lookahead = max(lookahead, pack.MaxChosen)
	}
	var ready []*engine.Item
	planAllBut := func(keep int) error {
		for len(ready) > keep {
			n := e.Take(ready, engine.Activity{Left: e.targets[0].quota.left})
			if err := addCall(each, ready[:n]); err != nil {
				return err
			}
			ready = ready[n:]
		}
		return nil
	}
	for item, err := range items {
		if err == nil {
			ready = append(ready, item)
			err = planAllBut(lookahead)
		}
		if err != nil {
			return err
		}
	}
	return planAllBut(0)
}

// newForecaster takes the mean length of the job's answers so far, or 0.
func newForecaster(t *target, meanOutput int) *forecaster {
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

// addCall adds a call to each forecast. The first also counts the rows that no target could take.
func addCall(each []*forecaster, items []*engine.Item) error {
	first := each[0]
	q, err := first.target.config.newQuestion(items)
	if errors.As(err, new(*engine.StopError)) {
		return err
	}
	sendable := false
	for _, f := range each {
		sendable = err == nil && f.add(q) || sendable
	}
	if !sendable {
		first.Unsendable += len(items)
		if len(first.Lines) < maxListedLines {
			first.Lines = append(first.Lines, items[0].Line)
		}
	}
	return nil
}

// add counts a call, unless it cannot be written for the target or can never fit its limits.
func (f *forecaster) add(q *question) (sendable bool) {
	t := f.target
	r, err := t.encode(q, t.Price)
	if err != nil {
		return false
	}
	usage, outputCap := sluice.Usage{Input: r.estimate, Output: f.expectedOutput(r)}, r.outputCap
	if r.chosenCap > 0 {
		outputCap = min(outputCap, max(int(assumedCapFactor*float64(usage.Output)), leastCap))
	}
	for _, d := range f.Demands {
		if d.Limit.Covers(r.info.Model) && t.quota.held(d.Limit.Unit, usage, outputCap) > size(d.Limit) {
			return false
		}
	}
	if f.Calls == 0 {
		f.FirstCost, f.Example = r.worst, r.example()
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
	f.Pack = max(f.Pack, len(r.items))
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
	if r.packed && f.check != nil {
		f.addChecks(r)
	}
	return true
}

// addChecks counts the spot checks of a pack, as if all agreed.
func (f *forecaster) addChecks(r *request) {
	answered := engine.Outcome{Answered: true}
	outcomes := slices.Repeat([]engine.Outcome{answered}, len(r.items))
	f.check.notePack(r.items[0].Key, f.target.Name, outcomes)
	for i, o := range outcomes {
		if o.Again {
			f.check.noteAlone(&engine.Item{Hint: o.Hint}, new(answered))
			_ = addCall([]*forecaster{f}, r.items[i:i+1]) // The item has been read before.
		}
	}
}

func (f *forecaster) expectedOutput(r *request) int {
	perRow := f.output
	switch {
	case r.info.API.Embeds() || r.info.API == provider.Unrecognised:
		return 0
	case !f.Measured && r.chosenCap == 0 && r.outputCap > 0:
		return r.outputCap
	case !f.Measured:
		perRow = r.config.assumedOutput()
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
func (r *request) example() string {
	body := r.body
	if len(r.sent.Media) > 0 {
		sent := r.sent
		sent.Media = slices.Clone(sent.Media)
		for i := range sent.Media {
			sent.Media[i].Data = nil
		}
		body = r.codec.Encode(sent)
	}
	redact := r.config.Secrets.Redact
	return redact(r.http.Method+" "+r.http.URL.Redacted()) + "\n" + redact(string(body))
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
