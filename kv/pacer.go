package kv

import (
	"runtime"
	"time"
)

// pacer has a checkpoint, a compaction or another long job make way for commands. A scheduler slot that such a job holds
// looks at no socket for 10 ms at a time, and the other slots may be just as busy, or in a system call.
type pacer struct {
	store *Store
	until time.Time // the end of its turn
	// pressing, if set, says whether the job may take longer turns. Otherwise it always may.
	pressing func() bool
}

// pace is called every few rows.
func (p *pacer) pace() {
	const shortTurn, longestTurn, nap = 300 * time.Microsecond, 10 * time.Millisecond, 20 * time.Microsecond
	s := p.store
	if jobs := max(s.compactions.Load()+one(s.saver.busy.Load()), 1); jobs+1 < s.slots {
		return
	}
	began := time.Now()
	if began.Before(p.until) || s.space.quiet() {
		return
	}
	// Only a sleep makes the slot look, and a sleeper wakes ahead of the commands that were found.
	time.Sleep(nap)
	runtime.Gosched()
	if p.pressing != nil && !p.pressing() {
		// It sits out a collection, which leaves commands little enough.
		s.collecting.RLock()
		defer s.collecting.RUnlock()
		p.until = time.Now().Add(shortTurn)
		return
	}
	// It must keep up, behind a long queue of commands and on an idle slot, which sleeps for a millisecond.
	p.until = time.Now().Add(min(shortTurn+4*time.Since(began), longestTurn))
}
