// Package learn estimates a provider's limits from its replies.
//
// A [Learner] hears of the calls of every process that shares an account, in the
// order of the log, but advises only its own. So it may change in any release,
// and what it has learned may be discarded. Time is an argument, in nanoseconds.
//
// docs/learning.md derives the mechanisms, and tuning.go holds their numbers.
// Fields and embedded types are exported only so that they can be encoded.
package learn
