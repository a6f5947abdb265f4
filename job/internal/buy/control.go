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
func (t *target) hasControl() bool {
	if t.config.Task.Kind != task.Custom {
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	// With one attempt the user says that calls have side effects, so not even an outage may repeat one. And a
	// URL that holds a row is in doubt until it has worked.
	return t.config.Attempts > 1 && (t.lastAnswered != nil || t.config.Task.SharesURL())
}

// control makes the call that shows whether the target of a failed request works. It holds nothing of any row
// that is in doubt, and has no effect but a few tokens.
func (t *target) control(failed *request, call *engine.Call) send.Control {
	r := t.newRequest(nil, failed.prices)
	r.setBody(t.controlRequest(failed))
	r.info.Model = failed.info.Model // It must meet the same circuit breaker.
	extra, ctx := call.Extra(r.worst)
	sendable := t.newCall(r.http, r.body, r.info)
	return send.Control{
		Context: ctx, Call: sendable, Hooks: extra,
		Done: func(result *send.Result) {
			var receipt engine.Receipt
			var lostCost float64
			if result != nil && result.Lost {
				extra.Landed(true)
				lostCost = r.worst
			} else if result != nil && result.Err == nil && result.Response.StatusCode == http.StatusOK {
				receipt = r.receipt(&result.Reply)
			}
			extra.Bill(receipt)
			t.countControl(sendable.Sends(), receipt.Cost+lostCost)
		},
	}
}

func (t *target) countControl(sends int, cost float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.controls += sends
	t.controlCost += cost
}

func (t *target) controlRequest(failed *request) task.Request {
	writer := failed.codec
	if t.config.Task.Kind == task.Ready && failed.info.API != provider.Unrecognised {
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
	t.mu.Lock()
	answered := t.lastAnswered
	t.mu.Unlock()
	switch {
	case answered == nil:
		return task.Request{Method: http.MethodHead, URL: failed.http.URL}
	case failed.http.Method == http.MethodGet:
		return task.Request{Method: http.MethodGet, URL: answered}
	}
	return task.Request{Method: http.MethodHead, URL: answered}
}
