//go:build linux

package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// bar is Cairn's ratio to one peer over a table's workloads.
type bar struct {
	label, peer string
	ratios      []float64
}

// chart draws each table's geometric mean as a bar, and its workloads as dots, on a scale of doublings.
func chart(bars []bar) string {
	const width, left, top, row, doubling, least, most = 860, 400, 50, 26, 62.0, -2, 4
	x := func(ratio float64) float64 { return left + doubling*(min(max(math.Log2(ratio), least), most)-least) }
	height := top + row*len(bars) + 30
	var svg strings.Builder
	printf := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">`, width, height)
	printf(`<rect width="100%%" height="100%%" fill="white"/>`)
	printf(`<text x="12" y="26" font-size="15" font-weight="bold">Cairn's throughput ÷ the other server's. Bars are geometric means, dots single workloads.</text>`)
	for power := least; power <= most; power++ {
		ratio := math.Exp2(float64(power))
		printf(`<path d="M%.0f %dV%d" stroke="#ccc"/><text x="%.0f" y="%d" text-anchor="middle">%gx</text>`, x(ratio), top-6, height-28, x(ratio), height-12, ratio)
	}
	colours := map[string]string{redis: "#e08a7e", kvrocks: "#7fa9d6"}
	for i, b := range bars {
		y, mean := top+row*i, geometricMean(b.ratios)
		printf(`<text x="%d" y="%d" text-anchor="end">%s, ÷ %s</text>`, left-10, y+13, html.EscapeString(b.label), titles[b.peer])
		printf(`<rect x="%.1f" y="%d" width="%.1f" height="18" fill="%s"/>`, min(x(1), x(mean)), y, math.Abs(x(mean)-x(1)), colours[b.peer])
		for _, ratio := range b.ratios {
			printf(`<circle cx="%.1f" cy="%d" r="2.5" fill="#333"/>`, x(ratio), y+9)
		}
		printf(`<text x="%d" y="%d" text-anchor="end" font-weight="bold">%s</text>`, width-16, y+13, times(mean))
	}
	printf(`</svg>`)
	return svg.String()
}

// addBars notes a table's ratios for the chart.
func (b *bench) addBars(label string, ratios map[string][]float64) {
	for _, peer := range b.peers() {
		if len(ratios[peer]) > 0 {
			b.bars = append(b.bars, bar{label, peer, ratios[peer]})
		}
	}
}
