package monitor

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/dustin/go-humanize/english"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/send"
)

const (
	maxLabelBytes = 120
	// maxLoggedName is the longest user or tier that the transport takes.
	maxLoggedName = 256
	// noticeableHold is the least wait whose end is worth telling. At a steady pace it would only flicker.
	noticeableHold = 5 * time.Second
)

// shorten bounds a name and makes it valid UTF-8, as Prometheus requires. A long name keeps whole characters, and a
// hash that tells it from others like it.
func shorten(name string, maxBytes int) string {
	if len(name) <= maxBytes {
		return strings.ToValidUTF8(name, "\uFFFD")
	}
	suffix := fmt.Sprintf("…%08x", uint32(xxhash.Sum64String(name)))
	return strings.ToValidUTF8(name[:maxBytes-len(suffix)], "") + suffix
}

func label(name string) string { return shorten(name, maxLabelBytes) }

// waitSentence says how many calls wait, for what and until when.
func waitSentence(w sluice.WaitStatus) string {
	subject := english.Plural(w.Waiting, "call is", "calls are") + " waiting "
	end := "; the next goes in "
	if w.Waiting == 0 {
		subject, end = "A new call would wait ", "; there is room again in "
	}
	if w.Hold.Wait < noticeableHold {
		return subject + waitsFor(w.Hold) + "."
	}
	return subject + waitsFor(w.Hold) + end + spell(w.Hold.Wait) + "."
}

// waitsFor completes the words "A call is waiting".
func waitsFor(hold sluice.Hold) string {
	switch {
	case hold.Cause == sluice.AtLimit:
		return "for the limit of " + describe(hold.Limit)
	case hold.Cause == sluice.Paused && hold.Limit.N > 0:
		return "for the provider's limit of " + describe(hold.Limit)
	case hold.Cause == sluice.Paused, hold.Cause == sluice.Outage:
		return "for the provider to take calls again"
	case hold.Cause == sluice.Ramping:
		return "for the pace to rise"
	case hold.Cause == sluice.Yielding:
		return "behind the calls of another process"
	case hold.Cause == sluice.StoreDown:
		return "for the shared store"
	}
	return "behind other calls"
}

// describe names a limit as providers do: with its unit, and with no word of its one model or of a burst that
// equals the limit.
func describe(l sluice.Limit) string {
	if !isPattern(l.Model) {
		l.Model = ""
	}
	if l.Burst == l.N {
		l.Burst = 0
	}
	if l.Unit == sluice.Requests {
		return strings.Replace(l.String(), "/", " requests/", 1)
	}
	return l.String()
}

// isPattern reports whether a limit's model stands for several.
func isPattern(model string) bool { return strings.Contains(model, "*") }

// words returns the headline for a kind of error, whom it befalls, and what befell them.
func (k errorKey) words() (headline, noun, verb string) {
	got := fmt.Sprint("got ", k.status)
	switch {
	case k.result == Refused:
		return "The proxy refuses calls", "call", got
	case k.result == Unsent:
		return "Sluice turns calls away", "call", got + " from Sluice"
	case k.result == GaveUp:
		return "Callers give up", "caller", "hung up while waiting"
	case k.cause == causeSilence:
		return hangHeadline, "caller", "hung up while the provider was silent"
	case k.result == Abandoned:
		return "Callers give up", "caller", "hung up before the answer ended"
	case k.cause == send.CauseBrokenStream:
		return "Streams break off", "stream", "broke off"
	case k.status == 0:
		return "The provider gives no reply", "call", "got no reply"
	case k.result == Rejected:
		return "The provider rejects calls", "call", got
	case k.result == Throttled, k.status == http.StatusTooManyRequests:
		return "The provider refuses calls", "call", got
	}
	return "The provider is failing", "call", got
}

// spell gives a duration in its two largest units, such as "3 h 20 min".
func spell(d time.Duration) string {
	d = d.Round(time.Second)
	switch {
	case d >= time.Hour:
		d = d.Round(time.Minute)
		return strings.TrimSuffix(fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute), " 0 min")
	case d >= 2*time.Minute:
		return fmt.Sprintf("%d min", d.Round(time.Minute)/time.Minute)
	}
	return fmt.Sprintf("%d s", d/time.Second)
}

// endSentence gives a full stop to text that ends in a message, which may be empty or have one already.
func endSentence(text string) string {
	return strings.Replace(strings.TrimRight(text, ".: ")+".", "….", "…", 1)
}
