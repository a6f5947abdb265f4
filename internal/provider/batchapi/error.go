package batchapi

import (
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/provider"
)

// A Kind says what to do about an error.
type Kind uint8

// The kinds of error.
const (
	Temporary Kind = iota // The call may work later. If it was a creation, it may have worked already.
	Busy                  // The call was turned away for now, as when a new file is not ready.
	QueueFull             // The batch may fit once others have ended, or if it is smaller.
	TooLarge              // The batch has too many requests or bytes.
	NotFound
	Rejected // The call can never work as it is.
)

// An Error is a provider's refusal of a call or of a whole batch.
type Error struct {
	Kind Kind
	// Cause is one of package provider's, and Message the provider's own words.
	Cause, Message string
	RetryAfter     time.Duration
	// QueueTokens is the size of a full queue, if the provider says it.
	QueueTokens int
	// Line is the request at fault, from 1, or 0.
	Line int
}

func (e *Error) Error() string { return e.Message }

// ErrForeignReply reports a reply with a good status that is not what a Batch API sends.
var ErrForeignReply = errors.New("the reply is not that of a Batch API")

// KindOf returns the kind of an error of a [Client].
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return Temporary
}

var (
	queueFullText = regexp.MustCompile(`(?i)token_limit_exceeded|enqueued|queue`)
	queueSizeText = regexp.MustCompile(`(?i)limit: ([\d,]+) enqueued|enqueued token limit (?:of|is) ([\d,]+)`)
	tooLargeText  = regexp.MustCompile(`(?i)too_many_tasks|maximum_requests_exceeded|too large|larger than|` +
		`too many (?:requests in|lines)|should have (?:at most|from \d+ to) \d+ items`)
	fileNotReadyText = regexp.MustCompile(`(?i)cannot find file|file.* (?:not (?:yet )?(?:ready|processed)|pending)`)
)

func (c *Client) newError(status int, h http.Header, body []byte) *Error {
	reply := c.errors.Read(status, h, body, time.Now())
	e := &Error{Kind: Rejected, Cause: reply.Cause, Message: reply.Message, RetryAfter: reply.RetryAfter}
	switch {
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout:
		e.Kind = Temporary
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed:
		e.Kind = NotFound
	case reply.Class == provider.BadAccount:
	case queueFullText.Match(body):
		e.Kind = QueueFull
		if size := queueSizeText.FindStringSubmatch(e.Message); size != nil {
			e.QueueTokens, _ = strconv.Atoi(strings.ReplaceAll(size[1]+size[2], ",", ""))
		}
	case status == http.StatusRequestEntityTooLarge, tooLargeText.Match(body):
		e.Kind = TooLarge
	case reply.Class == provider.RateLimited, reply.Class == provider.Overloaded, fileNotReadyText.Match(body):
		e.Kind = Busy
	}
	return e
}
