package kv

import "time"

// pacer has a checkpoint or a compaction make way for commands. While such jobs hold every one of Go's
// scheduler slots, nothing looks at the sockets for 10 ms at a time. Only a sleep makes a slot look.
type pacer struct {
	store *Store
	until time.Time // the end of its turn
}

// pace is called every few rows.
func (p *pacer) pace() {
	const turn, longestTurn, nap = time.Millisecond, 10 * time.Millisecond, 50 * time.Microsecond
	if jobs := p.store.compactions.Load() + one(p.store.saver.busy.Load()); jobs < int64(len(p.store.gate)) { // It has a shard per slot.
		return
	}
	if began := time.Now(); began.After(p.until) && !p.store.space.quiet() {
		time.Sleep(nap)
		// Behind a long queue of commands it takes longer turns, or it would never keep up with them.
		p.until = time.Now().Add(min(turn+2*time.Since(began), longestTurn))
	}
}
