package kv

import (
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// MinMemoryBytes is the smallest budget that a server can be given.
const MinMemoryBytes = 32 << 20

// shares is how a budget is divided.
type shares struct {
	cache int64 // Pebble's blocks
	heap  int64 // Go's memory limit
	live  int64 // what may survive a collection; the rest of the heap is the collector's headroom
	hot   int64 // the hot tier's part of that, when little else is on the heap
}

func (s *Store) shares(total int64) shares {
	// The program's own pages, the runtime's tables, and what else the heap holds in an idle server.
	const program, runtimeTables, idleHeap = 24 << 20, 7 << 20, 3 << 20
	sh := shares{cache: total / 5}
	if !s.opts.OwnsProcess {
		sh.hot = total / 2
		return sh
	}
	sh.heap = max(total-sh.cache-program, 28<<20)
	sh.live = (sh.heap - runtimeTables) / 100 * 62
	sh.hot = sh.live - idleHeap
	if !cacheOffHeap {
		sh.heap, sh.live = sh.heap+sh.cache, sh.live+sh.cache
	}
	return sh
}

// catalog is the most that the catalog may take: first from the block cache, and then from the hot tier.
func (sh shares) catalog() int64 { return sh.cacheToCatalog() + sh.hot/3 }

func (sh shares) cacheToCatalog() int64 { return sh.cache / 3 * 2 }

// budget applies the memory setting.
type budget struct {
	total atomic.Int64

	mu           sync.Mutex
	shares       shares
	cache        *pebble.Cache
	unreserve    func()
	fragmented   chan struct{}
	borrowers    int
	catalogBytes int64
	squeeze      int64  // what the heap needs beyond its share, even with the hot tier at its least
	cycles       uint64 // of the collector, when the heap was last looked at
}

func (s *Store) openBudget() {
	s.budget.cache = pebble.NewCache(s.shares(s.opts.MemoryBytes).cache)
	s.budget.fragmented = make(chan struct{}, 1)
	s.SetMemory(s.opts.MemoryBytes)
}

// Lend takes about half of the hot tier's memory for a staged store, until giveBack is called.
// It must not be called inside Run.
func (s *Store) Lend() (bytes int64, giveBack func()) {
	const least = 8 << 20
	b := &s.budget
	borrow := func(n int) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.borrowers += n
		s.applyBudget()
	}
	borrow(1)
	s.makeRoom(0)
	return max(s.shares(b.total.Load()).hot/2, least), sync.OnceFunc(func() { borrow(-1) })
}

// SetMemory changes the budget. The block cache cannot grow past its size at the start.
func (s *Store) SetMemory(bytes int64) {
	b := &s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.total.Store(bytes)
	s.applyBudget()
	nudge(s.cataloguer.wake)
}

// setCatalogBytes moves the memory that the catalog takes from the block cache to the heap.
func (s *Store) setCatalogBytes(bytes int64) {
	b := &s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes &^= 1<<20 - 1; bytes != b.catalogBytes {
		limit := s.meter.limit.Load()
		b.catalogBytes = bytes
		s.applyBudget()
		s.meter.limit.Store(limit) // It has given way to the rest of the heap.
	}
}

// applyBudget needs the budget's lock.
func (s *Store) applyBudget() {
	b := &s.budget
	bytes := b.total.Load()
	if b.shares = s.shares(bytes); b.borrowers > 0 {
		b.shares.hot, b.shares.cache = b.shares.hot/2, b.shares.cache*3/4
	}
	fromCache := min(b.catalogBytes, s.shares(bytes).cacheToCatalog())
	b.shares.cache -= fromCache
	if cacheOffHeap {
		b.shares.heap, b.shares.live = b.shares.heap+fromCache, b.shares.live+fromCache
	}
	s.applySqueeze()
	s.meter.limit.Store(b.shares.hot)
	// A bigger budget buys rarer checkpoints with a longer recovery, up to a point.
	s.meter.workLimit.Store(min(max(bytes/128, 1<<20), 8<<20))
	s.meter.journalLimit.Store(min(max(bytes, 64<<20), 1<<30))
	if s.opts.OwnsProcess {
		debug.SetGCPercent(200)
	}
}

// applySqueeze gives the heap up to half of the block cache, and then a 25th of the budget on top.
// No more, since the C allocator may keep what the cache gives up.
// It needs the budget's lock.
func (s *Store) applySqueeze() {
	b := &s.budget
	fromCache := min(b.squeeze, b.shares.cache/2)
	if b.unreserve != nil {
		b.unreserve()
	}
	b.unreserve = b.cache.Reserve(int(max(b.cache.MaxSize()-b.shares.cache+fromCache, 0)))
	if s.opts.OwnsProcess {
		debug.SetMemoryLimit(b.shares.heap + fromCache*one(cacheOffHeap) + min(b.squeeze-fromCache, b.total.Load()/25))
	}
}

func (b *budget) close() {
	if b.cache != nil {
		b.cache.Unref()
	}
}

func (s *Store) watchResources() {
	s.tickRecency()
	s.watchDisk()
	if s.opts.OwnsProcess {
		s.watchHeap()
		s.watchSlots()
	}
}

// watchHeap has the hot tier give way to whatever else is on the heap: client buffers, views,
// compactions, and fragments of spans. A collector with no headroom would take all of the CPU.
func (s *Store) watchHeap() {
	samples := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}, {Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}, {Name: "/gc/heap/goal:bytes"}}
	metrics.Read(samples)
	b := &s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if cycles := samples[0].Value.Uint64(); cycles != b.cycles {
		// A collector that runs this often, and has next to no headroom, has lost it to half-empty spans.
		headroom := int64(samples[3].Value.Uint64()) - int64(samples[1].Value.Uint64())
		lost := int64(0)
		if due := b.shares.heap - b.shares.live; cycles > b.cycles+1 && headroom < due/8 {
			lost = due / 2
			nudge(b.fragmented)
		}
		b.cycles = cycles
		other := int64(samples[1].Value.Uint64()+samples[2].Value.Uint64()) - s.meter.hot.Load()
		least := b.shares.hot / 4
		target := min(max(b.shares.live-other, least), b.shares.hot)
		// It rises at once, and falls by steps.
		if squeeze := max((other+least-b.shares.live)/2*3, b.squeeze/4*3, lost); squeeze != b.squeeze {
			b.squeeze = min(squeeze, b.total.Load()/5)
			s.applySqueeze()
		}
		s.meter.limit.Store((s.meter.limit.Load() + target) / 2)
	}
}
