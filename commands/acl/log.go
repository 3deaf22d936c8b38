package acl

import (
	"slices"
	"sync"
	"time"
)

const (
	// A refusal is counted in one of the latest entries if that is alike and this recent.
	mergedEntries = 10
	mergedWithin  = time.Minute
	// MaxLoggedBytes bounds an entry's object and user name.
	MaxLoggedBytes = 4096
)

// Refusal is what an entry of the log is about.
type Refusal struct {
	Reason  Reason
	Context string // toplevel, multi or lua
	Object  string // the command, key or channel
	User    string
}

// Entry is a refusal that has happened once or more.
type Entry struct {
	Refusal
	ID, Count        int64
	Client           string // the latest one's line in CLIENT LIST
	Created, Updated time.Time
}

// Log is the latest refusals, and a count of all. It is safe for concurrent use.
type Log struct {
	mu      sync.Mutex
	entries []Entry // oldest first
	nextID  int64
	counts  [reasons]int64
}

// Add records a refusal, and keeps at most limit entries.
func (l *Log) Add(refusal Refusal, client string, now time.Time, limit int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[refusal.Reason]++
	for i := len(l.entries) - 1; limit > 0 && i >= max(0, len(l.entries)-mergedEntries); i-- {
		if e := l.entries[i]; e.Refusal == refusal && now.Sub(e.Updated) <= mergedWithin {
			e.Count, e.Client, e.Updated = e.Count+1, client, now
			l.entries = append(slices.Delete(l.entries, i, i+1), e)
			return
		}
	}
	if limit > 0 {
		l.entries = append(l.entries, Entry{refusal, l.nextID, 1, client, now, now})
		l.nextID++
	}
	l.entries = l.entries[max(0, int64(len(l.entries))-limit):]
}

// Latest returns up to n entries, newest first.
func (l *Log) Latest(n int64) []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	latest := slices.Clone(l.entries[max(0, int64(len(l.entries))-max(n, 0)):])
	slices.Reverse(latest)
	return latest
}

// Clear drops the entries, but not the counts.
func (l *Log) Clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
}

// Count returns how many refusals there have been for a reason.
func (l *Log) Count(reason Reason) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[reason]
}

// ResetCounts starts Count from zero.
func (l *Log) ResetCounts() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.counts[:])
}
