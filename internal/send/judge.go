package send

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
)

const (
	// A call may find the server full this often before that counts as a failure.
	freeOverloads = 3
	// Its refusals may weigh freeRefusals while others are answered. Even where a quarter of all calls are refused
	// at random, that befalls under one in a million. Below luckyRefusals, they are no sign that the call is the cause.
	freeRefusals, luckyRefusals = 10, 4
	// With no other call to go by, its overloads and refusals pass for the provider's trouble this long.
	loneTrouble = 2 * time.Minute
	// Trouble is logged if it lasts this long, or is announced to.
	noticeable = 5 * time.Second
)

// A blame says whose fault a failure is.
type blame uint8

const (
	blameCall     blame = iota
	blameProvider       // Any call would have failed.
	blamePending        // It takes a later call to tell.
	blameUnknown        // The wait for that call, or for the reply itself, was cancelled.
)

// A verdict is what an attempt means for the quota and the call.
type verdict struct {
	// outcome is what the limiter is told.
	outcome sluice.Outcome
	blame   blame
	// final is set if another attempt is of no use or not safe.
	final bool
	// free is set if the attempt does not count towards MaxAttempts.
	free bool
	// lasted is how long the provider has refused or failed all calls.
	lasted time.Duration
}

// outcome is what the attempt by itself says about the provider.
func (a *attempt) outcome() sluice.Outcome {
	status := a.status()
	uncharged := status == http.StatusTooManyRequests || status == http.StatusRequestEntityTooLarge
	switch class := a.reply.Class; {
	case errors.As(a.err, new(*TimeoutError)):
		return sluice.TimedOut
	case errors.Is(a.err, ErrReplyTooLarge), a.isControl && status == http.StatusNotImplemented:
		return sluice.Accepted // The server is working.
	case a.err != nil:
		return sluice.Failed
	case class == provider.BadAccount, class == provider.BadCall && uncharged:
		return sluice.Rejected
	}
	return a.reply.Feedback().Outcome
}

// judge tells the limiter and the breaker about the attempt, and ends its permit unless the body is still open.
func (a *attempt) judge(ctx context.Context, choices []*Call) verdict {
	v := verdict{outcome: sluice.Failed, blame: blameUnknown, final: true}
	now := time.Now()
	switch {
	case a.mayBeRefusedForItsShape():
		v.blame = blameCall // The limiter would take it for a limit, and slow down for hours.
	case a.err == nil || ctx.Err() == nil:
		v = a.judgeAtOnce(now, len(choices) > 1)
	}
	a.message = a.reply.Message
	a.report(v.outcome)
	if !a.open {
		a.end(v.outcome)
	}
	a.breaker.leave()
	if v.blame == blamePending {
		a.awaitEvidence(ctx, &v, now, choices)
	}
	refused := v.outcome == sluice.Throttled || a.status() == http.StatusTooManyRequests
	// A request that is not understood may have had an effect, unless its sender vouches for it by a control.
	risky := a.Info.API == provider.Unrecognised && a.Control == nil && !refused
	// A job must put on record what a failed attempt has used, so it sends that call again itself.
	billed := a.Control != nil && a.reply.UsageKnown
	v.final = v.final || !a.repeatable() || risky || billed
	return v
}

// judgeAtOnce goes by what the breaker knows now.
func (a *attempt) judgeAtOnce(now time.Time, hasAlternative bool) verdict {
	v := verdict{outcome: a.outcome()}
	b := a.breaker
	// A firewall may turn one text away with a 403 or a 404, or it may turn away all.
	blocked := a.reply.Cause == provider.CauseForbidden || a.reply.Cause == provider.CauseWrongPath
	noSuchMethod := a.Request.Method == http.MethodHead && a.reply.Cause == provider.CauseWrongPath
	recovered, notice := false, false

	b.mu.Lock()
	switch {
	case blocked && a.isControl && !noSuchMethod:
		v.final = true
		b.refuted, b.blocked = a.sent, a.sent
	case blocked && a.Control != nil:
		v.blame, v.final = blamePending, true
		b.troubledLocked(a.sent, now, 0)
		b.trouble.failures++
	case v.outcome == sluice.Accepted, v.outcome == sluice.Rejected && a.isControl:
		v.final = true
		recovered = b.succeededLocked(a.sent, now)
		if a.history != nil {
			b.redeemedAt = now
		}
		if len(b.histories) > 0 {
			delete(b.histories, a.fingerprint())
		}
	case v.outcome == sluice.Rejected:
		v.final = true
	default:
		v.lasted = b.troubledLocked(a.sent, now, a.reply.RetryAfter)
		b.cameBackLocked(a, v.outcome, now)
		if v.outcome == sluice.Throttled {
			a.judgeRefusalLocked(&v, now)
		} else {
			a.judgeFailureLocked(&v, now, hasAlternative)
		}
		b.latest = a.history
		pausesAll := v.outcome == sluice.Throttled || v.outcome == sluice.Down
		notice = pausesAll && !b.trouble.logged && v.lasted+a.reply.RetryAfter >= noticeable
		b.trouble.logged = b.trouble.logged || notice
	}
	b.mu.Unlock()

	if notice {
		a.Sender.logger().Warn("the provider turns calls away; waiting", a.logAttrs("retry_after", a.reply.RetryAfter)...)
	} else if recovered {
		a.Sender.logger().Info("the provider answers again", "account", a.account.name, "model", a.Info.Model)
	}
	return v
}

