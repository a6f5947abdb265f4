package main

import (
	"fmt"
	"slices"
	"strings"
)

// The chart's measures, in pixels.
const (
	chartWidth  = 820
	margin      = 12
	barsLeft    = 200
	longestBar  = 440
	barHeight   = 12
	lineHeight  = 15
	titleHeight = 26
)

// A bar is one client's result on one job.
type bar struct {
	result
	colour string
}

// bars returns a job's best peer of each kind, and Sluice beside those that it is compared with.
func (all results) bars(j *job) []bar {
	const lightGrey, grey, blue = "#c3c7cd", "#8a8f98", "#0b72b5"
	bars := []bar{
		{all.fastest(j.name, isPeerAtDefaults), lightGrey},
		{all.fastest(j.name, func(r result) bool { return j.isPlainPeer(r) && r.Setting == tuned }), grey},
		{all.of(j.name, plainSluice), blue},
	}
	if j.saving == byPacks {
		bars = append(bars, bar{all.fastest(j.name, j.isPackingPeer), grey}, bar{all.of(j.name, autoSluice), blue})
	}
	return slices.DeleteFunc(bars, func(b bar) bool { return b.Rows == 0 })
}

// chart draws the rows an hour on the simulated jobs as SVG. Each job has its own scale.
func (all results) chart() string {
	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<text x="%d" y="24" font-size="15" font-weight="bold">Rows an hour: Sluice and the best of six Python `+
		`libraries, on a simulated provider</text>`, margin)
	add(`<text x="%d" y="42">The libraries are told the limits where they can be. Sluice is told none. `+
		`Each job has its own scale.</text>`, margin)
	y := 46
	for _, j := range jobs {
		bars := all.bars(&j)
		if j.trained || len(bars) == 0 {
			continue
		}
		var most float64
		for _, b := range bars {
			most = max(most, b.rowsAnHour())
		}
		y += titleHeight
		add(`<text x="%d" y="%d" font-weight="bold">%s</text>`, margin, y, j.title)
		for _, b := range bars {
			y += lineHeight
			name, label := b.client().title(), whole(b.rowsAnHour())
			if j.isPackingPeer(b.result) {
				name += fmt.Sprint(", packs of ", tunedPack)
			}
			if b.Lost > 0 {
				label += fmt.Sprintf(", %d of %d rows lost", b.Lost, b.Rows)
			}
			length := max(1, int(b.rowsAnHour()/most*longestBar))
			add(`<text x="%d" y="%d" text-anchor="end">%s</text>`, barsLeft-6, y, name)
			add(`<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`, barsLeft, y-10, length, barHeight, b.colour)
			add(`<text x="%d" y="%d">%s</text>`, barsLeft+length+6, y, label)
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" `+
		`font-size="12" fill="#24292f">`+"\n"+`<rect width="%[1]d" height="%[2]d" fill="#fff"/>`+"\n%[3]s</svg>\n",
		chartWidth, y+margin, &svg)
}
