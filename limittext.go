package sluice

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day           = 24 * time.Hour
	amountPattern = `(\d[\d_]*(?:\.\d+)?|\d{1,3}(?:,\d{3})+)([km]?)`
)

var (
	limitPattern = regexp.MustCompile(`(?i)^` + amountPattern +
		`(?:\s+([a-z]+(?: tokens)?))?` + // unit
		`(?:\s*/\s*(\d*)([a-z][\w.]*|\.[\w.]+))?` + // period
		`(?:\s+burst\s+` + amountPattern + `)?` +
		`(\s+per\s+user)?(?:\s+for\s+(\S+))?(\s+per\s+user)?$`)

	unitWords = map[string]Unit{
		"": Requests, "request": Requests, "requests": Requests, "calls": Requests,
		"token": Tokens, "tokens": Tokens,
		"input": InputTokens, "input tokens": InputTokens,
		"output": OutputTokens, "output tokens": OutputTokens,
		"concurrent": InFlight,
	}
	periodWords = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hour": time.Hour,
		"d": day, "day": day,
	}
)

// ParseLimit reads a limit in its text form:
//
//	10/s, 25/2s, 14400/d     calls in any such span (sliding window)
//	5/s burst 10             token bucket
//	250k tokens/m            also input/m and output/m; k is 1,000 and M 1,000,000
//	16 concurrent            calls in flight
//	20/m per user            one limit for each user
//	30/m for MODEL           one model only
//
// The error is a [*LimitError].
func ParseLimit(text string) (Limit, error) {
	l, err := parseLimit(strings.TrimSpace(text))
	if err == nil {
		err = l.validate()
	}
	if err != nil {
		return Limit{}, &LimitError{Limit: text, Err: err}
	}
	return l, nil
}

func parseLimit(text string) (l Limit, err error) {
	m := limitPattern.FindStringSubmatch(text)
	if m == nil {
		return l, errors.New("not in a known form")
	}
	unit, known := unitWords[strings.ToLower(m[3])]
	if !known {
		return l, fmt.Errorf("unknown unit %q", m[3])
	}
	l = Limit{Unit: unit, PerUser: m[8]+m[10] != "", Model: m[9]}
	if l.N, err = parseAmount(m[1], m[2]); err != nil {
		return l, err
	}
	if m[5] != "" {
		if l.Per, err = parsePeriod(m[4], strings.ToLower(m[5])); err != nil {
			return l, err
		}
	} else if unit != InFlight {
		return l, errors.New("the period is missing")
	}
	if m[6] != "" {
		l.Burst, err = parseAmount(m[6], m[7])
	}
	return l, err
}

func parseAmount(digits, suffix string) (int, error) {
	exponent := map[string]string{"k": "e3", "m": "e6"}[strings.ToLower(suffix)]
	n, ok := new(big.Rat).SetString(strings.NewReplacer("_", "", ",", "").Replace(digits) + exponent)
	if !ok || !n.IsInt() || n.Sign() == 0 || n.Num().Cmp(big.NewInt(math.MaxInt)) > 0 {
		return 0, fmt.Errorf("%s%s is not a whole number from 1 to 10^15", digits, suffix)
	}
	return int(n.Num().Int64()), nil
}

func parsePeriod(count, word string) (time.Duration, error) {
	unit, known := periodWords[word]
	if known && count == "" {
		return unit, nil
	}
	if n, err := strconv.Atoi(count); known && err == nil && time.Duration(n) <= maxPeriod/unit {
		return time.Duration(n) * unit, nil
	}
	d, err := time.ParseDuration(count + word)
	if err != nil {
		return 0, fmt.Errorf("%q is not a period from 1ms to 366d", count+word)
	}
	return d, nil
}

// String returns the text form, which [ParseLimit] reads back.
func (l Limit) String() string {
	text := formatAmount(l.N)
	if l.Unit != Requests {
		text += " " + l.Unit.String()
	}
	if l.Per != 0 {
		text += "/" + formatPeriod(l.Per)
	}
	if l.Burst != 0 {
		text += " burst " + formatAmount(l.Burst)
	}
	if l.PerUser {
		text += " per user"
	}
	if l.Model != "" {
		text += " for " + l.Model
	}
	return text
}

func formatAmount(n int) string {
	switch {
	case n >= 1e6 && n%1e6 == 0:
		return strconv.Itoa(n/1e6) + "M"
	case n >= 1e4 && n%1e3 == 0:
		return strconv.Itoa(n/1e3) + "k"
	}
	return strconv.Itoa(n)
}

func formatPeriod(d time.Duration) string {
	for _, word := range []string{"d", "h", "m", "s", "ms"} {
		if unit := periodWords[word]; d == unit {
			return word
		} else if d%unit == 0 {
			return strconv.FormatInt(int64(d/unit), 10) + word
		}
	}
	return d.String()
}

// MarshalText implements [encoding.TextMarshaler].
func (l Limit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (l *Limit) UnmarshalText(text []byte) (err error) {
	*l, err = ParseLimit(string(text))
	return err
}
