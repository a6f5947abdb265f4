package provider

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
)

// A Class says what to do about a reply.
type Class uint8

// The classes of reply.
const (
	Answered    Class = iota
	RateLimited       // wait, then send it again
	Overloaded        // the server has no room now
	Failed            // it may work if it is tried again
	BadCall           // this call can never work
	BadAccount        // no call can work: key, credit, spend cap, model or path
)

// A Reply is what a response says about the call and the quota.
type Reply struct {
	Class Class
	// Cause is a short, stable name for what went wrong, such as "too-long". It is empty for an answer.
	Cause string
	// Message is the provider's own explanation: one line, bounded, without the key.
	Message string

	// Usage is what counts against the quota, if UsageKnown.
	Usage      sluice.Usage
	UsageKnown bool
	// Billed also has the cached tokens that use no quota. CachedInput and CacheWrites are the parts of it that
	// were read from the cache and written to it.
	Billed      sluice.Usage
	CachedInput int
	CacheWrites int
	// Cost is what the provider says that it has charged, or 0.
	Cost float64
	// Foreign is set for an error that is not JSON, and so comes from something in front of the provider.
	Foreign bool

	// RetryAfter is the wait that a refusal or a server error asks for, or zero.
	RetryAfter time.Duration
	Readings   []sluice.Reading
}

// MayBeBilled reports whether the call may have been served although the reply, which has that status, gives no usage.
func (r Reply) MayBeBilled(status int) bool {
	const firstCloudflare, lastCloudflare = 520, 524
	switch {
	case r.Class != Failed && r.Class != Overloaded || r.UsageKnown:
		return false
	case r.Cause == CauseConnection, r.Cause == CauseTimeout:
		return true
	case r.Foreign && status >= statusClientClosed:
		return true
	case status == http.StatusBadGateway, status >= firstCloudflare && status <= lastCloudflare:
		return true
	default:
		return status < http.StatusMultipleChoices && r.Class == Failed
	}
}

// Feedback returns what a limiter can learn from the reply.
func (r Reply) Feedback() sluice.Feedback {
	f := sluice.Feedback{RetryAfter: r.RetryAfter, Readings: r.Readings}
	switch r.Class {
	case RateLimited:
		f.Outcome = sluice.Throttled
	case Overloaded:
		f.Outcome = sluice.Overloaded
	case Failed:
		f.Outcome = sluice.Failed
	}
	return f
}

// ReadHeader interprets a response whose body is not at hand, such as the start of a stream.
func (c Call) ReadHeader(status int, h http.Header, now time.Time) Reply {
	if status >= http.StatusMultipleChoices {
		return c.Read(status, h, nil, now)
	}
	return Reply{Readings: c.Provider.readings(h, now)}
}

// Read interprets a whole response, whose body has been through [Decode].
// It keeps no reference to body.
func (c Call) Read(status int, h http.Header, body []byte, now time.Time) Reply {
	r := Reply{Readings: c.Provider.readings(h, now)}
	switch {
	case status >= http.StatusMultipleChoices:
		f := parseFault(view(body))
		f.status, f.header = status, h
		r.Foreign = !f.object.Exists()
		c.judge(&r, f, now)
	case c.API != Unrecognised:
		c.readSuccess(&r, view(body), now)
	default:
		if f, found := faultInEnvelope(view(body)); found {
			c.judge(&r, f, now)
		}
	}
	return r
}

// contentKeys names the array that an answer must have, in each format.
var contentKeys = [...]string{
	Chat: "choices", Responses: "output", Embeddings: "data", Messages: "content",
	Gemini: "candidates", GeminiEmbeddings: "embeddings", OllamaEmbeddings: "embeddings",
}

// readSuccess checks that a body with a good status really holds an answer.
func (c Call) readSuccess(r *Reply, body string, now time.Time) {
	var (
		content, failure gjson.Result
		used             counts
		blocked          bool
		end              int
	)
	root := gjson.Parse(body)
	root.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case contentKeys[c.API]:
			content = value
		case "embedding":
			if c.API == GeminiEmbeddings {
				content = value.Get("values")
			}
		case "usage", "usageMetadata":
			used.read(value)
		case "prompt_eval_count":
			used.readFigure(&used.input, value)
		case "error":
			failure = value
		case "promptFeedback":
			blocked = value.Get("blockReason").Exists()
		}
		end = value.Index + len(value.Raw)
		return true
	})
	c.setUsage(r, used)

	switch {
	case isError(failure):
		c.judge(r, parseFault(body), now)
	case !root.IsObject() || strings.TrimSpace(body[min(end, len(body)):]) != "}" && end > 0:
		r.Class, r.Cause, r.Message = Failed, CauseBadReply, "the reply is not a whole JSON object"
	case c.API == Chat && failedChoice(content):
		f := parseFault(`{"error":` + cmp.Or(content.Get("0.error").Raw, "null") + "}")
		f.message = cmp.Or(f.message, `the server failed while it wrote the answer (finish reason "error")`)
		c.judge(r, f, now)
	case blocked: // a filter's verdict is an answer: to ask again would not change it
	case !content.IsArray() || isEmpty(content) && c.API != Messages && c.API != Responses:
		if f := parseFault(body); f.flat {
			c.judge(r, f, now)
		} else {
			r.Class, r.Cause, r.Message = Failed, CauseEmptyReply, "the reply has no "+contentKeys[c.API]
		}
	}
}

// isError tells an error from the null or empty value that some answers carry in its place.
func isError(v gjson.Result) bool { return v.Str != "" || v.IsObject() && !isEmpty(v) }

// isEmpty reports whether an array or object has no members.
func isEmpty(v gjson.Result) bool { return len(strings.TrimSpace(v.Raw[1:])) <= 1 }

// failedChoice reports whether generation broke off with an error, as it can on OpenRouter.
func failedChoice(choices gjson.Result) bool {
	return strings.Contains(choices.Raw, `"error"`) &&
		(isError(choices.Get("0.error")) || choices.Get("0.finish_reason").Str == "error")
}
