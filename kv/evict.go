package kv

import (
	"maps"
	"slices"
	"sync"
)

// evictor is a clock over all entries and nodes. Each has a small count of uses, which the hand
// lowers, and goes when that is 0. What was read only once thus goes first.
//
// Commands turn the clock themselves, before they take their locks, so it cannot fall behind them.
type evictor struct {
	mu      sync.Mutex // after the gate, and before a stripe
	stripe  int
	objects []*object // of the stripe's shard, that the hand has yet to pass

	// The checkpoint and the tier's size at which a whole turn last found nothing to evict.
	stuckAt  uint32
	stuckHot int64
}

// sweep is one stretch of the hand's way.
type sweep struct {
	committed uint32 // what changed later is pinned
	want      int64  // bytes to free, unless force is set
	force     bool   // evict all that is not pinned
	freed     int64
	unpinned  int // things passed that were not pinned
}

func (w *sweep) done() bool { return !w.force && w.freed >= w.want }

// spare reports whether something stays, and ages it.
func (w *sweep) spare(epoch uint32, used *uint8) bool {
	if epoch > w.committed {
		return true
	}
	w.unpinned++
	if *used == 0 || w.force {
		return false
	}
	*used--
	return true
}

// makeRoom brings the hot tier under its limit, and reports whether it is near enough.
func (s *Store) makeRoom(gate int) bool {
	s.gate[gate].RLock()
	defer s.gate[gate].RUnlock()
	return s.closure.Load() != nil || s.evictSome() // The command is about to be turned away.
}

// evictLate evicts for commands that were admitted together, and so have all read past the limit
// before any of them had to make room. It needs no lock held, and does not wait for the gate.
func (s *Store) evictLate(gate int) {
	if limit := s.meter.limit.Load(); s.meter.hot.Load() <= limit+limit/16 || !s.gate[gate].TryRLock() {
		return
	}
	defer s.gate[gate].RUnlock()
	if s.closure.Load() == nil {
		s.evictSome()
	}
}

// evictSome is makeRoom for a caller that holds the gate, and no stripe or object.
func (s *Store) evictSome() bool {
	m, ev := &s.meter, &s.evictor
	limit := m.limit.Load()
	near := func() bool { return m.hot.Load() <= limit+limit/16 }
	if !ev.mu.TryLock() {
		if near() {
			return true
		}
		ev.mu.Lock()
	}
	defer ev.mu.Unlock()
	hot, committed := m.hot.Load(), s.committed.Load()
	if hot <= limit || ev.stuckAt == committed && hot < ev.stuckHot+limit/32 {
		return near()
	}

	w := sweep{committed: committed, want: hot - limit + min(limit/64, 256<<10)}
	for idle := 0; !w.done(); idle++ {
		if w.unpinned > 0 {
			idle, w.unpinned = 0, 0
		} else if idle > len(s.stripes) {
			ev.stuckAt, ev.stuckHot = committed, m.hot.Load()
			break
		}
		s.turnClock(&w)
	}
	return near()
}

// Evict drops from memory all that has been checkpointed. It must not be called inside Run.
func (s *Store) Evict() {
	s.passGate(s.gate[0].RLock, s.gate[0].RUnlock)
	defer s.gate[0].RUnlock()
	s.evictor.mu.Lock()
	defer s.evictor.mu.Unlock()
	w := sweep{committed: s.committed.Load(), force: true}
	// Twice, since the hand may have stopped in the middle of an object.
	for range 2 * (len(s.stripes) + 1) {
		s.turnClock(&w)
	}
}

// turnClock moves the hand past a stripe and its shard of objects, or until enough is free.
func (s *Store) turnClock(w *sweep) {
	ev, before := &s.evictor, w.freed
	if len(ev.objects) == 0 {
		ev.stripe = (ev.stripe + 1) % len(s.stripes)
		s.sweepStripe(&s.stripes[ev.stripe], w)
		shard := &s.objects[ev.stripe]
		shard.mu.Lock()
		if len(shard.objects) > 0 {
			ev.objects = slices.Collect(maps.Values(shard.objects))
		}
		shard.mu.Unlock()
	}
	for len(ev.objects) > 0 && ev.objects[0].evict(w) {
		ev.objects[0], ev.objects = nil, ev.objects[1:]
	}
	s.meter.hot.Add(before - w.freed)
}

