package kv

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// smallFS is a file system in memory with so many bytes, of which another program has taken some.
type smallFS struct {
	vfs.FS
	total   int64
	taken   atomic.Int64
	refused atomic.Int64
}

func (fs *smallFS) used(dir string) (bytes int64) {
	names, _ := fs.List(dir)
	for _, name := range names {
		if info, err := fs.Stat(fs.PathJoin(dir, name)); err == nil && info.IsDir() {
			bytes += fs.used(fs.PathJoin(dir, name))
		} else if err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

func (fs *smallFS) free() int64 { return max(fs.total-fs.taken.Load()-fs.used("data"), 0) }

func (fs *smallFS) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: uint64(fs.free()), TotalBytes: uint64(fs.total)}, nil
}

func (fs *smallFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil || fs.total >= 1<<30 { // No test fills so much.
		return file, err
	}
	return smallFile{file, fs}, nil
}

type smallFile struct {
	vfs.File
	fs *smallFS
}

func (f smallFile) Preallocate(_, _ int64) error { return syscall.ENOTSUP }

func (f smallFile) Write(p []byte) (int, error) {
	if free := f.fs.free(); free < int64(len(p)) {
		f.fs.refused.Add(1)
		n, _ := f.File.Write(p[:free])
		return n, syscall.ENOSPC
	}
	return f.File.Write(p)
}

// cache is a served store of strings that do not compress, on a smallFS.
type cache struct {
	*harness
	disk   *smallFS
	policy DiskPolicy
}

const cachedBytes = 2000

func newCache(t *testing.T, diskBytes int64, policy DiskPolicy) *cache {
	t.Helper()
	policy.Samples, policy.LFULogFactor, policy.LFUDecayMinutes = 5, 10, 1
	c := &cache{&harness{t: t}, &smallFS{FS: vfs.NewMem(), total: diskBytes}, policy}
	c.nowMs.Store(1_700_000_000_000)
	c.start()
	t.Cleanup(func() { c.must(c.store.Close()) })
	return c
}

func (c *cache) start() {
	c.t.Helper()
	var err error
	c.store, err = Open(Options{
		Dir: "data", FS: c.disk, Clock: c.nowMs.Load, MemoryBytes: MinMemoryBytes, MaxDiskBytes: c.policy.MaxBytes,
		Fatal: func(err error) { panic(err) },
	})
	c.must(err)
	c.tx = c.store.NewReplayTx()
	c.must(c.store.Recover(func(command []byte) error {
		var id int
		if _, err := fmt.Sscanf(string(command), "*2\r\n$3\r\nSET\r\n$8\r\nk%7d", &id); err == nil {
			return c.set(id, NoDeadline)
		} else if _, err := fmt.Sscanf(string(command), "*2\r\n$3\r\nDEL\r\n$8\r\nk%7d", &id); err == nil {
			return c.del(id)
		}
		return nil
	}))
	c.tx = c.store.NewTx(nil)
	c.store.SetDiskPolicy(c.policy)
}

func cachedName(id int) []byte { return fmt.Appendf(nil, "k%07d", id) }

func cachedValue(id int) []byte {
	value := make([]byte, cachedBytes)
	_, _ = rand.NewChaCha8([32]byte{byte(id), byte(id >> 8), byte(id >> 16)}).Read(value)
	return value
}

func (c *cache) on(id int, mode Mode, command string, body func(Key)) error {
	name := cachedName(id)
	c.tx.Declare(name)
	return c.tx.Run(mode, [][]byte{[]byte(command), name}, func() error {
		body(c.tx.Key(name))
		return nil
	})
}

func (c *cache) set(id int, deadline int64) error {
	c.nowMs.Add(1)
	return c.on(id, Write|Grow, "SET", func(k Key) { k.SetString(cachedValue(id), deadline) })
}

func (c *cache) del(id int) error { return c.on(id, Write, "DEL", func(k Key) { k.Delete() }) }

// count reads the keys [from, to), and returns how many exist.
func (c *cache) count(from, to int) (n int) {
	c.t.Helper()
	for id := from; id < to; id++ {
		c.must(c.on(id, Read, "GET", func(k Key) {
			if k.Exists() {
				if n++; string(String{k}.Bytes()) != string(cachedValue(id)) {
					c.t.Fatalf("key %d has a wrong value", id)
				}
			}
		}))
	}
	return n
}

