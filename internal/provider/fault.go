package provider

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

const (
	maxFaultLen   = 64 << 10 // of an error body, only this much is read
	maxMessageLen = 600
)

// Ellipsis ends a message that was cut short.
const Ellipsis = "…"

// A fault is an error in any provider's shape. Its strings are part of the body.
type fault struct {
	status  int          // the response's or, inside a 200, the one that the error stands for
	header  http.Header  // nil inside a 200, whose headers say nothing about the error
	object  gjson.Result // the error object
	flat    bool         // the body itself is the error object, and says so
	message string
	codes   []string // its type, code and the like
}

// statusOfCode gives the status that an error inside a 200 stands for.
var statusOfCode = map[string]int{
	"invalid_request_error": 400, "invalid_prompt": 400, "context_length_exceeded": 400,
	"authentication_error": 401, "billing_error": 402, "permission_error": 403, "not_found_error": 404,
	"request_too_large":   413,
	"rate_limit_exceeded": 429, "rate_limit_error": 429, "rate_limited": 429, "too_many_requests": 429,
	"RateLimitReached": 429, "RESOURCE_EXHAUSTED": 429,
	"overloaded_error": 503, "server_is_overloaded": 503, "UNAVAILABLE": 503, "timeout_error": 504,
}

var rateLimitWords = regexp.MustCompile(`(?i)\brate[ _-]?limit|too[ _-]?many[ _-]?requests|\bthrottl(ed|ing)`)

var codePaths = []string{"status_code", "code", "type", "status", "details.error_code", "metadata.limit_source"}

func parseFault(body string) fault {
	body = body[:min(len(body), maxFaultLen)]
	root := gjson.Parse(body)
	if root.IsArray() {
		root = root.Get("0")
	}
	f := fault{status: http.StatusInternalServerError}
	if !root.IsObject() {
		f.message = pageText(body)
		return f
	}
	f.object = root
	f.flat = root.Get("object").Str == "error" || root.Get("type").Str == "error" || root.Get("message").Str != ""
	for _, path := range [...]string{"error", "response.error", "x_groq.error"} {
		if e := root.Get(path); e.Str != "" {
			f.message = e.Str
		} else if isError(e) {
			f.object = e
		}
	}
	e := f.object
	f.message = cmp.Or(e.Get("message").String(), f.message, e.Get("detail").String())
	if raw := e.Get("metadata.raw").Str; raw != "" { // what OpenRouter heard from upstream
		f.message += ": " + raw
	}
	for _, path := range codePaths {
		if code := e.Get(path).String(); code != "" {
			f.codes = append(f.codes, code)
		}
	}
	f.status = cmp.Or(f.codedStatus(), f.wordedStatus(), f.status)
	return f
}

// codedStatus returns the status that the error's codes stand for, or 0.
func (f fault) codedStatus() int {
	for _, code := range f.codes { // the earlier are the more exact
		if n := amount(code); n >= 400 && n < 600 {
			return n
		}
		if status, known := statusOfCode[code]; known {
			return status
		}
	}
	return 0
}

// wordedStatus returns the status that the words of an error with no known code stand for, or 0.
func (f fault) wordedStatus() int {
	if rateLimitWords.MatchString(f.message) || slices.ContainsFunc(f.codes, rateLimitWords.MatchString) {
		return http.StatusTooManyRequests
	}
	return statusOfCode[f.message]
}

// pageText returns the title of an HTML page, or other text as it is.
func pageText(body string) string {
	if !strings.HasPrefix(strings.TrimSpace(body), "<") {
		return body
	}
	_, title, _ := strings.Cut(body, "<title>")
	title, _, _ = strings.Cut(title, "<")
	return title
}

// Tidy makes a provider's text fit to show: a short copy on one line, with no control codes and no key.
func (c Call) Tidy(text string) string {
	text = strings.ToValidUTF8(c.Account.Redact(text), "\uFFFD")
	if len(text) > maxMessageLen {
		text = strings.ToValidUTF8(text[:maxMessageLen], "") + Ellipsis
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) })
	return strings.Clone(strings.Join(words, " "))
}
