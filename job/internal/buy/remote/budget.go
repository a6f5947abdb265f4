package remote

import (
	"errors"

	"github.com/sluice/sluice/internal/engine"
)

const (
	// A batch is tiny if the budget holds it to fewer than tinyRows, and to less than tinyShare of the rows that are
	// left. A provider may take as long over it as over a full one.
	tinyRows  = 100
	tinyShare = 0.1
	// maxTinyBatches may go in a row, since their answers can bring a chosen cap down and so make room for many rows.
	maxTinyBatches = 3
)

// checkWorthSending returns a [*engine.BudgetError] if the end of the budget would go out as a chain of tiny batches.
func (r *runner) checkWorthSending(b *tracked) error {
	left := r.Run.Progress().Left
	short, limited := errors.AsType[*engine.BudgetError](r.overBudget)
	if !limited || b.Rows >= tinyRows || float64(b.Rows) >= tinyShare*float64(left) {
		r.tinyBatches = 0
		return nil
	}
	r.tinyBatches++
	if r.tinyBatches <= maxTinyBatches {
		return nil
	}
	r.Logger.Warn("the rest of the budget covers too few rows at a time to be worth the wait for a batch; live calls "+
		"can use it up", "covers", b.Rows, "left", left)
	return &engine.BudgetError{Spent: short.Spent, Next: b.draft.worst + short.Next}
}
