package buy

import (
	"errors"
	"math"
	"slices"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/data/record"
	"github.com/sluice/sluice/job/internal/task"
)

// A question is what one call asks, whichever target it goes to.
type question struct {
	items  []*engine.Item
	values [][]string
	// hint joins those of the items.
	hint hint
	// content is all of a request to a model but its cap.
	content codec.Request
	// ids are those of a pack's rows, or nil.
	ids []string
	// budgetLeft is what the budget could give to this call.
	budgetLeft float64
	// requests has the question as it would go to each target that may take it.
	requests []*request
}

// newQuestion reads the items. A [*engine.Failure] concerns only them.
func (c *Config) newQuestion(items []*engine.Item) (*question, error) {
	asked := c.Task
	q := &question{items: items, hint: decodeHint(items[0].Hint), budgetLeft: math.Inf(1)}
	for _, item := range items {
		values, err := asked.Values(item.Data)
		if _, unreadable := errors.AsType[*record.FaultError](err); unreadable {
			return q, c.failure(CauseUnreadable, err.Error(), nil, true)
		}
		if err != nil {
			return q, &engine.StopError{Err: err}
		}
		q.values = append(q.values, values)
		q.hint.Cap = max(q.hint.Cap, decodeHint(item.Hint).Cap)
	}
	switch {
	case asked.Kind == task.Embedding:
		for _, values := range q.values {
			q.content.Texts = append(q.content.Texts, asked.Text(values))
		}
	case asked.Kind == task.Prompt && len(items) > 1:
		q.content.Text, q.ids = pack.Encode(pack.Columns(asked.Columns()), q.values)
	case asked.Kind == task.Prompt:
		var err error
		q.content.History, q.content.Text = asked.Turns(q.values[0])
		if q.content.Media, err = asked.Media(items[0].Key, items[0].Data); err != nil {
			return q, c.failure(CauseAttachment, err.Error(), nil, true)
		}
	}
	return q, nil
}

// errTargetGone ends a spot check.
var errTargetGone = &engine.Failure{Message: "its target is not in use", Permanent: true}

// mayGoTo keeps a spot check at the target that gave the packed answer, since two models differ without packs too.
func (q *question) mayGoTo(t *target) bool {
	return q.hint.Check == nil || q.hint.Check.Target == t.Name
}

// dropMedia lets go of the files, which the bodies now hold, and returns the size of those.
func (q *question) dropMedia() (bytes int64) {
	for i := range q.content.Media {
		q.content.Media[i].Data = nil
	}
	for _, r := range q.requests {
		bytes += int64(len(r.body))
	}
	return bytes
}

func (q *question) requestOf(call *send.Call) *request {
	return q.requests[slices.IndexFunc(q.requests, func(r *request) bool { return r.call == call })]
}

// again returns the outcomes that ask the same items once more, at no attempt.
func (q *question) again() []engine.Outcome {
	outcomes := make([]engine.Outcome, len(q.items))
	for i, item := range q.items {
		outcomes[i] = engine.Outcome{Again: true, Hint: item.Hint}
	}
	return outcomes
}

// againWith is like again, with a new hint for all the items.
func (q *question) againWith(h hint) []engine.Outcome {
	return slices.Repeat([]engine.Outcome{{Again: true, Hint: h.encode()}}, len(q.items))
}
