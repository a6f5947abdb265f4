package buy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
)

// maxRaw is the most of a reply that is kept with a failure.
const maxRaw = 64 << 10

// CauseAttachment is the cause of a row whose file is missing, too large or of a kind that cannot be sent.
const CauseAttachment = "attachment"

// CauseUnreadable is the cause of a row that is a file whose text cannot be read.
const CauseUnreadable = "unreadable"

// An AccountError reports a reply that says that no call to a target can work.
type AccountError struct {
	Target, Cause, Message string
}

func (e *AccountError) Error() string {
	return fmt.Sprintf("the provider turns all calls away (%s): %s", e.Cause, e.Message)
}

// A WaitError reports a pause or an outage that is too long to sit out.
type WaitError struct {
	Message string
	// Learned is set if the wait rests on what was learned of the provider, which may be out of date.
	Learned bool
}

func (e *WaitError) Error() string { return e.Message }

// A PackError reports that packing clearly changes answers.
type PackError struct {
	Size, Checked int
	// Changed is the estimated share of answers, and Low and High are the ends of its 95% interval.
	Changed, Low, High float64
}

func (e *PackError) Error() string {
	return fmt.Sprintf("packs of %d change about %.0f%% of the answers (%.0f%% to %.0f%%, from %d rows asked again alone)",
		e.Size, 100*e.Changed, 100*e.Low, 100*e.High, e.Checked)
}

// failure describes a failed attempt, without secrets.
func (c *Config) failure(cause, message string, body []byte, permanent bool) *engine.Failure {
	// Cutting first bounds the work. The excess leaves room for a secret that the second cut would split.
	raw := c.Secrets.Redact(string(body[:min(len(body), 2*maxRaw)]))
	return &engine.Failure{
		Cause: cause, Message: c.Secrets.Redact(strings.TrimPrefix(message, "sluice: ")),
		Raw: []byte(raw[:min(len(raw), maxRaw)]), Permanent: permanent,
	}
}

// waitError describes a wait that is too long, with what the provider last said.
func (t *target) waitError(cause error) *WaitError {
	t.mu.Lock()
	defer t.mu.Unlock()
	message := strings.TrimPrefix(cause.Error(), "sluice: ")
	if t.message != "" {
		message += "; the provider said: " + t.message
	}
	long, held := errors.AsType[*sluice.WaitError](cause)
	learned := held && (long.Hold.Cause == sluice.Paused || long.Hold.Source != sluice.Declared)
	return &WaitError{Message: t.config.Secrets.Redact(message), Learned: learned}
}