// fill writes keys from an id on until one is refused, and returns that one's.
func (c *cache) fill(from int) int {
	c.t.Helper()
	for id := from; id < 100_000; id++ {
		if err := c.set(id, NoDeadline); errors.Is(err, ErrDiskFull) {
			return id
		} else {
			c.must(err)
		}
	}
	c.t.Fatal("no write was refused")
	return 0
}

func (c *cache) eventually(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting for %s: %+v", what, c.store.Stats())
		}
	}
}

func (c *cache) settle() {
	c.t.Helper()
	c.must(c.store.Checkpoint())
	c.eventually("eviction", func() bool { return c.store.space.excess() <= 0 })
}

func TestTheLimitRefusesGrowthUntilKeysAreDeleted(t *testing.T) {
	t.Parallel()
	const limit = 3 << 20
	c := newCache(t, 1<<30, DiskPolicy{MaxBytes: limit})
	for round := range 4 { // What is overwritten does not count.
		for id := range limit / 2 / cachedBytes {
			if err := c.set(id, NoDeadline); err != nil {
				t.Fatalf("round %d: %v", round, err)
			}
		}
	}
	n := c.fill(0)
	if bytes := n * cachedBytes; bytes < limit*6/10 || bytes > limit*12/10 {
		t.Errorf("%d bytes fit in a limit of %d", bytes, limit)
	}
	if got := c.count(0, n); got != n {
		t.Errorf("%d of %d keys are left", got, n)
	}
	for id := 0; id < n; id += 2 {
		c.must(c.del(id))
	}
	c.eventually("writes to resume", func() bool { return c.set(0, NoDeadline) == nil })
}

func TestEvictionKeepsWhatThePolicyPrefers(t *testing.T) {
	t.Parallel()
	const limit, favourites, all = 1 << 20, 50, 1200
	for _, policy := range []Eviction{AllKeysLRU, AllKeysLFU, AllKeysLRM, AllKeysRandom, VolatileLRU, VolatileLRM, VolatileTTL, VolatileRandom} {
		t.Run(policy.String(), func(t *testing.T) {
			t.Parallel()
			c := newCache(t, 1<<30, DiskPolicy{MaxBytes: limit, Eviction: policy})
			deadline := func(id int) int64 {
				switch {
				case id >= favourites:
					return c.nowMs.Load() + 1e6
				case policy == VolatileRandom:
					return NoDeadline
				}
				return c.nowMs.Load() + 1e9
			}
			for id := range all {
				c.must(c.set(id, deadline(id)))
				if id%100 != 99 {
					continue
				}
				c.store.tickRecency()
				if c.count(0, favourites); policy.order() == leastModified {
					for id := range favourites {
						c.must(c.on(id, Write, "PEXPIREAT", func(k Key) {
							if k.Exists() {
								k.SetDeadline(k.Deadline() + 1)
							}
						}))
					}
				}
				c.chill() // The favourites are cold too.
				c.settle()
			}
			kept, others := c.count(0, favourites), c.count(favourites, all)
			if preferred := kept >= favourites*9/10; preferred == (policy == AllKeysRandom) {
				t.Errorf("%d of %d favourites are left", kept, favourites)
			}
			if bytes := (kept + others) * cachedBytes; bytes < limit/2 || bytes > limit {
				t.Errorf("%d bytes are left, with a limit of %d", bytes, limit)
			}
			if evicted := c.store.Stats().EvictedKeys; evicted < int64(all-kept-others) || evicted > all {
				t.Errorf("%d keys are gone, and %d are counted", all-kept-others, evicted)
			}
		})
	}
}

func TestAVolatilePolicyRefusesWhenNoKeyHasADeadline(t *testing.T) {
	t.Parallel()
	c := newCache(t, 1<<30, DiskPolicy{MaxBytes: 1 << 20, Eviction: VolatileLFU})
	if n := c.fill(0); c.count(0, n) != n {
		t.Error("a key without a deadline was evicted")
	}
}

