package kv

import (
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// A stamp says how a key has been used. A key in the hot tier has one in its cell. When it leaves,
// the stamp goes to its stripe's sketch: a table of fixed size that forgets the least used keys.
// Nothing of this is stored, so a key that is in neither counts as last used at the start.
//
//	recency:    tick:29 | 0
//	frequency:  minute:21 | count:8 | 1        the count grows as a logarithm, as in Redis
type stamp uint32

const (
	stampTick      = 100 * time.Millisecond
	ticksPerMinute = uint32(time.Minute / stampTick)
	tickMask       = 1<<29 - 1
	minuteMask     = 1<<21 - 1
	firstCount     = 5 // so that a new key is not the first to go
)

// recency is the clock of the stamps, and the rule for them.
type recency struct {
	// rule is the stamp of a key that is made now, shifted past the flag writesOnly.
	rule      atomic.Uint32
	ticks     atomic.Int64 // since 1970; it never goes back
	startedAt int64
	mu        sync.Mutex // of those who move it
}

const writesOnly = 1

func (r *recency) fresh() stamp { return stamp(r.rule.Load() >> 1) }

func tickStamp(ticks int64) stamp { return stamp(ticks&tickMask) << 1 }

func countStamp(ticks int64, count uint8) stamp {
	return stamp(ticks/int64(ticksPerMinute)&minuteMask)<<9 | stamp(count)<<1 | 1
}

func (st stamp) counts() bool { return st&1 != 0 }

// tickRecency moves the clock.
func (s *Store) tickRecency() {
	r := &s.recency
	r.mu.Lock()
	defer r.mu.Unlock()
	ticks := max(s.Now()/stampTick.Milliseconds(), r.ticks.Load())
	r.ticks.Store(ticks)
	rule := uint32(tickStamp(ticks)) << 1
	switch s.eviction().order() {
	case leastFrequent:
		rule = uint32(countStamp(ticks, firstCount)) << 1
	case leastModified:
		rule |= writesOnly
	default:
	}
	r.rule.Store(rule)
}

// idleTicks is how long ago a stamp was made.
func (r *recency) idleTicks(st stamp) int64 {
	now := r.ticks.Load()
	switch {
	case st == 0:
		return now - r.startedAt
	case st.counts():
		return (now/int64(ticksPerMinute) - int64(st>>9)) & minuteMask * int64(ticksPerMinute)
	}
	return (now - int64(st>>1)) & tickMask
}

// countOf is a stamp's count of uses, less its decay.
func (s *Store) countOf(st stamp) uint8 {
	count := int64(firstCount)
	if st.counts() {
		count = int64(uint8(st >> 1))
	}
	if p := s.space.policy.Load(); p != nil && p.LFUDecayMinutes > 0 {
		count -= s.recency.idleTicks(st) / int64(ticksPerMinute) / p.LFUDecayMinutes
	}
	return uint8(max(count, 0))
}

// touched is a stamp after one more use.
func (s *Store) touched(st stamp) stamp {
	rule := s.recency.rule.Load()
	if rule&writesOnly != 0 {
		return st
	}
	if fresh := stamp(rule >> 1); !fresh.counts() {
		return fresh
	}
	count := s.countOf(st)
	if odds := int64(max(count, firstCount)-firstCount)*s.space.policy.Load().LFULogFactor + 1; count < math.MaxUint8 && rand.Int64N(odds) == 0 {
		count++
	}
	return countStamp(s.recency.ticks.Load(), count)
}

// worth orders stamps: the key with the least is evicted first.
func (s *Store) worth(st stamp) int64 {
	worth := -s.recency.idleTicks(st)
	if s.recency.fresh().counts() {
		worth += int64(s.countOf(st)) << 40
	}
	return worth
}

// sketch remembers the stamps of some of a stripe's cold keys.
type sketch [][sketchWays]sketchSlot

type sketchSlot struct {
	mark  uint32
	stamp stamp
}

const sketchWays, sketchSlotBytes = 8, 8

func fingerprint(tag, space uint32) uint32 { return tag ^ space*0x9E3779B1 }

func (k sketch) bucket(mark uint32) *[sketchWays]sketchSlot {
	return &k[uint64(mark)*uint64(len(k))>>32]
}

// recall returns 0 for a key that it does not know.
func (k sketch) recall(tag, space uint32) stamp {
	if len(k) > 0 {
		mark := fingerprint(tag, space)
		for _, slot := range k.bucket(mark) {
			if slot.mark == mark {
				return slot.stamp
			}
		}
	}
	return 0
}

// sizeSketch gives the sketches a 32nd of the budget if eviction goes by them, and otherwise just
// enough for OBJECT IDLETIME to know the recent past.
func (s *Store) sizeSketch(st *stripe) {
	share := int64(256)
	if s.eviction().order() >= leastRecent {
		share = 32
	}
	buckets := max(int(s.budget.total.Load()/share)/len(s.stripes)/(sketchWays*sketchSlotBytes), 1)
	if old := st.sketch; len(old) < buckets/2 || len(old) > 2*buckets || old == nil {
		st.sketch = make(sketch, buckets)
		for i := range old {
			for _, slot := range old[i] {
				s.remember(st, slot)
			}
		}
	}
}

// remember puts a stamp in a stripe's sketch, unless all that it could replace are worth more.
func (s *Store) remember(st *stripe, slot sketchSlot) {
	if slot.stamp == 0 {
		return
	}
	bucket := st.sketch.bucket(slot.mark)
	for i := range bucket {
		// Slots fill in order, so none past an empty one is this key's.
		if bucket[i].mark == slot.mark || bucket[i].stamp == 0 {
			bucket[i] = slot
			return
		}
	}
	victim, least := -1, s.worth(slot.stamp)+1
	for i := range bucket {
		if worth := s.worth(bucket[i].stamp); worth < least {
			victim, least = i, worth
		}
	}
	if victim >= 0 {
		bucket[victim] = slot
	}
}

func (r *ref) recall() stamp { return r.stripe.sketch.recall(tagOf(r.hash), r.space.id) }

// cell returns an opened key's cell, or nil if it has none.
func (r *ref) cell() *cell {
	if r.private {
		return nil
	}
	return r.stripe.find(r.hash, r.space.id, r.name)
}

func (k Key) stamp() stamp {
	k.r.tx.store.tickRecency()
	if c := k.r.cell(); c != nil {
		return c.stamp()
	}
	return 0
}

// Idle is the time since the key was last used. If that is forgotten, it is the time since the start.
func (k Key) Idle() time.Duration {
	return time.Duration(k.r.tx.store.recency.idleTicks(k.stamp())) * stampTick
}

// Frequency is Redis's logarithmic count of the key's uses. It is kept only under an LFU policy.
func (k Key) Frequency() uint8 { return k.r.tx.store.countOf(k.stamp()) }

// SetIdle sets what Idle says, up to a year. It does nothing under an LFU policy.
func (k Key) SetIdle(idle time.Duration) {
	const most = 365 * 24 * time.Hour
	if c, r := k.r.cell(), &k.r.tx.store.recency; c != nil && !r.fresh().counts() {
		c.setStamp(tickStamp(r.ticks.Load() - int64(min(idle, most)/stampTick)))
	}
}

// SetFrequency sets what Frequency says. It does nothing unless the policy is LFU.
func (k Key) SetFrequency(count uint8) {
	if c, r := k.r.cell(), &k.r.tx.store.recency; c != nil && r.fresh().counts() {
		c.setStamp(countStamp(r.ticks.Load(), count))
	}
}

// Peek is Key, but does not count as a use of the key.
func (tx *Tx) Peek(name []byte) Key { return tx.keyTouching(name, false) }

// Touch is Key, but counts as a use of the key whatever SetTouch has said.
func (tx *Tx) Touch(name []byte) Key { return tx.keyTouching(name, true) }

func (tx *Tx) keyTouching(name []byte, touch bool) Key {
	defer func(was bool) { tx.noTouch = was }(tx.noTouch)
	tx.noTouch = !touch
	return tx.Key(name)
}
