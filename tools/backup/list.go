package backup

import (
	"cmp"
	"fmt"
	"slices"
)

// Listing is what a repository holds, oldest first.
type Listing struct {
	Backups []Backup `json:"backups"`
	Ranges  []Range  `json:"ranges"`
	Flushes []Flush  `json:"flushes"`
}

// Backup is a named moment.
type Backup struct {
	Name       string `json:"name"`
	Time       Time   `json:"time"`
	NewBase    bool   `json:"new_base"`
	AddedBytes int64  `json:"added_bytes"` // to the repository, when it was taken
}

// Range is a span of time, any moment of which can be restored.
type Range struct {
	From Time `json:"from"`
	To   Time `json:"to"`
}

func (r Range) String() string { return fmt.Sprintf("%v to %v", r.From, r.To) }

// Flush is a command that emptied one database or all.
type Flush struct {
	Time    Time   `json:"time"`
	Command string `json:"command"`
	DB      *int   `json:"db,omitzero"` // of a FLUSHDB
}

func (f Flush) String() string {
	if f.DB != nil {
		return fmt.Sprintf("%s of database %d at %v", f.Command, *f.DB, f.Time)
	}
	return fmt.Sprintf("%s at %v", f.Command, f.Time)
}

// List reads a repository's catalog.
func List(path string) (Listing, error) {
	c, err := repository(path).load()
	if err != nil {
		return Listing{}, err
	}
	l := Listing{Backups: describe(c.Backups), Ranges: c.ranges(), Flushes: []Flush{}}
	seen := map[flush]bool{} // Chains overlap.
	for _, ch := range c.Chains {
		for _, f := range ch.Flushes {
			if !seen[f] {
				l.Flushes = append(l.Flushes, f.describe())
			}
			seen[f] = true
		}
	}
	return l, nil
}

func describe(points []point) []Backup {
	backups := make([]Backup, len(points))
	for i, p := range points {
		backups[i] = p.describe()
	}
	return backups
}

func (p point) describe() Backup { return Backup{p.Name, Time(p.TimeMs), p.NewBase, p.AddedBytes} }

func (f flush) describe() Flush {
	if f.All {
		return Flush{Time(f.TimeMs), "FLUSHALL", nil}
	}
	return Flush{Time(f.TimeMs), "FLUSHDB", &f.DB}
}

func (c *catalog) ranges() []Range {
	ranges := []Range{}
	for _, ch := range slices.SortedFunc(slices.Values(c.Chains), func(a, b *chain) int { return cmp.Compare(a.SinceMs, b.SinceMs) }) {
		if n := len(ranges); n > 0 && Time(ch.SinceMs) <= ranges[n-1].To {
			ranges[n-1].To = max(ranges[n-1].To, Time(ch.UntilMs))
		} else {
			ranges = append(ranges, Range{Time(ch.SinceMs), Time(ch.UntilMs)})
		}
	}
	return ranges
}
