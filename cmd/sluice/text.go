package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/sluice/sluice"
)

const standardStream = "-"

var sourcePhrases = map[sluice.Source]string{
	sluice.Declared: "declared", sluice.FromHeaders: "from headers",
	sluice.FromRefusal: "from a refusal", sluice.Probed: "found by probing",
}

// limitText is a limit as providers state it: a bucket that holds one period's worth needs no word about its burst.
func limitText(l sluice.Limit) string {
	if l.Burst == l.N {
		l.Burst = 0
	}
	return l.String()
}

func number(n int) string { return humanize.Comma(int64(n)) }

func count(n int, noun string) string { return english.Plural(n, noun, "") }

// roughly gives a duration no more digits than a person wants.
func roughly(d time.Duration) string {
	switch {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%.1f days", d.Hours()/24)
	case d >= time.Hour:
		return strings.Replace(strings.TrimSuffix(d.Round(time.Minute).String(), "0s"), "h0m", "h", 1)
	case d >= time.Minute:
		return strings.Replace(d.Round(time.Second).String(), "m0s", "m", 1)
	}
	return fmt.Sprintf("%.1fs", d.Seconds())
}

// shellWord quotes a path for a command that the user may paste.
func shellWord(path string) string {
	if !strings.ContainsAny(path, " \t\n\"'$`&|;<>()*?[]{}#!~") {
		return path
	}
	return fmt.Sprintf("'%s'", strings.ReplaceAll(path, "'", `'\''`))
}

// money writes an amount with the digits that a person wants.
func money(amount float64) string {
	if amount < 1 {
		return fmt.Sprintf("%.4f", amount)
	}
	return fmt.Sprintf("%.2f", amount)
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
