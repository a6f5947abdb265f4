package provider

import (
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Past these bounds a stream's usage is unknown.
const (
	maxPacked   = 4 << 20   // a compressed stream
	maxUnpacked = 128 << 20 // what it expands to
	maxEvent    = 1 << 20   // one event, once its strings are cut to maxString
	maxString   = 4 << 10
)

// Streams reports whether a successful response with these headers is a
// stream. A server may answer a call for a stream with a plain error or page.
func (c Call) Streams(h http.Header) bool {
	switch kind := first(h, "Content-Type"); {
	case strings.HasPrefix(kind, "text/event-stream"):
		return true
	case strings.HasPrefix(kind, "text/html"):
		return false
	case strings.HasPrefix(kind, "application/json") && c.API != Gemini:
		return c.Stream && first(h, "Content-Length") == ""
	}
	return c.Stream
}

// An Observer follows a stream as it passes. It is not safe for concurrent use.
type Observer struct {
	call   Call
	events splitter

	// A compressed stream is kept and read at its end. That takes less memory
	// than a decompressor's window, and no goroutine.
	encoding string
	packed   []byte

	used    counts
	partial bool   // the usage so far is only that of the start
	failure string // the first event that held an error
	// finished is set by an event that ends the answer, and unread if such an event could have gone unseen.
	finished, unread bool
}

// Observe returns an Observer for the body of a successful response with these headers.
func (c Call) Observe(h http.Header) *Observer {
	o := &Observer{call: c, encoding: first(h, "Content-Encoding")}
	o.events.emit = o.read
	return o
}

// Write takes the next bytes of the body as they came. It never fails.
func (o *Observer) Write(p []byte) (int, error) {
	switch {
	case o.call.API == Unrecognised:
	case isPlain(o.encoding):
		return o.events.Write(p)
	default:
		o.packed = append(o.packed, p[:min(len(p), maxPacked-len(o.packed))]...)
	}
	return len(p), nil
}

// End returns the stream's usage and any error in it. It does not repeat what
// [Call.ReadHeader] found.
func (o *Observer) End(now time.Time) Reply {
	if len(o.packed) > 0 {
		// A stream that was cut short is read as far as it goes.
		err := decodeTo(&o.events, o.encoding, o.packed, maxUnpacked)
		o.partial = o.partial || len(o.packed) == maxPacked
		o.unread = err != nil
		o.packed = nil
	}
	var r Reply
	if !o.partial {
		o.call.setUsage(&r, o.used)
	}
	if o.failure != "" {
		o.call.judge(&r, parseFault(o.failure), now)
	}
	return r
}

// Unfinished reports, after [Observer.End], that the stream surely lacks the end of its answer. A gateway may
// close a stream cleanly although the server behind it has died.
func (o *Observer) Unfinished() bool {
	return o.call.API != Unrecognised && !o.finished && !o.unread && !o.events.done && !o.events.skipped
}

// endsAnswer reports an event that says why the answer ends, under a key such as finish_reason, stop_reason or
// finishReason, or that ends a Response. It runs on every event, so it parses none. The answer's own text cannot
// match, since its quotes are escaped.
func endsAnswer(event string) bool {
	_, afterKey, _ := strings.Cut(event, `eason":`)
	reason, isText := strings.CutPrefix(strings.TrimSpace(afterKey), `"`)
	if isText && !strings.HasPrefix(reason, `"`) {
		return true
	}
	return strings.Contains(event, `"response.completed"`) || strings.Contains(event, `"message_stop"`)
}

func (o *Observer) read(event string) {
	o.finished = o.finished || endsAnswer(event)
	if !strings.Contains(event, `"usage`) && !strings.Contains(event, `"error"`) {
		return
	}
	failed := false
	gjson.Parse(event).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "usage", "usageMetadata":
			if value.IsObject() {
				o.used.read(value)
				o.partial = false
			}
		case "message": // Anthropic's first event
			o.used.read(value.Get("usage"))
			o.partial = o.call.API == Messages
		case "response", "x_groq":
			o.used.read(value.Get("usage"))
			failed = failed || isError(value.Get("error"))
		case "error":
			failed = failed || isError(value)
		case "type", "object":
			failed = failed || value.Str == "error"
		}
		return true
	})
	if failed && o.failure == "" {
		o.failure = strings.Clone(event)
	}
}

// A splitter finds the outermost JSON objects in a stream, whether they are
// server-sent events, members of an array, or bare. It shortens long strings,
// so an event that holds a whole answer or an image still yields its usage.
type splitter struct {
	emit func(object string) // the string is valid only during the call

	object   []byte
	depth    int
	run      int  // the length of the current string so far
	last     byte // the byte before this one, carriage returns aside
	comment  bool
	inString bool
	escaped  bool
	dropping bool // the current character is past maxString

	done    bool // the stream has said [DONE], as OpenAI's do at their end
	skipped bool // an event was longer than maxEvent
}

func (s *splitter) Write(p []byte) (int, error) {
	for _, b := range p {
		switch {
		case b == '\r':
			continue
		case b == '\n':
			// A blank line or a broken string ends an event, however malformed it was.
			if s.inString || s.last == '\n' {
				s.reset()
			}
			s.comment = false
		case s.inString:
			if !s.escaped {
				s.inString, s.dropping = b != '"', b != '"' && s.run > maxString
			}
			s.escaped = !s.escaped && b == '\\'
			s.run++
			if !s.dropping {
				s.keep(b)
			}
		case s.depth > 0 || b == '{' && !s.comment:
			s.structure(b)
		case b == ':' && (s.last == '\n' || s.last == 0):
			s.comment = true
		case b == ']' && s.last == 'E' && !s.comment:
			s.done = true
		}
		s.last = b
	}
	return len(p), nil
}

// structure takes a byte of an object that is outside any string.
func (s *splitter) structure(b byte) {
	s.keep(b)
	switch b {
	case '"':
		s.inString, s.run = true, 0
	case '{':
		s.depth++
	case '}':
		s.depth--
		if s.depth == 0 {
			if len(s.object) < maxEvent {
				s.emit(view(s.object))
			} else {
				s.skipped = true
			}
			s.reset()
		}
	}
}

func (s *splitter) keep(b byte) {
	if len(s.object) < maxEvent {
		s.object = append(s.object, b)
	}
}

func (s *splitter) reset() {
	s.object, s.depth, s.inString, s.escaped = s.object[:0], 0, false, false
}
