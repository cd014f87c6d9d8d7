package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// renderSVG plots the downtimes on a logarithmic axis.
func (all results) renderSVG() string {
	const left, decade, decades, rowHeight, top = 270, 140, 4, 44, 50
	colors := []string{"#d1495b", "#222222", "#2e86ab", "#8e6bbf", "#e0a100"}
	x := func(d time.Duration) float64 { return left + decade*math.Log10(max(d.Seconds(), 0.005)/0.005) }
	rows := slices.DeleteFunc(slices.Clone(rowTitles), func(row string) bool { return all[0].durations[row] == 0 })
	width, bottom := left+decade*decades+20, top+rowHeight*len(rows)

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">`, width, bottom+50)
	draw(`<rect width="100%%" height="100%%" fill="white"/>`)
	for d := 10 * time.Millisecond; d <= 10*time.Second; d *= 10 {
		draw(`<path d="M%.0f %d V%d" stroke="#ccc"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%s</text>`, x(d), top, bottom, bottom+18, d)
	}
	draw(`<text x="%d" y="%d" text-anchor="middle">Downtime (left is better)</text>`, left+decade*decades/2, bottom+40)
	for i, row := range rows {
		y := top + rowHeight*i
		draw(`<path d="M10 %d H%d" stroke="#eee"/><text x="10" y="%d">%s</text>`, y, width-10, y+rowHeight/2+4, row)
		for j, r := range all {
			if d, measured := r.durations[row]; measured {
				draw(`<circle cx="%.0f" cy="%d" r="4" fill="%s"/>`, x(d), y+8+7*j, colors[j%len(colors)])
			}
		}
	}
	for j, r := range all {
		draw(`<circle cx="%d" cy="24" r="5" fill="%s"/><text x="%d" y="28">%s</text>`, left+100*j, colors[j%len(colors)], left+100*j+10, r.contender)
	}
	draw(`</svg>`)
	return svg.String()
}