// judgeRefusalLocked keeps others from slowing down for a call that alone is refused. If it is wrong about
// that, the next call will meet the limit and say so.
func (a *attempt) judgeRefusalLocked(v *verdict, now time.Time) {
	h := a.history
	// No other call has come back since this one last did, and the wait that it is asked for is short.
	twiceInARow := h == a.breaker.latest && a.reply.RetryAfter < noticeable
	singledOut := !a.namesLimit() && (h.overtaken >= luckyRefusals || h.overtaken > 0 && twiceInARow)
	outOfPatience := singledOut && now.Sub(h.counted) >= a.lonePatience()
	v.free = h.overtaken <= freeRefusals && !outOfPatience
	if singledOut || !v.free {
		v.outcome = sluice.Failed
	}
}

func (a *attempt) lonePatience() time.Duration { return min(loneTrouble, a.Sender.config.MaxWait) }

// judgeFailureLocked decides whether the call or the provider is at fault, or leaves that to a later call.
func (a *attempt) judgeFailureLocked(v *verdict, now time.Time, hasAlternative bool) {
	b, h := a.breaker, a.history
	overloaded := v.outcome == sluice.Overloaded
	suspected := b.failedLocked(h, a.sent, now, overloaded)
	if overloaded {
		alone := h.overtaken == 0 && now.Sub(h.first) < a.lonePatience()
		v.free = h.failures <= freeOverloads || alone
	}
	// What has never worked is more likely set up wrongly, unless it says that it is busy.
	plausible := overloaded || !b.answered.IsZero()

	var down bool
	switch {
	case a.isControl:
		down = plausible || a.patient
		b.refuted, b.trouble.open = a.sent, down
		v.final = true
	case a.Control != nil:
		down = b.trouble.open
		a.blameByControlLocked(v, suspected, hasAlternative)
	case suspected && plausible:
		// With no control call, the run of failures is all the evidence there is. Only what was most likely not
		// billed is then repeated for free, and only a plain failure pauses the other calls.
		v.free = v.free || overloaded || a.unsent() || a.status() >= http.StatusInternalServerError
		down = v.outcome != sluice.TimedOut && a.status() != http.StatusOK
	}
	switch {
	case down:
		v.outcome = sluice.Down
	case h == b.latest: // Two in a row are a sign of load only if they are different calls.
		v.outcome = sluice.Failed
	}
}

// blameByControlLocked decides whether a job's failure is to wait for the evidence of a later call.
func (a *attempt) blameByControlLocked(v *verdict, suspected, hasAlternative bool) {
	b := a.breaker
	// One failure among answers is nothing to wait for, if the call can afford to be blamed for it.
	isolated := a.CanSpareAttempt && b.trouble.failures == 1 && !b.answered.IsZero()
	switch {
	case b.trouble.open && hasAlternative: // Another target will show soon enough whether the call can work.
		v.blame, v.free = blameProvider, true
	case b.trouble.open, suspected, !v.free && !isolated:
		v.blame = blamePending
	}
}

// namesLimit reports whether the reply says which limit refuses the call.
func (a *attempt) namesLimit() bool {
	return slices.ContainsFunc(a.reply.Readings, func(r sluice.Reading) bool { return r.Refusing })
}

// mayBeRefusedForItsShape reports whether the attempt got a 429 that its caller is to look into.
func (a *attempt) mayBeRefusedForItsShape() bool {
	return a.ReturnRefusals && a.status() == http.StatusTooManyRequests && !a.namesLimit()
}
