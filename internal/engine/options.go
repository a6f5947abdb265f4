package engine

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sluice/sluice"
)

// DefaultAttempts is the default of [Options.Attempts].
const DefaultAttempts = 5

const (
	defaultConcurrency = 64
	defaultSaveWait    = 10 * time.Minute
)

// Options steer a run. The zero value works on all pending rows.
type Options struct {
	Selection
	// Attempts is how often a row is tried before it becomes a dead letter.
	Attempts int
	// Concurrency is the most calls that run at once. Fewer run if their rows and unsaved answers are large.
	Concurrency int
	// Canary, if positive, ends the run with a [*CanaryError] if that many calls fail before any is answered,
	// and a few rows from other parts of the input then fail too. In a smaller job it takes all the rows, at
	// least three, to fail for one cause.
	Canary int
	// Budget, if positive, is the most that all the journal's runs together may cost, and RunBudget the most that this
	// one may. Tokens from runs without a price count at Price.
	Budget, RunBudget float64
	Price             Price
	// Earlier is what the caller's earlier passes over the job have used. They are one run with this one: their cost
	// counts against RunBudget, and an answer among them ends the canary.
	Earlier Tally
	// Drain ends the run gently when it is closed: calls that wait are cancelled, and those in flight finish and
	// are saved.
	Drain <-chan struct{}
	// SaveWait is how long a run whose file cannot be written keeps its unsaved answers and tries again. It
	// makes no call meanwhile.
	SaveWait time.Duration
	// Logger is told when saving fails and, at debug level, of failed attempts. Nil is [slog.Default].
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
var ErrDrained = errors.New("the run was asked to stop")

// A BudgetError ends a run whose next call might exceed [Options.Budget].
type BudgetError struct {
	// Spent covers the runs that the budget does. Next is the most that the call can cost.
	Spent, Next float64
}

func (e *BudgetError) Error() string {
	return fmt.Sprintf("%.4f is spent, and the next call might exceed the budget by costing %.4f",
		e.Spent, e.Next)
}

// A CanaryError ends a run whose rows all fail alike, which points at the job's
// settings or the provider rather than at the rows. They stay pending.
type CanaryError struct {
	Rows int
	// Failure is that of the first.
	Failure *Failure
}

func (e *CanaryError) Error() string {
	return fmt.Sprintf("%d rows failed, and none was answered: %v", e.Rows, e.Failure)
}

// A SaveError ends a run whose file cannot be written, as on a full disk.
type SaveError struct {
	// Lost counts the answers that could not be saved.
	Lost int
	Err  error
}

func (e *SaveError) Error() string { return "cannot save answers: " + e.Err.Error() }

func (e *SaveError) Unwrap() error { return e.Err }

func (o Options) withDefaults() Options {
	if o.Attempts <= 0 {
		o.Attempts = DefaultAttempts
	}
	if o.Concurrency <= 0 {
		o.Concurrency = defaultConcurrency
	}
	if o.Earlier.Answers > 0 {
		o.Canary = 0
	}
	o.SaveWait = cmp.Or(o.SaveWait, defaultSaveWait)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o
}
