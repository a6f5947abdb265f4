package xlsx

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/job/internal/data/table"
)

// A numberFormat is as much of a cell's format as changes what a number means.
// Rounding, currency signs and the like only change how it looks.
type numberFormat struct {
	date, clock, elapsed bool
	mask                 string // such as 000-0000, for codes with leading zeros
}

func builtInFormat(id int) numberFormat {
	switch {
	case id == 46:
		return numberFormat{elapsed: true}
	case id == 22:
		return numberFormat{date: true, clock: true}
	case id >= 18 && id <= 21, id == 32, id == 33, id == 45, id == 47:
		return numberFormat{clock: true}
	case id >= 14 && id <= 17, id >= 27 && id <= 36, id >= 50 && id <= 58, id >= 71 && id <= 81:
		return numberFormat{date: true}
	}
	return numberFormat{}
}

var (
	formatLiterals = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]]*\]|general`)
	formatElapsed  = regexp.MustCompile(`\[(?:h+|m+|s+)\]`)
	formatMask     = regexp.MustCompile(`^0[-0 ]*0$`)
	formatQuoting  = strings.NewReplacer(`\`, "", `"`, "")
)

func parseNumberFormat(code string) numberFormat {
	if mask := formatQuoting.Replace(code); formatMask.MatchString(mask) {
		return numberFormat{mask: mask}
	}
	code = strings.ToLower(code)
	bare := formatLiterals.ReplaceAllString(code, "")
	clock := strings.ContainsAny(bare, "hs")
	return numberFormat{
		date:    strings.ContainsAny(bare, "yd") || strings.Contains(bare, "m") && !clock,
		clock:   clock,
		elapsed: formatElapsed.MatchString(code),
	}
}

// cell returns the value of a number that a workbook stores as text.
func (f numberFormat) cell(stored string, date1904 bool) table.Cell {
	n, err := strconv.ParseFloat(stored, 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return table.Cell{Kind: table.Text, Value: stored}
	}
	const lastDay = 2_958_465 // 31 December 9999
	if (f.date || f.clock || f.elapsed) && n >= 0 && n < lastDay+1 {
		kind := table.Time
		if f.elapsed {
			kind = table.Text // A duration such as 36:00:00 is no time of day.
		}
		return table.Cell{Kind: kind, Value: f.time(n, date1904)}
	}
	// A program may have stored more digits of an id than a float holds.
	text := stored
	if !isDigits(strings.TrimPrefix(stored, "-")) || !table.ValidJSON(stored) {
		text = table.FloatCell(n, 64).Value
	}
	if f.mask != "" && isDigits(text) {
		return table.Cell{Kind: table.Text, Value: fillMask(f.mask, text)}
	}
	return table.Cell{Kind: table.JSON, Value: text}
}

func isDigits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// fillMask puts digits in place of the zeros of mask, from the right.
func fillMask(mask, digits string) string {
	filled := []byte(mask)
	for i := len(filled) - 1; i >= 0 && digits != ""; i-- {
		if filled[i] == '0' {
			filled[i], digits = digits[len(digits)-1], digits[:len(digits)-1]
		}
	}
	return digits + string(filled)
}

// time writes a count of days in ISO order, whatever order the sheet shows.
func (f numberFormat) time(days float64, date1904 bool) string {
	const day = 24 * 60 * 60 * 1000
	millis := int64(math.Round(days * day))
	epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	if date1904 {
		epoch = time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC)
	} else if days < 60 {
		epoch = epoch.AddDate(0, 0, 1) // spreadsheets count a 29 February 1900
	}
	t := time.UnixMilli(epoch.UnixMilli() + millis).UTC()
	switch {
	case f.elapsed:
		return fmt.Sprintf("%d:%s", millis/(day/24), t.Format("04:05.999"))
	case !f.date && millis < day:
		return t.Format("15:04:05.999")
	case !f.clock && millis%day == 0:
		return t.Format(time.DateOnly)
	}
	return t.Format("2006-01-02 15:04:05.999")
}
