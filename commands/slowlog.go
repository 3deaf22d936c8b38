package commands

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

const slowlogFlags = Admin | Loading | Stale | keyless

var _ = register(Spec{Name: "slowlog", Arity: -2, Summary: "Inspect the log of slow commands.", Subcommands: []Spec{
	{Name: "get", Arity: -2, Flags: slowlogFlags, Usage: "[<count>]",
		Summary:     "Return the latest slow commands: ten, or all for -1.",
		Differences: "Times include waiting for locks, the disk, and a client that is slow to take a big reply.", Session: slowlogGet},
	{Name: "len", Arity: 2, Flags: slowlogFlags, Summary: "Count the entries.", Session: slowlogLen},
	{Name: "reset", Arity: 2, Flags: slowlogFlags, Summary: "Empty the log.", Session: slowlogReset},
}})

type slowEntry struct {
	id, unixSeconds, micros int64
	args                    []string
	addr, name              string
}

type slowlog struct {
	mu      sync.Mutex
	entries []slowEntry // oldest first
	nextID  int64
	tallies map[string]slowTally // by command, since CONFIG RESETSTAT
}

type slowTally struct {
	count    int64
	sum, max time.Duration
}

func (t slowTally) plus(other slowTally) slowTally {
	return slowTally{t.count + other.count, t.sum + other.sum, max(t.max, other.max)}
}

func (s *Session) logSlow(c *command, args Args, took time.Duration) {
	conf := s.settings.Values()
	maxArgs, maxBytes := int(conf.SlowlogMaxArgs), int(conf.SlowlogMaxArgBytes)
	entry := slowEntry{unixSeconds: time.Now().Unix(), micros: took.Microseconds(), addr: s.remoteAddr, name: s.readProfile().name}
	for i, arg := range redacted(c, args)[:min(len(args), maxArgs)] {
		switch {
		case i == maxArgs-1 && len(args) > maxArgs:
			entry.args = append(entry.args, fmt.Sprintf("... (%d more arguments)", len(args)-i))
		case len(arg) > maxBytes:
			entry.args = append(entry.args, fmt.Sprintf("%s... (%d more bytes)", arg[:maxBytes], len(arg)-maxBytes))
		default:
			entry.args = append(entry.args, string(arg))
		}
	}
	log := &s.server.slowlog
	log.mu.Lock()
	defer log.mu.Unlock()
	entry.id = log.nextID
	log.nextID++
	log.entries = append(log.entries, entry)
	log.entries = log.entries[max(0, int64(len(log.entries))-conf.SlowlogMaxLen):]
	if log.tallies == nil {
		log.tallies = map[string]slowTally{}
	}
	log.tallies[c.fullName] = log.tallies[c.fullName].plus(slowTally{1, took, took})
}

func (log *slowlog) readTallies() map[string]slowTally {
	log.mu.Lock()
	defer log.mu.Unlock()
	return maps.Clone(log.tallies)
}

func (log *slowlog) resetTallies() {
	log.mu.Lock()
	defer log.mu.Unlock()
	log.tallies = nil
}

func slowlogGet(s *Session, args Args, out *Reply) (err error) {
	count := int64(10)
	if len(args) > 3 {
		return errSubcommandSyntax(args)
	}
	if len(args) == 3 {
		if count, err = args.Int(2); err != nil || count < -1 {
			return Error("ERR count should be greater than or equal to -1")
		}
	}
	log := &s.server.slowlog
	log.mu.Lock()
	defer log.mu.Unlock()
	entries := log.entries
	if count >= 0 {
		entries = entries[max(0, int64(len(entries))-count):]
	}
	out.Array(len(entries))
	for _, entry := range slices.Backward(entries) {
		out.Array(6)
		out.Int(entry.id)
		out.Int(entry.unixSeconds)
		out.Int(entry.micros)
		writeTexts(out, entry.args)
		out.BulkString(entry.addr)
		out.BulkString(entry.name)
	}
	return nil
}

func slowlogLen(s *Session, _ Args, out *Reply) error {
	log := &s.server.slowlog
	log.mu.Lock()
	defer log.mu.Unlock()
	out.Int(int64(len(log.entries)))
	return nil
}

func slowlogReset(s *Session, _ Args, out *Reply) error {
	log := &s.server.slowlog
	log.mu.Lock()
	defer log.mu.Unlock()
	log.entries = nil
	out.OK()
	return nil
}
