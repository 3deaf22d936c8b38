package kv

import (
	"runtime"
	"time"
)

// pacer has a checkpoint or a compaction make way for commands. A scheduler slot that such a job holds
// looks at no socket for 10 ms at a time, and the other slots may be just as busy, or in a system call.
type pacer struct {
	store *Store
	until time.Time // the end of its turn
}

// pace is called every few rows.
func (p *pacer) pace() {
	const turn, longestTurn, nap = 300 * time.Microsecond, 10 * time.Millisecond, 20 * time.Microsecond
	s := p.store
	// The gate has a shard per slot.
	if jobs := s.compactions.Load() + one(s.saver.busy.Load()); jobs+1 < int64(len(s.gate)) {
		return
	}
	began := time.Now()
	if began.Before(p.until) || s.space.quiet() {
		return
	}
	time.Sleep(nap)   // Only a sleep makes the slot look.
	runtime.Gosched() // It has woken ahead of the commands that were found.
	// Behind a long queue of commands it takes longer turns, or it would never keep up with them.
	now := time.Now()
	if p.until = now.Add(turn); s.saver.busy.Load() && s.backlog() > 0 {
		p.until = now.Add(min(turn+4*now.Sub(began), longestTurn))
	}
}
