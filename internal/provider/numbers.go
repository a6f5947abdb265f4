package provider

import (
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	// Larger figures are junk, or a server's way to say that there is no limit.
	maxAmount = min(1e13, math.MaxInt)
	maxSpan   = 32 * day
)

// number parses a figure that is not negative, or returns -1.
func number(s string) float64 {
	if s == "" || s[0] < '0' || s[0] > '9' {
		return -1
	}
	f, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return -1
	}
	return f
}

// amount parses a count, or returns -1.
func amount(s string) int {
	f := number(s)
	if f > maxAmount {
		return -1
	}
	return int(f)
}

// span parses a bare number of units, or returns 0.
func span(s string, unit time.Duration) time.Duration {
	f := number(s) * float64(unit)
	if f < 0 || f > float64(maxSpan) {
		return 0
	}
	return time.Duration(math.Round(f))
}

// A delay is a time that a provider gave, and how far it may be from the truth.
type delay struct{ d, resolution time.Duration }

// plausible returns the delay, or none if it is past or absurd.
func plausible(d, resolution time.Duration) delay {
	if d <= 0 || d > maxSpan {
		return delay{}
	}
	return delay{d, resolution}
}

// durationDelay parses a time with units, such as "1m26.4s".
func durationDelay(s string) delay {
	if s == "" || s[len(s)-1] <= '9' {
		return delay{}
	}
	d, _ := time.ParseDuration(s)
	return plausible(d, time.Millisecond)
}

// secondsDelay parses a number of seconds, or a time with units.
func secondsDelay(s string) delay {
	if d := durationDelay(s); d.d > 0 {
		return d
	}
	if strings.Contains(s, ".") {
		return plausible(span(s, time.Second), time.Millisecond)
	}
	return plausible(span(s, time.Second), time.Second)
}
