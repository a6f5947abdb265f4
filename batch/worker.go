package batch

import "context"

// A crew is the goroutines that make a run's calls. The run's mutex guards it.
//
// A new stack and a new context would cost more than the rest of a start, so a
// worker keeps both. The last to finish is the first to get another call,
// which it mostly takes without having slept.
type crew struct {
	idle []*worker
}

type worker struct {
	calls  chan *Call
	ctx    context.Context
	cancel context.CancelFunc
}

func (w *crew) assign(ctx context.Context, c *Call) {
	if last := len(w.idle) - 1; last >= 0 {
		c.worker, w.idle = w.idle[last], w.idle[:last]
	} else {
		c.worker = &worker{calls: make(chan *Call, 1)}
		go c.worker.work()
	}
	if c.worker.ctx == nil || c.worker.ctx.Err() != nil {
		c.worker.ctx, c.worker.cancel = context.WithCancel(ctx)
	}
	c.worker.calls <- c
}

func (w *crew) release(c *Call) { w.idle, c.worker = append(w.idle, c.worker), nil }

// dismiss ends the workers, once all are idle.
func (w *crew) dismiss() {
	for _, worker := range w.idle {
		worker.cancel()
		close(worker.calls)
	}
}

func (w *worker) work() {
	for c := range w.calls {
		c.run.attempt(w.ctx, c)
	}
}
