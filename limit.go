package sluice

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// A Unit is what a [Limit] counts.
type Unit uint8

// The units of a [Limit].
const (
	Requests     Unit = iota // It counts calls.
	Tokens                   // It counts input and output tokens together.
	InputTokens              // It counts input tokens only.
	OutputTokens             // It counts output tokens only.
	InFlight                 // It counts permits that have not ended, and has no period.
)

var unitNames = [...]string{"requests", "tokens", "input", "output", "concurrent"}

// String returns the unit's name in the text form of a [Limit].
func (u Unit) String() string { return name(unitNames[:], u) }

// The largest values that a [Limit] or a [Request] may hold.
const (
	maxAmount = 1e15
	maxPeriod = 366 * 24 * time.Hour
)

// A Limit bounds the use of one [Unit].
//
// With no Burst it is a sliding window: no span of length Per holds more than
// N. With a Burst it is a token bucket that starts full, holds Burst and
// refills at N per Per; a Burst of 1 spaces calls evenly.
//
// A Limit reads and writes the text form described at [ParseLimit].
type Limit struct {
	N     int
	Unit  Unit
	Per   time.Duration
	Burst int

	// Model restricts the limit to calls for that model. A * in it stands for any
	// text. The models that it matches, or all if it is empty, are counted together.
	Model string
	// PerUser gives each [Request.User] a limit of this size. Calls that name
	// no user count as one user.
	PerUser bool
	// Tier restricts a per-user limit to calls with that [Request.Tier].
	Tier string
}

// Covers reports whether the limit counts the calls for a model.
func (l Limit) Covers(model string) bool {
	return (&quota.Limit{Model: l.Model}).Covers(&quota.Call{Model: model})
}

func (l Limit) validate() error {
	switch {
	case l.Unit > InFlight:
		return fmt.Errorf("unknown unit %d", l.Unit)
	case l.N < 1 || int64(l.N) > maxAmount:
		return errors.New("the amount must be between 1 and 10^15")
	case l.Burst < 0 || int64(l.Burst) > maxAmount:
		return errors.New("the burst must be between 1 and 10^15")
	case l.Unit == InFlight && (l.Per != 0 || l.Burst != 0):
		return errors.New("a limit on concurrent calls has no period and no burst")
	case l.Unit != InFlight && (l.Per < time.Millisecond || l.Per > maxPeriod):
		return errors.New("the period must be between 1ms and 366 days")
	case l.Tier != "" && !l.PerUser:
		return errors.New(`a tier needs a limit for each user, as in "20/m per user in free"`)
	case strings.ContainsFunc(l.Tier, unicode.IsSpace):
		return errors.New("a tier's name is one word")
	}
	return nil
}

// name spells an enumerated value, also one that is out of range.
func name[T ~uint8](names []string, v T) string {
	if int(v) < len(names) {
		return names[v]
	}
	return fmt.Sprintf("unknown(%d)", uint8(v))
}

// parseName reads what name wrote.
func parseName[T ~uint8](names []string, text []byte, v *T) error {
	i := slices.Index(names, string(text))
	if i < 0 {
		return fmt.Errorf("sluice: %q is not one of %q", text, names)
	}
	*v = T(i)
	return nil
}
