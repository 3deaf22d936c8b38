//go:build linux

package main

import (
	"encoding/xml"
	"slices"
	"testing"
)

func TestTheChartShowsEachMeanAndWorkload(t *testing.T) {
	var svg struct {
		Texts []string   `xml:"text"`
		Dots  []struct{} `xml:"circle"`
	}
	if err := xml.Unmarshal([]byte(chart([]bar{{"Hot <data>", kvrocks, []float64{2, 8}}})), &svg); err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(svg.Texts, "Hot <data>, ÷ Kvrocks") || !slices.Contains(svg.Texts, "4.00x") || len(svg.Dots) != 2 {
		t.Errorf("the chart has %d dots and the texts %q", len(svg.Dots), svg.Texts)
	}
}
