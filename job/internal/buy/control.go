package buy

import (
	"net/http"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/task"
)

// hasControl reports whether there is a call that could show if the target works.
func (e *Executor) hasControl(t *target) bool {
	if e.Task.Kind != task.Custom {
		return true
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	// With one attempt the user says that calls have side effects, so not even an outage may repeat one. And a
	// URL that holds a row is in doubt until it has worked.
	return e.Attempts > 1 && (t.lastAnswered != nil || e.Task.SharesURL())
}

// control makes the call that shows whether the target of a failed request works. It holds nothing of any row
// that is in doubt, and has no effect but a few tokens.
func (e *Executor) control(failed *request, call *engine.Call) send.Control {
	r := &request{target: failed.target, prices: failed.prices}
	r.setBody(e.controlRequest(failed))
	r.info.Model = failed.info.Model // It must meet the same circuit breaker.
	extra, ctx := call.Extra(r.worst)
	sendable := e.newCall(r.target, r.http, r.body, r.info)
	return send.Control{
		Context: ctx, Call: sendable, Hooks: extra,
		Done: func(result *send.Result) {
			var receipt engine.Receipt
			var lostCost float64
			if result != nil && result.Lost {
				extra.Landed(true)
				lostCost = r.worst
			} else if result != nil && result.Err == nil && result.Response.StatusCode == http.StatusOK {
				receipt = e.receipt(r, &result.Reply)
			}
			extra.Bill(receipt)
			e.countControl(r.target, sendable.Sends(), receipt.Cost+lostCost)
		},
	}
}

func (e *Executor) countControl(t *target, sends int, cost float64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	t.controls += sends
	t.controlCost += cost
}

func (e *Executor) controlRequest(failed *request) task.Request {
	t, writer := failed.target, failed.codec
	if e.Task.Kind == task.Ready && failed.info.API != provider.Unrecognised {
		settings := codec.Settings{BaseURL: t.BaseURL, Model: failed.info.Model, Embed: failed.info.API.Embeds()}
		writer, _ = codec.New(t.Provider, settings) // Without one, the request below will do.
	}
	if writer != nil {
		if address, err := task.ParseURL(writer.URL); err == nil {
			return task.Request{Method: http.MethodPost, URL: address, Body: writer.Probe()}
		}
	}
	// Of an unknown API, only a GET that has worked may be repeated. Otherwise any reply to a HEAD that is no
	// server error shows that the server is there.
	e.mu.Lock()
	answered := t.lastAnswered
	e.mu.Unlock()
	switch {
	case answered == nil:
		return task.Request{Method: http.MethodHead, URL: failed.http.URL}
	case failed.http.Method == http.MethodGet:
		return task.Request{Method: http.MethodGet, URL: answered}
	}
	return task.Request{Method: http.MethodHead, URL: answered}
}
