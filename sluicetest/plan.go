package sluicetest

import (
	"cmp"
	"net/http"
	"time"
)

// A plan is a reply, worked out in full when its call arrives.
type plan struct {
	status      int
	contentType string
	header      http.Header // added last
	// chunks are sent at even intervals, the last when latency has passed. A
	// plain reply has one, and a dropped connection none.
	chunks  []string
	latency time.Duration
	broken  bool // the connection closes after the chunks
	bare    bool // no rate-limit headers
	ending  ending
	output  int // tokens
}

const (
	jsonType   = "application/json"
	streamType = "text/event-stream"
)

// planRefusal returns the reply to a call that was not admitted.
func (p *Provider) planRefusal(r *request, why *problem) plan {
	return plan{status: why.status, contentType: jsonType, header: why.header, chunks: []string{p.errorBody(r, why)}}
}

// planReply returns the reply to the admitted call with the given number.
func (p *Provider) planReply(r *request, number uint64) plan {
	var script Reply
	if p.config.Script != nil {
		script = p.config.Script(r.Call)
	}
	var pl plan
	if script.Status != 0 || script.Body != "" {
		pl = planScripted(script)
	} else if fault := cmp.Or(script.Fault, p.config.fault(number)); fault != 0 {
		pl = p.planFault(r, fault)
	} else {
		pl = planAnswer(r, p.config.answer(r, script.Text))
	}
	pl.header, pl.latency = script.Header, cmp.Or(script.Delay, p.config.latency(r.hash))
	return pl
}

func planAnswer(r *request, a answer) plan {
	if r.stream {
		return plan{status: http.StatusOK, contentType: streamType, chunks: r.api.stream(r, a), output: a.tokens}
	}
	return plan{status: http.StatusOK, contentType: jsonType, chunks: []string{r.api.plain(r, a)}, output: a.tokens}
}

func planScripted(script Reply) plan {
	pl := plan{status: cmp.Or(script.Status, http.StatusOK), contentType: jsonType, chunks: []string{script.Body}, bare: true}
	if pl.status == http.StatusTooManyRequests {
		pl.ending = refused
	} else if pl.status >= http.StatusMultipleChoices {
		pl.ending = failed
	}
	return pl
}

func (p *Provider) planFault(r *request, fault Fault) plan {
	pl := planAnswer(r, p.config.answer(r, ""))
	pl.ending, pl.output = failed, 0
	whole := func(contentType, body string) { pl.contentType, pl.chunks = contentType, []string{body} }
	internal := &problem{status: http.StatusInternalServerError, message: "The server had an error while processing your request."}
	switch fault {
	case ServerError:
		pl.status = internal.status
		whole(jsonType, p.errorBody(r, internal))
	case Dropped:
		pl.chunks, pl.broken = nil, true
	case Truncated:
		pl.broken = true
		if r.stream {
			pl.chunks = pl.chunks[:len(pl.chunks)/2]
		} else {
			whole(jsonType, pl.chunks[0][:len(pl.chunks[0])/2])
		}
	case Empty:
		if r.stream {
			whole(streamType, "")
		} else {
			whole(jsonType, r.api.empty)
		}
	case ErrorIn200:
		if body := r.api.errorBody(internal); r.stream {
			pl.chunks = append(pl.chunks[:1], r.api.errorEvent(body))
		} else {
			whole(jsonType, body)
		}
	case HTML:
		whole("text/html; charset=utf-8", "<!DOCTYPE html>\n<title>Gateway</title>\n<h1>Back soon</h1>\n")
	}
	return pl
}