func TestAnotherProgramTakesTheLastByte(t *testing.T) {
	t.Parallel()
	const keys, deleted = 500, 50
	c := newCache(t, 16<<20, DiskPolicy{Eviction: AllKeysLRU})
	if limit := c.store.Stats().DiskLimitBytes; limit < 7<<20 || limit > 8<<20 {
		t.Errorf("the default limit is %d", limit)
	}
	for id := range keys {
		c.must(c.set(id, NoDeadline))
		if id == keys/2 {
			c.must(c.store.Checkpoint())
		}
	}
	c.store.Settle()
	c.eventually("the ballast", func() bool { return c.store.space.ballast.spendable.Load() > 0 })
	c.disk.taken.Add(c.disk.free())
	c.eventually("a refusal", func() bool { return errors.Is(c.set(keys-1, NoDeadline), ErrDiskFull) })
	for id := range deleted {
		c.must(c.del(id))
		c.store.Settle()
	}
	for range 2 {
		c.store.Abandon()
		c.disk.taken.Add(c.disk.free())
		c.start()
		if gone, left := deleted-c.count(0, deleted), c.count(deleted, keys); gone != deleted || left != keys-deleted {
			t.Fatalf("after a start on the full disk %d deletions and %d keys are there", gone, left)
		}
	}
	if err := c.set(0, NoDeadline); !errors.Is(err, ErrDiskFull) {
		t.Errorf("a write to the full disk got %v", err)
	}
	c.disk.taken.Store(0)
	c.eventually("writes to resume", func() bool { return c.set(0, NoDeadline) == nil })
	if refused := c.disk.refused.Load(); refused > 1000 || c.count(deleted, keys) != keys-deleted {
		t.Errorf("%d writes met the full disk, and %d keys were evicted", refused, c.store.Stats().EvictedKeys)
	}
}

func TestTheDefaultLimitOfAFullCacheOutlastsRestarts(t *testing.T) {
	t.Parallel()
	c := newCache(t, 64<<20, DiskPolicy{Eviction: AllKeysLRU})
	restart := func(taken int64) int64 {
		c.must(c.store.Close())
		c.disk.taken.Store(taken)
		c.start()
		limit := c.store.Stats().DiskLimitBytes
		c.eventually("a note of the limit", func() bool { return c.store.notedLimit() == limit })
		return limit
	}
	first := restart(40 << 20)
	for id := range int(first * 3 / 4 / cachedBytes) {
		c.must(c.set(id, NoDeadline))
	}
	for _, taken := range []int64{40 << 20, 42 << 20} {
		if limit := restart(taken); limit < first || limit > first+first/20 {
			t.Errorf("with %d bytes taken, the limit went from %d to %d", taken, first, limit)
		}
	}
}

func TestAReplicaIgnoresTheLimitUntilItIsPromoted(t *testing.T) {
	t.Parallel()
	const keys = 1000
	for _, policy := range []Eviction{NoEviction, AllKeysLRU} {
		c := newCache(t, 1<<30, DiskPolicy{})
		for id := range keys {
			c.must(c.set(id, NoDeadline))
		}
		c.must(c.store.Checkpoint())
		c.store.BecomeReplica()
		c.store.SetDiskPolicy(DiskPolicy{MaxBytes: MinDiskBytes, Eviction: policy})
		if c.store.space.has(behind|atLimit) || c.count(0, keys) != keys {
			t.Errorf("%v: the replica holds back commands, or evicts", policy)
		}
		c.must(c.store.Promote())
		if policy != NoEviction {
			c.settle()
		} else if err := c.set(0, NoDeadline); !errors.Is(err, ErrDiskFull) || c.count(0, keys) != keys {
			t.Errorf("once promoted it lost keys, or a write got %v", err)
		}
	}
}

