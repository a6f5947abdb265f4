package batch

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/sluice/sluice"
)

// DefaultAttempts is the default of [Options.Attempts].
const DefaultAttempts = 5

const defaultConcurrency = 64

// Options steer [Job.Run]. The zero value works on all pending rows.
type Options struct {
	// Attempts is how often a row is tried before it becomes a dead letter.
	Attempts int
	// Concurrency is the most calls that run at once. Zero is 64. Fewer run if
	// their rows and unsaved answers would exceed 64 MiB.
	Concurrency int
	// Waiting is for a function that waits for its turn at a limiter and then
	// calls [Call.Send]. No row starts while this many calls wait, so
	// Concurrency can be very large and the limiter decides how many are in
	// flight. If it is zero, a call counts as sent when the function starts.
	Waiting int

	// Sample, if positive, restricts the run to the first so many rows that
	// are not skipped.
	Sample int
	// Retry selects, by cause, dead letters that get a new set of attempts.
	Retry func(cause string) bool
	// OnlyRetry leaves pending rows alone.
	OnlyRetry bool
	// Trial, if positive, ends the run with a [*TrialError] if that many rows
	// fail for one cause before any is answered. In a smaller job it takes all
	// the rows, and at least three.
	Trial int
	// Stall, if positive, ends the run with a [*TrialError] if that many rows
	// have a [Failure.Doubtful] and no call that left after them is answered.
	// A job without any answer needs fewer. Such failures use up attempts, but
	// a permanent one leaves its row pending.
	Stall int

	// Price turns usage into [Tally.Cost].
	Price Price
	// Budget, if positive, is the most that all runs of the job together may
	// cost. A call starts only if its Estimate fits beside those of all calls
	// under way. Tokens from runs without a price count at Price.
	Budget float64
	// Estimate returns the most that one call for a row can use. Budget needs it.
	Estimate func(data []byte) sluice.Usage

	// Drain ends the run gently when it is closed: calls that wait are
	// cancelled, and those in flight finish and are saved.
	Drain <-chan struct{}
	// Logger is told of failed attempts, at debug level.
	Logger *slog.Logger
}

// A Price is the cost of a million tokens, in any currency.
type Price struct {
	Input, Output float64
}

// Of returns the cost of usage.
func (p Price) Of(usage sluice.Usage) float64 {
	return (p.Input*float64(usage.Input) + p.Output*float64(usage.Output)) / 1e6
}

// ErrDrained ends a run whose [Options.Drain] was closed.
var ErrDrained = errors.New("batch: the run was asked to stop")

// A BudgetError ends a run whose next call might exceed [Options.Budget].
type BudgetError struct {
	// Spent covers all runs. Next is the most that the call can cost.
	Spent, Next float64
}

func (e *BudgetError) Error() string {
	return fmt.Sprintf("batch: %.4f is spent, and the next call might exceed the budget by costing %.4f", e.Spent, e.Next)
}

// A TrialError ends a run whose rows all fail alike, which points at the job's
// settings or the provider rather than at the rows. They stay pending.
type TrialError struct {
	Rows int
	// Failure is that of the first.
	Failure *Failure
}

func (e *TrialError) Error() string {
	return fmt.Sprintf("batch: %d rows failed in the same way, and none was answered: %v", e.Rows, e.Failure)
}

// A SaveError ends a run whose file cannot be written, as on a full disk.
type SaveError struct {
	// Lost counts the answers that could not be saved.
	Lost int
	Err  error
}

func (e *SaveError) Error() string { return "batch: cannot save answers: " + e.Err.Error() }

func (e *SaveError) Unwrap() error { return e.Err }

func (o Options) withDefaults() (Options, error) {
	if o.Budget > 0 && (o.Estimate == nil || o.Price == Price{}) {
		return o, errors.New("batch: a Budget needs a Price and an Estimate")
	}
	if o.Attempts <= 0 {
		o.Attempts = DefaultAttempts
	}
	if o.Concurrency <= 0 {
		o.Concurrency = defaultConcurrency
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	return o, nil
}
