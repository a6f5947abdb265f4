package batch

import (
	"log/slog"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
)

// DefaultAttempts is the default of [Options.Attempts].
const DefaultAttempts = engine.DefaultAttempts

// Options steer [Job.Run]. The zero value works on all pending rows.
type Options struct {
	// Attempts is how often a row is tried before it becomes a dead letter.
	Attempts int
	// Concurrency is the most calls that run at once. Zero is 64. Fewer run if
	// their rows and unsaved answers would exceed 32 MiB.
	Concurrency int
	// Waiting is for a function that waits for its turn at a limiter and then
	// calls [Call.Send]. No row starts while this many calls wait, so
	// Concurrency can be very large and the limiter decides how many are in
	// flight. If it is zero, a call counts as sent when the function starts.
	Waiting int

	// Sample, if positive, restricts the run to the first so many rows that are not skipped. With Random they
	// are drawn from the whole input instead: always the same, and a larger sample contains a smaller one.
	Sample int
	Random bool
	// Retry selects, by cause, dead letters that get a new set of attempts.
	Retry func(cause string) bool
	// OnlyRetry leaves pending rows alone.
	OnlyRetry bool
	// Canary, if positive, ends the run with a [*CanaryError] if that many calls fail before any is answered,
	// and a few rows from other parts of the input then fail too. In a smaller job it takes all the rows, at
	// least three, to fail for one cause.
	Canary int

	// Price turns the usage of a [Func] into a cost.
	Price Price
	// Budget, if positive, is the most that all runs of the job together may
	// cost. A call starts only if its Estimate fits beside those of all calls
	// under way. Tokens from runs without a price count at Price.
	Budget float64
	// RunBudget, if positive, is the most that this run may cost.
	RunBudget float64
	// Estimate returns the most that one call for a row can use. A budget needs it.
	Estimate func(data []byte) sluice.Usage

	// Drain ends the run gently when it is closed: calls that wait are
	// cancelled, and those in flight finish and are saved.
	Drain <-chan struct{}
	// SaveWait is how long a run whose file cannot be written keeps its unsaved answers and tries again. It
	// makes no call meanwhile. Zero is ten minutes.
	SaveWait time.Duration
	// Logger is told when saving fails and, at debug level, of failed attempts. Nil is [slog.Default].
	Logger *slog.Logger
}

// A Price is the cost of a million tokens of Input and of Output, in any currency.
type Price = engine.Price

// ErrDrained ends a run whose [Options.Drain] was closed.
var ErrDrained = engine.ErrDrained

// These end a run too.
type (
	// A BudgetError says that so much is Spent that the Next call might exceed the budget.
	BudgetError = engine.BudgetError
	// A CanaryError says that so many Rows have all failed, the first with this Failure. They stay pending.
	CanaryError = engine.CanaryError
	// A SaveError says that the file cannot be written, as on a full disk, and how many answers are Lost.
	SaveError = engine.SaveError
)

func (o *Options) forEngine() engine.Options {
	opts := engine.Options{
		Selection: engine.Selection{Sample: o.Sample, Random: o.Random, SkipPending: o.OnlyRetry},
		Attempts:  o.Attempts, Concurrency: o.Concurrency, Canary: o.Canary,
		Price: o.Price, Budget: o.Budget, RunBudget: o.RunBudget,
		Drain: o.Drain, SaveWait: o.SaveWait, Logger: o.Logger,
	}
	if o.Retry != nil {
		opts.Reopen = func(cause, _ string, _ int) bool { return o.Retry(cause) }
	}
	return opts
}
