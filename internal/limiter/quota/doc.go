// Package quota is the state of one account that all its processes agree on:
// the declared limits and their spend, the open permits, and who waits.
//
// Processes share the state by replaying one log (see [State.Replay]). Each
// decision is a comparison of integers, so the same records give the same
// decisions in every build and on every processor. What a process has learned
// about the provider stays outside, in package learn, and reaches the log only
// as the figures of an [Admission]: a cost, a wait and a [Guard].
//
// Time is an argument, in nanoseconds. A State is not safe for concurrent use.
//
// # Compatibility
//
// Records and snapshots are a version byte followed by numbered fields, and a
// reader skips the fields and operations that it does not know. A release may
// thus add information freely. Any change to a decision needs a new [Version];
// the golden log in testdata fails without one.
package quota

import "time"

const (
	millisecond = int64(time.Millisecond)
	second      = int64(time.Second)
	minute      = int64(time.Minute)
	hour        = int64(time.Hour)
)
