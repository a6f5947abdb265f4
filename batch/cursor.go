package batch

import (
	"context"
	"iter"

	"github.com/sluice/sluice/internal/journal"
)

// A page is read at once, so that no long read keeps the journal's log from
// being recycled.
const (
	pageRows  = 512
	pageBytes = 1 << 20
)

// A cursor reads the calls that a run is to make from the journal.
type cursor struct {
	run         *run
	after, last int // positions
}

// nextPage returns no calls only if none is left.
func (c *cursor) nextPage() ([]*Call, error) {
	if c.after >= c.last {
		return nil, nil
	}
	r, size := c.run, 0
	page := make([]*Call, 0, pageRows)
	for row, err := range r.journal.Unanswered(c.after, c.last) {
		if err != nil {
			return nil, err
		}
		c.after = row.Position
		call := &Call{Line: row.Line, Data: row.Data, Attempt: row.Attempts, run: r, stored: row.Call}
		if row.State == journal.Dead {
			if r.Retry == nil || !r.Retry(row.Cause) {
				continue
			}
			call.Attempt = 0
		} else if r.OnlyRetry {
			continue
		}
		if r.Estimate != nil && r.Price != (Price{}) {
			call.worst = r.Price.Of(r.Estimate(row.Data))
		}
		page = append(page, call)
		if size += len(row.Data); len(page) == pageRows || size >= pageBytes {
			return page, nil
		}
	}
	c.after = c.last
	return page, nil
}

// Plan lists the Data of the calls that [Job.Run] would make with opts.
func (j *Job) Plan(opts Options) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		_, rows, err := j.newRun(context.Background(), nil, opts)
		for err == nil && rows.after < rows.last {
			var page []*Call
			page, err = rows.nextPage()
			for _, c := range page {
				if !yield(c.Data, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}
