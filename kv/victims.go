package kv

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/codec"
)

// Eviction is a value of Redis's maxmemory-policy: which keys are deleted when the data reaches its limit.
type Eviction uint8

// How an Eviction chooses among keys. Those from leastRecent on go by stamps.
const (
	atRandom Eviction = iota + 1
	soonestDeadline
	leastRecent
	leastModified
	leastFrequent

	volatileOnly Eviction = 8 // only keys that have a deadline
)

// The policies.
const (
	NoEviction     Eviction = 0
	AllKeysRandom           = atRandom
	AllKeysLRU              = leastRecent
	AllKeysLRM              = leastModified
	AllKeysLFU              = leastFrequent
	VolatileRandom          = volatileOnly | atRandom
	VolatileTTL             = volatileOnly | soonestDeadline
	VolatileLRU             = volatileOnly | leastRecent
	VolatileLRM             = volatileOnly | leastModified
	VolatileLFU             = volatileOnly | leastFrequent
)

func (e Eviction) order() Eviction { return e &^ volatileOnly }

func (e Eviction) volatile() bool { return e&volatileOnly != 0 }

// CountsUses reports whether it is an LFU policy.
func (e Eviction) CountsUses() bool { return e.order() == leastFrequent }

// String is Redis's name for it.
func (e Eviction) String() string {
	order := [...]string{"noeviction", "random", "ttl", "lru", "lrm", "lfu"}[e.order()]
	switch {
	case e == NoEviction:
		return order
	case e.volatile():
		return "volatile-" + order
	}
	return "allkeys-" + order
}

func (s *Store) eviction() Eviction {
	if p := s.space.policy.Load(); p != nil {
		return p.Eviction
	}
	return NoEviction
}

// victims is the state of the eviction of keys, as against their leaving the hot tier.
type victims struct {
	wanted, progress signal
	stuck            atomic.Bool // the policy finds nothing to evict
	count            atomic.Int64
}

// Evicting reports whether the key that Observer.Expired is told of was evicted instead.
func (tx *Tx) Evicting() bool { return tx.evicting }

func (s *Store) runEviction() {
	d, stop := &s.space, s.stop
	var keys keySampler
	for {
		select {
		case <-stop:
			return
		case <-d.victims.wanted.next():
		case <-time.After(250 * time.Millisecond):
		}
		if d.excess() > s.tolerance() {
			s.evictKeys(&keys, stop)
		}
	}
}

// tolerance is the excess that starts no eviction. The ledger's first guess may be a little high, which
// must not cost keys while the data does not grow: from a start to the first write, and while the disk is full.
func (s *Store) tolerance() int64 {
	d := &s.space
	if s.Offset() != d.servedFrom.Load() && !d.has(atReserve) {
		return 0
	}
	return d.limit.Load() / 16
}

// evictKeys brings the data a little under its limit, if the policy lets it.
func (s *Store) evictKeys(sampler *keySampler, stop <-chan struct{}) {
	const tries = 4
	d, tx := &s.space, s.NewTx(nil)
	tx.noTouch, tx.giveUp = true, stop
	wanted := func() bool {
		select {
		case <-stop:
			return false
		default:
		}
		opened, _, _ := d.ledger.state()
		return opened && s.eviction() != NoEviction && !s.IsReplica() && !s.holdsExpiry() && d.excess() > -d.limit.Load()/128
	}
	for fruitless := 0; wanted(); s.applyLimit() {
		p, evicted := d.policy.Load(), false
		for _, c := range sampler.pick(s, p) {
			if !wanted() {
				break
			}
			evicted = tx.evict(c, p.Eviction) || evicted
		}
		s.Settle()
		if fruitless++; evicted {
			fruitless = 0
			d.victims.stuck.Store(false)
		} else if fruitless == tries {
			// Only saved keys are sampled.
			unsaved := s.evictable(p.Eviction) > 0 && s.meter.changed.Load() > 0 && s.saver.failure.Load() == nil
			if unsaved {
				s.requestCheckpoint()
			}
			d.victims.stuck.Store(!unsaved && !s.saver.busy.Load() || s.evictable(p.Eviction) == 0)
			s.applyLimit()
			return
		}
	}
}

func (k *keyspace) evictable(policy Eviction) int64 {
	if policy.volatile() {
		return k.expiring.Load()
	}
	return k.keys.Load()
}

func (s *Store) evictable(policy Eviction) (keys int64) {
	for _, space := range s.keyspaces() {
		keys += space.evictable(policy)
	}
	return keys
}

// evict deletes a key, and reports whether it did.
func (tx *Tx) evict(c candidate, policy Eviction) (evicted bool) {
	s := tx.store
	db := s.databaseOf(c.space)
	if db < 0 {
		return false
	}
	tx.Select(db)
	tx.Declare(c.name)
	// A key that cannot be read has been logged, and stays.
	_ = tx.Run(Write|Unadmitted, nil, func() error {
		k := tx.Key(c.name)
		r := k.r
		if !k.Exists() || r.space.id != c.space || policy.volatile() && k.Deadline() == NoDeadline || s.holdsExpiry() || !tx.Admit() {
			return nil
		}
		size := r.e.storedBytes()
		if r.large() {
			size += r.tree(mainTree).storedBytes() + r.tree(orderTree).storedBytes()
		}
		tx.evicting = true
		r.lapse([][]byte{[]byte("DEL"), r.name}, nil, r.clear)
		tx.evicting, evicted = false, true
		s.space.victims.count.Add(1)
		s.space.ledger.noteEviction(s.epoch, size)
		return nil
	})
	return evicted
}

