package monitor

import (
	"fmt"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/dustin/go-humanize/english"

	"github.com/sluice/sluice"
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

// title names a kind of error.
func (k errorKey) title() string {
	switch {
	case k.result == GaveUp:
		return "Hung up while waiting"
	case k.cause == causeSilence:
		return "Hung up on a silent provider"
	case k.result == Abandoned:
		return "Hung up before the answer ended"
	case k.result >= Unsent:
		return fmt.Sprintf("%d from Sluice (%s)", k.status, k.cause)
	case k.status == 0:
		return fmt.Sprintf("No reply from the provider (%s)", k.cause)
	case k.cause == "":
		return fmt.Sprintf("%d from the provider", k.status)
	}
	return fmt.Sprintf("%d from the provider (%s)", k.status, k.cause)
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

func plural(n int, noun string) string { return english.Plural(n, noun, "") }

func endSentence(text string) string {
	if strings.HasSuffix(text, "…") {
		return text
	}
	return strings.TrimSuffix(text, ".") + "."
}
