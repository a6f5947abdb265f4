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
	day         = 24 * time.Hour
	userPattern = `(?:\s+per\s+(?P<user>user)(?:\s+in\s+(?P<tier>\S+))?)?`
)

func amountPattern(name string) string {
	return `(?P<` + name + `>\d[\d_]*(?:\.\d+)?|\d{1,3}(?:,\d{3})+)(?P<` + name + `Suffix>[km]?)`
}

var (
	limitPattern = regexp.MustCompile(`(?i)^` + amountPattern("amount") +
		`(?:\s+(?P<unit>[a-z]+(?: tokens)?))?` +
		`(?:\s*/\s*(?P<periods>\d*)(?P<period>[a-z][\w.]*|\.[\w.]+))?` +
		`(?:\s+burst\s+` + amountPattern("burst") + `)?` +
		userPattern + `(?:\s+for\s+(?P<model>\S+))?` + userPattern + `$`)

	// abbreviationPattern matches the start of a limit as providers write it, such as "30 rpm" or "8k TPM".
	abbreviationPattern = regexp.MustCompile(`(?i)^([\d_.,]+[km]?)\s*(r|t|it|ot)p([smhd])\b`)
	abbreviatedUnits    = map[string]Unit{"r": Requests, "t": Tokens, "it": InputTokens, "ot": OutputTokens}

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
//	20/m per user in free    the same, for the users of one tier
//	30/m for MODEL           one model only; gpt-4* counts all that match together
//	30 rpm, 8k tpm           as providers write it; also rps, rpd, tpd, itpm, otpm and so on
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

// MustParseLimit is like [ParseLimit], but panics on an error. It is for limits that are written in the program.
func MustParseLimit(text string) Limit {
	l, err := ParseLimit(text)
	if err != nil {
		panic(err)
	}
	return l
}

func parseLimit(text string) (l Limit, err error) {
	if short := abbreviationPattern.FindStringSubmatch(text); short != nil {
		unit := abbreviatedUnits[strings.ToLower(short[2])]
		text = fmt.Sprintf("%s %v/%s%s", short[1], unit, short[3], text[len(short[0]):])
	}
	match := limitPattern.FindStringSubmatch(text)
	if match == nil {
		return l, errors.New("not in a known form")
	}
	part := map[string]string{}
	for i, name := range limitPattern.SubexpNames() {
		if name != "" && match[i] != "" && part[name] != "" {
			return l, errors.New(`it says "per user" twice`)
		}
		part[name] += match[i]
	}
	unit, known := unitWords[strings.ToLower(part["unit"])]
	if !known {
		return l, fmt.Errorf("unknown unit %q", part["unit"])
	}
	l = Limit{Unit: unit, PerUser: part["user"] != "", Tier: part["tier"], Model: part["model"]}
	l.N, err = parseAmount(part["amount"], part["amountSuffix"])
	if err == nil && part["period"] != "" {
		l.Per, err = parsePeriod(part["periods"], strings.ToLower(part["period"]))
	} else if err == nil && unit != InFlight {
		err = errors.New("the period is missing")
	}
	if err == nil && part["burst"] != "" {
		l.Burst, err = parseAmount(part["burst"], part["burstSuffix"])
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
	n, err := strconv.Atoi(count)
	if known && err == nil && time.Duration(n) <= maxPeriod/unit {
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
	if l.Tier != "" {
		text += " in " + l.Tier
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
		unit := periodWords[word]
		if d == unit {
			return word
		}
		if d%unit == 0 {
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