// keySampler draws keys from the disk. A random key costs a search, so it has hands that each read on from
// a random place, and moves one of them each round.
type keySampler struct {
	policy Eviction
	hands  [16]hand
	round  int

	// For VolatileTTL: how far each expiry index has been read since the checkpoint of this epoch.
	fronts map[uint32][]byte
	epoch  uint32

	sample []candidate
	seen   map[candidateID]bool
	bytes  int
}

type hand struct {
	space uint32
	from  []byte
}

type candidateID struct {
	space uint32
	hash  uint64
}

type candidate struct {
	candidateID
	name  []byte
	worth int64
}

const (
	keysPerHand    = 32
	maxSampleBytes = 1 << 20
	// So few keys lie in so few blocks that the hands would bunch up. They are all looked at.
	fewToSample = 4096
)

// pick returns keys to evict, in order.
func (p *keySampler) pick(s *Store, policy *DiskPolicy) []candidate {
	if p.policy != policy.Eviction || p.seen == nil {
		*p = keySampler{policy: policy.Eviction, seen: map[candidateID]bool{}}
	}
	p.sample, p.bytes = nil, 0
	clear(p.seen)
	total := s.evictable(p.policy)
	switch {
	case p.policy == VolatileTTL:
		p.readFronts(s)
	case total <= fewToSample:
		for _, space := range s.keyspaces() {
			if space.evictable(p.policy) > 0 {
				p.read(s, &hand{space: space.id}, 2*fewToSample)
			}
		}
	}
	if total > 0 && p.policy != VolatileTTL && (total > fewToSample || len(p.sample) == 0) {
		p.round++
		for i := range p.hands {
			h := &p.hands[i]
			if i == p.round%len(p.hands) || s.databaseOf(h.space) < 0 {
				p.place(s, h, total)
			}
			p.read(s, h, keysPerHand)
		}
	}

	rand.Shuffle(len(p.sample), func(i, j int) { p.sample[i], p.sample[j] = p.sample[j], p.sample[i] })
	slices.SortStableFunc(p.sample, func(a, b candidate) int { return cmp.Compare(a.worth, b.worth) })
	samples := max(int(policy.Samples), 1)
	return p.sample[:(len(p.sample)+samples-1)/samples]
}

func (p *keySampler) section(space uint32) []byte {
	if p.policy.volatile() {
		return codec.ExpirySection(nil, space)
	}
	return codec.KeySection(nil, space)
}

func (p *keySampler) place(s *Store, h *hand, total int64) {
	at := rand.Int64N(total)
	*h = hand{}
	for _, space := range s.keyspaces() {
		if at -= space.evictable(p.policy); at < 0 {
			h.space = space.id
			_ = attempt(func() { h.from = s.randomPrefix(p.section(space.id)) }) // Or else it starts at the start.
			return
		}
	}
}

// readFronts samples the first deadlines of each database. It passes evicted keys only once per checkpoint.
func (p *keySampler) readFronts(s *Store) {
	if epoch := s.committed.Load(); p.fronts == nil || p.epoch != epoch {
		p.fronts, p.epoch = map[uint32][]byte{}, epoch
	}
	for _, space := range s.keyspaces() {
		if space.expiring.Load() > 0 {
			p.fronts[space.id] = p.read(s, &hand{space.id, p.fronts[space.id]}, len(p.hands)*keysPerHand)
		}
	}
}

// read adds up to n keys to the sample and moves the hand past them, or lifts it at the end or at damage.
// It returns the row of the first of them.
func (p *keySampler) read(s *Store, h *hand, n int) (first []byte) {
	space, from := h.space, h.from
	if *h = (hand{}); space == 0 {
		return nil
	}
	_ = attempt(func() {
		disk{s.db}.scan(p.section(space), nil, from, func(key, _ []byte) bool {
			if n == 0 || p.bytes > maxSampleBytes {
				*h = hand{space, bytes.Clone(codec.StoredKey(key))}
				return false
			}
			if p.consider(s, space, key) {
				if n--; first == nil {
					first = bytes.Clone(codec.StoredKey(key))
				}
			}
			return true
		})
	})
	return first
}

// consider adds a row's key to the sample, unless it is there already or memory knows that it does not qualify.
func (p *keySampler) consider(s *Store, space uint32, key []byte) (added bool) {
	due, name := int64(0), s.order.Name(key)
	if p.policy.volatile() {
		due, name = codec.SplitTimed(key)
	}
	id := candidateID{space, maphash.Bytes(s.nameSeed, name)}
	if p.seen[id] {
		return false
	}
	var used stamp
	s.withStripe(s.stripeOf(id.hash), func(st *stripe) {
		if c := st.find(id.hash, space, name); c == nil {
			used, added = st.sketch.recall(tagOf(id.hash), space), true
		} else if c.e.kind() != KindNone && (c.e.deadline != 0 || !p.policy.volatile()) {
			used, due, added = c.stamp(), c.e.deadline, true
		}
	})
	if added {
		c := candidate{candidateID: id, name: bytes.Clone(name)}
		if order := p.policy.order(); order == soonestDeadline {
			c.worth = due
		} else if order >= leastRecent {
			c.worth = s.worth(used)
		}
		p.seen[id], p.sample, p.bytes = true, append(p.sample, c), p.bytes+len(name)
	}
	return added
}
