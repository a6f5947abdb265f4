package bench

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/testkit/sweep"
)

// chart draws each contender's share of the ideal throughput as SVG.
func chart(all []scenario, results [][]sweep.Result) string {
	const left, width, top, bar, row = 200, 420, 78, 11, 60
	colours := []string{"#0b72b5", "#e08a1e", "#8a8f98", "#c3c7cd"}
	height := top + row*len(all)
	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 %d" font-family="sans-serif" font-size="12" `+
		`fill="#24292f">`, height)
	add(`<rect width="820" height="%d" fill="#fff"/>`, height)
	add(`<text x="12" y="24" font-size="15" font-weight="bold">Share of an ideal client's throughput, on ` +
		`simulated providers</text>`)
	for i, c := range contenders {
		add(`<rect x="%d" y="42" width="11" height="11" fill="%s"/><text x="%d" y="52">%s</text>`, 12+200*i, colours[i],
			28+200*i, c.name)
	}
	add(`<path d="M%d %d V%d" stroke="#d0d7de"/>`, left+width, top-8, height-8)
	for i, s := range all {
		add(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, top+i*row+28, s.name)
		for k, r := range results[i] {
			y, length := top+i*row+k*(bar+1), int(r.Share*width)
			label := fmt.Sprintf("%.0f%%", 100*r.Share)
			if r.Refused >= 0.01 {
				label += fmt.Sprintf(", %.0f%% refused", 100*r.Refused)
			}
			if r.Lost > 0 {
				label += fmt.Sprintf(", %d rows lost", r.Lost)
			}
			add(`<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/><text x="%d" y="%d" font-size="10">%s</text>`,
				left, y, length, bar, colours[k], left+length+5, y+9, label)
		}
	}
	return svg.String() + "</svg>\n"
}
