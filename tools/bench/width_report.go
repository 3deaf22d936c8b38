//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// widthCell is a case under a condition.
type widthCell struct{ condition, family, name string }

// widthResult is a cell's samples, by server.
type widthResult struct {
	widthCell
	samples map[string][]hotSample
}

// widthResults are in the order in which they were first measured.
type widthResults []widthResult

func (rs widthResults) index(cell widthCell) int {
	return slices.IndexFunc(rs, func(r widthResult) bool { return r.widthCell == cell })
}

func (rs *widthResults) add(cell widthCell, server string, sample hotSample) {
	i := rs.index(cell)
	if i < 0 {
		i, *rs = len(*rs), append(*rs, widthResult{cell, map[string][]hotSample{}})
	}
	(*rs)[i].samples[server] = append((*rs)[i].samples[server], sample)
}

func (rs widthResults) where(keep func(widthResult) bool) widthResults {
	return slices.DeleteFunc(slices.Clone(rs), func(r widthResult) bool { return !keep(r) })
}

// compares reports whether both Cairn and the peer ran the case in every round.
func (r widthResult) compares(peer string) bool {
	return r.samples[peer] != nil && len(r.samples[peer]) == len(r.samples[cairn])
}

func (r widthResult) ratio(peer string) float64 {
	return medianRatio(r.samples[cairn], r.samples[peer])
}

func (r widthResult) micros(server string) float64 {
	return medianOf(r.samples[server], func(s hotSample) float64 { return s.serverMicros })
}

func (b *bench) widthTables(results widthResults) {
	if len(results) == 0 {
		return
	}
	method := fmt.Sprintf("Cairn's rate over the peer's, as the geometric mean of the cases that both run, and in brackets the peer's CPU per case over Cairn's. "+
		"%d connections, pipeline %d, %d elements a family, values of about %d bytes, budget %v; median of %d rounds of %v a case.",
		b.connections, b.pipeline, b.elements, b.valueBytes, b.budget, b.rounds, (b.duration / caseShare).Round(1e4))
	b.widthSummary("Condition", method, results, func(c widthCell) (string, string) { return c.condition, c.family + " " + c.name })
	b.widthSummary("Family", "The same cases, by family.", results, func(c widthCell) (string, string) { return c.family, c.name + ", " + c.condition })
	b.growthTable(results)
	if !b.verbose {
		return
	}
	b.table("Width: every case", "Thousands of runs a second; server CPU per run and peak RSS in brackets.", b.hotColumns()...)
	for _, r := range results {
		row := []string{r.condition + " " + r.family + " " + r.name}
		for _, server := range b.servers {
			if row = append(row, ""); r.samples[server] != nil {
				row[len(row)-1] = hotCell(r.samples[server])
			}
		}
		for _, peer := range b.peers() {
			if row = append(row, ""); r.compares(peer) {
				row[len(row)-1] = times(r.ratio(peer))
			}
		}
		b.row(row...)
	}
}

// widthSummary has a row for each group of cells. split gives a cell's group, and its name within that.
func (b *bench) widthSummary(groupedBy, method string, results widthResults, split func(widthCell) (group, name string)) {
	columns := []string{groupedBy, "Cases"}
	for _, peer := range b.peers() {
		columns = append(columns, "Cairn ÷ "+titles[peer], "Cases behind", "The worst")
	}
	b.table("Width: by "+strings.ToLower(groupedBy), method, columns...)
	groupOf := func(r widthResult) string {
		group, _ := split(r.widthCell)
		return group
	}
	for len(results) > 0 {
		group := groupOf(results[0])
		members := results.where(func(r widthResult) bool { return groupOf(r) == group })
		results = results.where(func(r widthResult) bool { return groupOf(r) != group })
		row := []string{group, strconv.Itoa(len(members))}
		for _, peer := range b.peers() {
			shared := members.where(func(r widthResult) bool { return r.compares(peer) })
			if len(shared) == 0 {
				row = append(row, "", "", "")
				continue
			}
			var rates, cpus []float64
			for _, r := range shared {
				rates, cpus = append(rates, r.ratio(peer)), append(cpus, r.micros(peer)/r.micros(cairn))
			}
			behind := shared.where(func(r widthResult) bool { return r.ratio(peer) < 1 })
			_, worst := split(shared[slices.Index(rates, slices.Min(rates))].widthCell)
			row = append(row, fmt.Sprintf("%s (%s)", times(geometricMean(rates)), times(geometricMean(cpus))),
				strconv.Itoa(len(behind)), worst+": "+times(slices.Min(rates)))
		}
		b.row(row...)
	}
}

// growthTable names the case of each family whose cost grows most beyond Redis's.
func (b *bench) growthTable(results widthResults) {
	growth := func(r widthResult, server string) float64 {
		i := results.index(widthCell{largeName, r.family, r.name})
		if i < 0 || r.samples[server] == nil || results[i].samples[server] == nil {
			return 0
		}
		return r.micros(server) / results[i].micros(server)
	}
	excess := func(r widthResult) float64 { return growth(r, cairn) / max(growth(r, redis), 1) }
	grown := results.where(func(r widthResult) bool { return r.condition == tenfoldName && growth(r, cairn) > 0 })
	if len(grown) == 0 {
		return
	}
	b.table("Width: at ten times the size", "CPU per case in `tenfold` over that in `large`, for the case in which Cairn's grows most beyond Redis's.",
		slices.Concat(names{"Family", "Case"}, b.servers.titles(""))...)
	for _, f := range families {
		members := grown.where(func(r widthResult) bool { return r.family == f.name })
		if len(members) == 0 {
			continue
		}
		worst := slices.MaxFunc(members, func(a, b widthResult) int { return cmp.Compare(excess(a), excess(b)) })
		row := []string{f.name, worst.name}
		for _, server := range b.servers {
			if row = append(row, ""); growth(worst, server) > 0 {
				row[len(row)-1] = times(growth(worst, server))
			}
		}
		b.row(row...)
	}
}
