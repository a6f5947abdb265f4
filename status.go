package sluice

import (
	"fmt"
	"time"
)

// A Snapshot describes a [Limiter] at one moment.
type Snapshot struct {
	Account string `json:"account"`
	// Waiting counts this limiter's waiting calls.
	Waiting int `json:"waiting"`
	// OldestWait is how long the first of them to arrive has waited.
	OldestWait time.Duration `json:"oldest_wait_ns"`
	// InFlight counts the open permits of all who share the account.
	InFlight int `json:"in_flight"`
	// Hold is what keeps the first waiting call back.
	Hold Hold `json:"hold,omitzero"`
	// Limits lists declared limits first, then learned ones by model.
	Limits []LimitStatus `json:"limits"`
	// Models lists, by name, the models that have waiting calls or that
	// something was learned about.
	Models []ModelStatus `json:"models"`
	// Queue groups this limiter's waiting calls. It lists the 20 largest groups, and of equal ones the oldest.
	Queue []QueueStatus `json:"queue"`
	// Members lists, by name, the limiters that have used the account in the last minute.
	Members []MemberStatus `json:"members"`
}

// A QueueStatus describes the calls that one user has waiting for one model at one priority.
type QueueStatus struct {
	Model    string `json:"model"`
	User     string `json:"user"`
	Priority int    `json:"priority"`
	Waiting  int    `json:"waiting"`
	// Tier, OldestWait and Hold are those of the first of the calls.
	Tier       string        `json:"tier"`
	OldestWait time.Duration `json:"oldest_wait_ns"`
	Hold       Hold          `json:"hold,omitzero"`
}

// A WaitStatus describes the calls of one model that wait for the same thing.
type WaitStatus struct {
	// Hold is that of the call that will go first.
	Hold       Hold          `json:"hold,omitzero"`
	Waiting    int           `json:"waiting"`
	OldestWait time.Duration `json:"oldest_wait_ns"`
}

// A MemberStatus describes one of the limiters that share an account.
type MemberStatus struct {
	// Name is its [Config.Name].
	Name string `json:"name"`
	// Self marks the limiter that took the snapshot.
	Self     bool `json:"self"`
	InFlight int  `json:"in_flight"`
	Waiting  int  `json:"waiting"`
	// Model and Priority are those of the last call that it asked the store for.
	Model    string `json:"model"`
	Priority int    `json:"priority"`
	// Hold names the limit that another limiter's calls wait for, if one is nearly spent.
	Hold Hold `json:"hold,omitzero"`
	// Calls and Tokens are what it has been charged since it joined the account. The tokens of a call count once
	// it has ended.
	Calls  int `json:"calls"`
	Tokens int `json:"tokens"`
	// Idle is the time since another limiter was last heard of.
	Idle time.Duration `json:"idle_ns"`
}

// A LimitStatus describes one limit at one moment.
type LimitStatus struct {
	Limit  Limit  `json:"limit"`
	Source Source `json:"source"`
	// Remaining is what could be spent now. In a [Snapshot], a per-user limit
	// shows what a new user could spend.
	Remaining int `json:"remaining"`
	// Reset is the time until Remaining next grows. It is zero if nothing is
	// spent, or if only the end of a permit frees any.
	Reset time.Duration `json:"reset_ns"`
	// Share is the part, from 0 to 1, of what the limit has offered that was
	// spent. It counts from when a limiter last joined the account, and includes
	// what was spent by then.
	Share float64 `json:"share"`
}

// A ModelStatus describes one model in a [Snapshot].
type ModelStatus struct {
	Name     string `json:"name"`
	Waiting  int    `json:"waiting"`
	InFlight int    `json:"in_flight"`
	// OldestWait is how long the first of its waiting calls to arrive has waited.
	OldestWait time.Duration `json:"oldest_wait_ns"`
	// Hold is what keeps the model's first waiting call back or, if none
	// waits, a pause that is in force.
	Hold Hold `json:"hold,omitzero"`
	// Waits divides all its waiting calls by what they wait for, the largest part first.
	Waits []WaitStatus `json:"waits,omitempty"`
	// Charging is how the provider is now believed to charge.
	Charging Charging `json:"charging"`
	// MeanOutput is the recent length of an answer, in tokens.
	MeanOutput int `json:"mean_output"`
}

// A Source says how a limit is known.
type Source uint8

// The sources of a limit.
const (
	Declared    Source = iota // It was given in [Config.Limits].
	FromHeaders               // The provider states it with its answers.
	FromRefusal               // The provider stated it when it refused a call.
	Probed                    // It was inferred from refusals that state nothing.
)

var sourceNames = [...]string{"declared", "headers", "refusal", "probed"}

func (s Source) String() string { return name(sourceNames[:], s) }

// MarshalText implements [encoding.TextMarshaler].
func (s Source) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Source) UnmarshalText(text []byte) error { return parseName(sourceNames[:], text, s) }

// A Hold says why a call cannot go now. The zero value means that it can.
type Hold struct {
	Cause Cause `json:"cause"`
	// Limit and Source are set if the cause is [AtLimit], and for a pause whose
	// limit the provider named.
	Limit  Limit  `json:"limit,omitzero"`
	Source Source `json:"source"`
	// Wait is how long the hold lasts unless a permit ends or a limit changes
	// first. It is zero if only such an event can end the hold.
	Wait time.Duration `json:"wait_ns"`
}

// A Cause is the kind of a [Hold].
type Cause uint8

// The causes of a [Hold].
const (
	NotHeld   Cause = iota
	AtLimit         // A limit has no room.
	Paused          // The provider refused a call.
	Outage          // The provider is failing; single calls test it.
	Ramping         // The rate is still rising towards the limits.
	Yielding        // A call of another process goes first.
	StoreDown       // The shared store cannot be reached.
)

var causeNames = [...]string{"none", "limit", "paused", "outage", "ramping", "yielding", "store"}

func (c Cause) String() string { return name(causeNames[:], c) }

// MarshalText implements [encoding.TextMarshaler].
func (c Cause) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (c *Cause) UnmarshalText(text []byte) error { return parseName(causeNames[:], text, c) }

// String describes the hold in a clause fit to show to a person.
func (h Hold) String() string {
	var text string
	switch h.Cause {
	case NotHeld:
		return "nothing holds calls back"
	case AtLimit:
		text = fmt.Sprintf("at the limit %v (%v)", h.Limit, h.Source)
	case Paused:
		text = "paused by the provider"
		if h.Limit.N > 0 {
			text += fmt.Sprintf(" at its limit %v", h.Limit)
		}
	case Outage:
		text = "the provider is failing; probing with one call"
	case Ramping:
		text = "speeding up"
	case Yielding:
		text = "calls of another process go first"
	case StoreDown:
		text = "the shared store cannot be reached"
	}
	if h.Wait >= time.Second {
		text += fmt.Sprintf(", %v to go", h.Wait.Round(time.Second))
	}
	return text
}

var outcomeNames = [...]string{"accepted", "failed", "throttled", "overloaded", "timed out", "down", "rejected"}

func (o Outcome) String() string { return name(outcomeNames[:], o) }
