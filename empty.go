package sluice

import (
	"sync/atomic"

	"github.com/sluice/sluice/internal/ledger"
)

// An emptyNote remembers a refusal by a limit that all calls share, so that
// Allow can repeat it without the lock. It is written under the lock.
type emptyNote struct {
	// until is zero while there is no note, and while one is being written.
	until atomic.Int64
	// Calls with at least this much of each are refused.
	input, output, tokens atomic.Int64
}

func (n *emptyNote) note(now int64, r *Request, h *ledger.Hold) {
	if h.Cause != ledger.AtLimit || h.Source != ledger.Declared || h.Wait == 0 ||
		h.Limit.PerUser || h.Limit.Model != "" {
		return
	}
	var input, output, tokens int
	switch h.Limit.Unit {
	case ledger.InputTokens:
		input = r.Input
	case ledger.OutputTokens:
		output = r.Output
	case ledger.Tokens:
		tokens = r.Input + r.Output
	}
	n.until.Store(0)
	n.input.Store(int64(input))
	n.output.Store(int64(output))
	n.tokens.Store(int64(tokens))
	n.until.Store(now + h.Wait)
}

func (n *emptyNote) refuses(now int64, r *Request) bool {
	until := n.until.Load()
	return now < until && int64(r.Input) >= n.input.Load() && int64(r.Output) >= n.output.Load() &&
		int64(r.Input+r.Output) >= n.tokens.Load() && n.until.Load() == until
}

func (n *emptyNote) clear() {
	if n.until.Load() != 0 {
		n.until.Store(0)
	}
}
