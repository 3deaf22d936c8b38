//go:build linux

package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"
)

// report writes Markdown, a row as soon as it is measured. It keeps the first
// error of its writer.
type report struct {
	w    io.Writer
	err  error
	bars []bar
}

func (r *report) printf(format string, args ...any) {
	if r.err == nil {
		_, r.err = fmt.Fprintf(r.w, format, args...)
	}
}

// table starts a table under a heading and a line that gives its conditions.
func (r *report) table(heading, conditions string, columns ...string) {
	r.printf("\n### %s\n\n%s\n\n", heading, conditions)
	r.row(columns...)
	r.printf("|---|%s\n", strings.Repeat("--:|", len(columns)-1))
}

func (r *report) row(cells ...string) { r.printf("| %s |\n", strings.Join(cells, " | ")) }

func median(xs []float64) float64 {
	sorted := slices.Sorted(slices.Values(xs))
	return (sorted[(len(xs)-1)/2] + sorted[len(xs)/2]) / 2
}

// medianOf is the median of one figure of some samples.
func medianOf[S any](samples []S, figure func(S) float64) float64 {
	xs := make([]float64, len(samples))
	for i, s := range samples {
		xs[i] = figure(s)
	}
	return median(xs)
}

func geometricMean(xs []float64) float64 {
	sum := 0.0
	for _, x := range xs {
		sum += math.Log(x)
	}
	return math.Exp(sum / float64(len(xs)))
}

// figure prints at least three significant digits, and no exponent.
func figure(x float64) string {
	decimals := 0
	for limit := 100.0; x < limit && decimals < 4; limit /= 10 {
		decimals++
	}
	return fmt.Sprintf("%.*f", decimals, x)
}

func times(ratio float64) string { return fmt.Sprintf("%.2fx", ratio) }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

// memoryCell shows a peak RSS beside its share of the budget.
func memoryCell(rssBytes float64, budget size) string {
	return fmt.Sprintf("%.0f MB (%s)", rssBytes/float64(megabyte), times(rssBytes/float64(budget)))
}