// withStripe uses a stripe from outside a transaction.
func (s *Store) withStripe(i int, use func(*stripe)) {
	s.passGate(s.gate[0].RLock, s.gate[0].RUnlock)
	defer s.gate[0].RUnlock()
	st := &s.stripes[i]
	st.mu.Lock()
	defer st.mu.Unlock()
	use(st)
}

func (s *Store) sweepStripe(st *stripe, w *sweep) {
	st.mu.Lock()
	defer st.mu.Unlock()
	s.sizeSketch(st)
	marked := uint32(0)
	for i := 0; i < len(st.cells); {
		c := &st.cells[i]
		if used := uint8(c.use & maxUsed); c.e == nil || w.spare(c.e.epoch, &used) {
			c.use = c.use&^maxUsed | uint32(used)
			i++
			continue
		}
		if c.e.kind() != KindNone {
			s.remember(st, sketchSlot{fingerprint(c.tag, c.e.space), c.stamp()})
		}
		if c.e.space != marked {
			marked = c.e.space
			if db := s.databaseOf(marked); db >= 0 && !s.keyspaces()[db].partial.Load() {
				s.keyspaces()[db].partial.Store(true)
			}
		}
		w.freed += int64(c.e.size)
		st.removeAt(uint32(i))
	}
	if len(st.cells) > minCells && st.count < len(st.cells)/16 {
		w.freed -= st.resize(len(st.cells) / 2)
	}
}

// evict sweeps an object, and reports whether the hand has passed all of it.
func (o *object) evict(w *sweep) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.gone {
		return true
	}
	if !o.sweep(w) {
		return false
	}
	for i := range o.trees {
		if root := o.trees[i].root; root != nil && (root.epoch > w.committed || root.hasChildInMemory()) {
			return true
		}
	}
	if !w.spare(0, &o.used) {
		w.freed += o.charged + objectBytes
		o.unregister()
	}
	return true
}

// sweep evicts nodes below the roots, and reports whether the hand has passed them all.
func (o *object) sweep(w *sweep) bool {
	before := w.freed
	defer func() { o.charged -= w.freed - before }()
	for ; int(o.hand) < len(o.trees); o.hand++ {
		if root := o.trees[o.hand].root; root != nil && !root.sweep(w, !o.trees[o.hand].paged()) {
			return false
		}
	}
	o.hand = 0
	return true
}

func (n *node) sweep(w *sweep, canThin bool) bool {
	for ; int(n.hand) < len(n.links); n.hand++ {
		l := &n.links[n.hand]
		child := l.node
		if child == nil {
			continue
		}
		if w.done() || child.level > 0 && !child.sweep(w, canThin) {
			return false
		}
		switch {
		case child.hasChildInMemory():
		case child.epoch <= w.committed:
			if !w.spare(child.epoch, &child.used) {
				w.freed += child.charged
				l.node = nil
			}
		case canThin && child.level == 0 && !child.thin:
			if !w.spare(child.keepUntil, &child.used) {
				w.freed += child.forgetUnchanged(w.committed)
			}
		}
	}
	n.hand = 0
	return true
}

// forgetUnchanged shrinks a changed leaf to its changes, so that one write does not pin a whole run.
// It returns the bytes that this frees.
func (n *node) forgetUnchanged(committed uint32) (freed int64) {
	n.thin = true
	if n.sharedUntil > committed && n.sharedUntil != sharedWithView {
		return 0 // The checkpoint under way holds on to these rows.
	}
	changes := n.rows
	changes.slots = slices.Clone(n.slots)
	changes.removeIf(func(flags slotFlags) bool { return flags == 0 })
	// Views share these rows, so unless the changes are few, a copy for each would take more than it frees.
	if changes.len() == n.len() || n.sharedUntil == sharedWithView && 8*changes.len() > n.len() {
		return 0
	}
	changes = changes.slice(0, changes.len())
	freed = n.footprint() - changes.footprint()
	n.rows, n.sharedUntil = changes, 0
	n.charged -= freed
	return freed
}

func (n *node) hasChildInMemory() bool {
	return slices.ContainsFunc(n.links, func(l link) bool { return l.node != nil })
}