func TestNothingIsEvictedOrExpiredBehindTheFence(t *testing.T) {
	t.Parallel()
	const keys = 1000
	c := newCache(t, 1<<30, DiskPolicy{})
	for id := range keys {
		c.must(c.set(id, NoDeadline))
	}
	c.must(c.set(keys, c.nowMs.Load()+2))
	c.must(c.store.Checkpoint())
	var shut atomic.Bool
	shut.Store(true)
	c.store.SetFence(shut.Load)
	c.nowMs.Add(10)
	offset := c.store.Offset()

	c.store.SetDiskPolicy(DiskPolicy{MaxBytes: MinDiskBytes, Eviction: AllKeysLRU, Samples: 5})
	evicted := c.store.NewTx(nil).evict(candidate{candidateID: candidateID{space: c.store.keyspaces()[0].id}, name: cachedName(0)}, AllKeysLRU)
	c.must(c.on(keys, Write|Unadmitted, "DEL", func(k Key) {
		if k.Exists() || c.tx.Admit() {
			t.Error("a lapsed key shows, or may be written while it is hidden")
		}
	}))
	if evicted || c.store.Offset() != offset || c.count(0, keys) != keys {
		t.Error("a key has gone behind the fence")
	}
	shut.Store(false)
	c.settle()
}

func TestTablesThatOverlapLikeStairsAreCompacted(t *testing.T) {
	t.Parallel()
	c := newCache(t, 1<<30, DiskPolicy{})
	db, row := c.store.db, func(step int) []byte { return fmt.Appendf(nil, "\xFEstep%03d", step) }
	for step := range maxSublevels + 1 {
		c.must(errors.Join(db.Set(row(step), nil, pebble.NoSync), db.Set(row(step+1), nil, pebble.NoSync), db.Flush()))
	}
	c.eventually("a level 0 that lets checkpoints pass", func() bool { return db.Metrics().Levels[0].Sublevels < maxSublevels })
}

func TestASlightExcessEvictsOnlyWhileTheDataGrows(t *testing.T) {
	t.Parallel()
	const keys = 1000
	c := newCache(t, 32<<20, DiskPolicy{})
	for id := range keys {
		c.must(c.set(id, NoDeadline))
	}
	c.must(c.store.Close())
	c.start()
	d := &c.store.space
	c.eventually("a survey", func() bool { return d.tender.last.Load() != nil && !d.ledger.stale.Load() })
	c.store.SetDiskPolicy(DiskPolicy{MaxBytes: c.store.Stats().DiskUsedBytes * 98 / 100, Eviction: AllKeysLRU, Samples: 5})
	if excess := d.excess(); excess <= 0 || excess > c.store.tolerance() {
		t.Errorf("after a start the excess is %d, and %d is tolerated", excess, c.store.tolerance())
	}
	c.must(c.set(keys, NoDeadline))
	c.settle()
	c.disk.taken.Add(c.disk.free() - 1<<20)
	if c.store.checkRoom(); c.store.tolerance() == 0 {
		t.Error("nothing is tolerated on a full disk")
	}
}

func TestAWriteLargerThanTheRoomIsRefused(t *testing.T) {
	t.Parallel()
	c := newCache(t, 8<<20, DiskPolicy{})
	err := c.tx.Run(Write|Grow, [][]byte{[]byte("SET"), make([]byte, 5<<20)}, func() error { return nil })
	if !errors.Is(err, ErrDiskFull) {
		t.Errorf("got %v", err)
	}
	c.must(c.set(0, NoDeadline))
}

func TestUseIsRememberedOfColdKeys(t *testing.T) {
	c := newCache(t, 1<<30, DiskPolicy{})
	peek := func(id int) (idle time.Duration, count uint8) {
		c.run(Read, func(tx *Tx) { idle, count = tx.Peek(cachedName(id)).Idle(), tx.Peek(cachedName(id)).Frequency() }, string(cachedName(id)))
		return idle.Round(time.Second), count
	}
	c.nowMs.Add(50_000)
	c.store.tickRecency()
	c.must(c.set(1, NoDeadline))
	c.nowMs.Add(7000)
	for range 2 {
		c.chill()
		if idle, _ := peek(1); idle != 7*time.Second {
			t.Errorf("idle for %v", idle)
		}
	}

	c.store.SetDiskPolicy(DiskPolicy{Eviction: AllKeysLFU, LFUDecayMinutes: 1})
	c.must(c.set(2, NoDeadline))
	for range 10 {
		c.chill()
		c.count(2, 3)
	}
	c.nowMs.Add(3 * 60_000)
	if _, count := peek(2); count != firstCount+10-3 {
		t.Errorf("the count is %d", count)
	}
}
