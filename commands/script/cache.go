package script

import (
	"container/list"
	"crypto/sha1"
	"encoding/hex"
	"sync"

	"github.com/cairndb/cairn/commands/lua"
)

// maxEvaluated is how many scripts that came only through EVAL are kept, as in Redis.
const maxEvaluated = 500

// Digest is the SHA-1 of a script's source.
type Digest [sha1.Size]byte

// DigestOf returns the digest that names source.
func DigestOf(source []byte) Digest { return sha1.Sum(source) }

// ParseDigest reads a digest in hexadecimal of either case.
func ParseDigest(text []byte) (d Digest, ok bool) {
	if len(text) != hex.EncodedLen(len(d)) {
		return d, false
	}
	_, err := hex.Decode(d[:], text)
	return d, err == nil
}

// String returns the digest in hexadecimal.
func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// Cache holds the scripts of EVAL and SCRIPT LOAD.
type Cache struct {
	options Options
	runtime *runtime // nil until a script needs it

	mu          sync.Mutex
	scripts     map[Digest]cached
	evaluated   list.List // of the Digests that may be evicted, the least recently run first
	sourceBytes int64
	evicted     int64
}

type cached struct {
	*Script
	sourceBytes int64
	place       *list.Element // in evaluated; nil for a script that is kept until a flush
}

// NewCache returns an empty cache.
func NewCache(options Options) *Cache { return &Cache{options: options, scripts: map[Digest]cached{}} }

// Find returns a script, or nil.
func (c *Cache) Find(d Digest) *Script {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.scripts[d].Script
}

// Use is Find for a script that is about to run.
func (c *Cache) Use(d Digest) *Script {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.scripts[d]
	if entry.place != nil {
		c.evaluated.MoveToBack(entry.place)
	}
	return entry.Script
}

// Draft is a script on its way into a Cache.
type Draft struct {
	Digest Digest

	source   []byte
	compiled bool
	flags    Flags
	program  lua.Program
	err      error
}

// Prepare compiles source, unless it is cached. Any goroutine may call it, so no
// other client need wait. Add reports any error.
func (c *Cache) Prepare(source []byte) Draft {
	d := Draft{Digest: DigestOf(source), source: source}
	if c.Find(d.Digest) == nil {
		d.compile()
	}
	return d
}

func (d *Draft) compile() {
	var code []byte
	d.compiled = true
	if d.flags, code, d.err = parseScript(d.source); d.err != nil {
		return
	}
	if d.program, d.err = lua.Translate(string(code), "@user_script"); d.err != nil {
		d.err = errorf("Error compiling script (new function): %v", d.err)
	}
}

// Add caches a script. Unless it is kept, newer scripts may evict it.
func (c *Cache) Add(draft Draft, keep bool) (*Script, error) {
	d := draft.Digest
	s := c.Find(d)
	if s == nil {
		var err error
		if s, err = c.load(draft); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(d)
	entry := cached{Script: s, sourceBytes: int64(len(draft.source))}
	if !keep {
		if c.evaluated.Len() == maxEvaluated {
			c.remove(c.evaluated.Front().Value.(Digest))
			c.evicted++
		}
		entry.place = c.evaluated.PushBack(d)
	}
	c.scripts[d] = entry
	c.sourceBytes += entry.sourceBytes
	return s, nil
}

func (c *Cache) load(d Draft) (*Script, error) {
	if !d.compiled { // It has left the cache since Prepare.
		d.compile()
	}
	if d.err != nil {
		return nil, d.err
	}
	if c.runtime == nil {
		c.runtime = newRuntime(c.options, false)
	}
	return &Script{Name: d.Digest.String(), Flags: d.flags, runtime: c.runtime, code: c.runtime.state.Load(d.program)}, nil
}

// remove needs mu.
func (c *Cache) remove(d Digest) {
	entry := c.scripts[d]
	if entry.place != nil {
		c.evaluated.Remove(entry.place)
	}
	c.sourceBytes -= entry.sourceBytes
	delete(c.scripts, d)
}

// Flush forgets every script, and the Lua state with them.
func (c *Cache) Flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.runtime, c.scripts, c.sourceBytes = nil, map[Digest]cached{}, 0
	c.evaluated.Init()
}

// CacheStats is what INFO shows of a Cache.
type CacheStats struct{ Scripts, SourceBytes, Evicted int64 }

// Stats describes the cache.
func (c *Cache) Stats() CacheStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return CacheStats{int64(len(c.scripts)), c.sourceBytes, c.evicted}
}

// ResetStats starts the count of evictions again.
func (c *Cache) ResetStats() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evicted = 0
}
