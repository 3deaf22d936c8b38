package script

import (
	"container/list"
	"crypto/sha1"
	"encoding/hex"
	"sync"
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

// Add compiles source, whose digest is d. Unless it is kept, newer scripts may evict it.
func (c *Cache) Add(d Digest, source []byte, keep bool) (*Script, error) {
	s := c.Find(d)
	if s == nil {
		var err error
		if s, err = c.compile(d, source); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(d)
	entry := cached{Script: s, sourceBytes: int64(len(source))}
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

func (c *Cache) compile(d Digest, source []byte) (*Script, error) {
	flags, code, err := parseScript(source)
	if err != nil {
		return nil, err
	}
	if c.runtime == nil {
		c.runtime = newRuntime(c.options, false)
	}
	compiled, err := c.runtime.state.Compile(string(code), "@user_script")
	if err != nil {
		return nil, errorf("Error compiling script (new function): %v", err)
	}
	return &Script{Name: d.String(), Flags: flags, runtime: c.runtime, code: compiled}, nil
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
