package server

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

const (
	// minHeldBytes is the least that is worth counting, or moving to disk.
	minHeldBytes = 8 << 10
	// patrolPeriod is how often the ledger is checked while any client is in it.
	patrolPeriod = 20 * time.Millisecond
)

// ledger keeps the buffers of all clients within maxmemory-clients. A connection whose
// commands are small, and whose client reads its replies, never touches it.
//
// A quarter of the limit is for big commands that are arriving, and another for those that
// had to arrive on disk. The rest is for connections that wait for their clients.
type ledger struct {
	settings *settings.Registry

	queue sync.Mutex // of those who wait in load, so that a big one gets its turn

	mu       sync.Mutex
	freed    sync.Cond
	arriving int64
	loading  int64
	holders  map[*conn]commands.Footprint
	held     int64         // the sum of their Bytes
	inUse    chan struct{} // wakes the patrol
}

// A claim is memory that is booked for one command.
type claim struct {
	bytes int64
	pool  *int64
}

func newLedger(registry *settings.Registry) *ledger {
	l := &ledger{settings: registry, holders: map[*conn]commands.Footprint{}, inUse: make(chan struct{}, 1)}
	l.freed.L = &l.mu
	return l
}

func (l *ledger) quarter() int64 {
	limit, _ := l.settings.Values().ClientMemory()
	return limit / 4
}

// fits needs mu. A command of any size fits while it is alone.
func (l *ledger) fits(pool, bytes int64) bool { return pool == 0 || pool+bytes <= l.quarter() }

// arrive changes a claim to so many bytes, or drops it and returns false if they do not fit.
func (l *ledger) arrive(c *claim, bytes int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.book(c, nil, 0); bytes == 0 {
		return true
	}
	if !l.fits(l.arriving, bytes) {
		return false
	}
	l.book(c, &l.arriving, bytes)
	return true
}

// load waits until a command that has wholly arrived fits.
func (l *ledger) load(c *claim, bytes int64) {
	l.queue.Lock()
	defer l.queue.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.fits(l.loading, bytes) {
		l.freed.Wait()
	}
	l.book(c, &l.loading, bytes)
}

func (l *ledger) release(c *claim) {
	if c.pool != nil {
		l.arrive(c, 0)
	}
}

// book needs mu.
func (l *ledger) book(c *claim, pool *int64, bytes int64) {
	if c.pool != nil {
		*c.pool -= c.bytes
		l.freed.Signal()
	}
	if *c = (claim{bytes, pool}); pool != nil {
		*pool += bytes
	}
}

// isShort reports whether a waiting connection should rather give up so many bytes.
func (l *ledger) isShort(c *conn, bytes int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held-l.holders[c].Bytes+bytes > l.quarter()
}

// hold notes what a connection keeps while it waits for its client.
func (l *ledger) hold(c *conn, footprint commands.Footprint) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held += footprint.Bytes - l.holders[c].Bytes
	l.holders[c] = footprint
	select {
	case l.inUse <- struct{}{}:
	default:
	}
}

func (l *ledger) forget(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held -= l.holders[c].Bytes
	delete(l.holders, c)
}

// patrol evicts clients until stop is closed. It has to poll, since messages pile up without a word to it.
func (l *ledger) patrol(stop <-chan struct{}) {
	for {
		wake, tick := l.inUse, (<-chan time.Time)(nil)
		if l.evict() {
			wake, tick = nil, time.After(patrolPeriod)
		}
		select {
		case <-wake:
		case <-tick:
		case <-stop:
			return
		}
	}
}

type debtor struct {
	session *commands.Session
	bytes   int64
}

// evict closes the largest holders until the rest fit, and reports whether there were any.
func (l *ledger) evict() bool {
	limit, chosen := l.settings.Values().ClientMemory()
	debtors, claimed := l.debtors()
	var total int64
	for i, d := range debtors {
		debtors[i].bytes += d.session.WaitingBytes()
		total += debtors[i].bytes
	}
	room := max(limit-claimed, limit/2)
	if total <= room {
		return len(debtors) > 0
	}
	slices.SortFunc(debtors, func(a, b debtor) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, d := range debtors {
		// By default one client may hold any amount, as it may in Redis.
		if total <= room || !chosen && total-d.bytes <= room {
			break
		}
		if d.session.Evictable() {
			d.session.Evict(d.bytes)
			total -= d.bytes
		}
	}
	return true
}

// debtors returns the holders that are still connected. Those that read the same data split its cost.
func (l *ledger) debtors() (debtors []debtor, claimed int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	readers := map[kv.Source]int64{}
	for c, footprint := range l.holders {
		if !c.stopped.Load() {
			readers[footprint.Source]++
		}
	}
	for c, footprint := range l.holders {
		if !c.stopped.Load() {
			debtors = append(debtors, debtor{c.session, footprint.Bytes + footprint.SharedBytes/max(readers[footprint.Source], 1)})
		}
	}
	return debtors, l.arriving + l.loading
}
