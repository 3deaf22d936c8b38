package commands

import (
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "object", Arity: -2, Summary: "Inspect a key's value.", Subcommands: []Spec{
		{Name: "encoding", Arity: 3, Keys: keyAt(2), Flags: ReadOnly, ACL: aclKeyspace, Usage: "<key>",
			Summary: "Name the encoding that Redis would give this value.",
			Differences: "Cairn has its own layouts. The answer is what Redis, with its default limits, says of the same value " +
				"written afresh; Redis's own also depends on the value's history.",
			Run: inspect(objectEncoding)},
		{Name: "freq", Arity: 3, Keys: keyAt(2), Flags: ReadOnly, ACL: aclKeyspace, Usage: "<key>",
			Summary:     "Give the logarithmic count of a key's uses, under an LFU policy.",
			Differences: "Counts start afresh at each start, and only those of the most used keys are kept once they leave memory.",
			RunWith:     objectFreq},
		{Name: "idletime", Arity: 3, Keys: keyAt(2), Flags: ReadOnly, ACL: aclKeyspace, Usage: "<key>",
			Summary:     "Give the seconds since a key was last used.",
			Differences: "Times are kept for the keys in memory and for those that left it last. Any other key counts as last used at the server's start.",
			RunWith:     objectIdleTime},
		{Name: "refcount", Arity: 3, Keys: keyAt(2), Flags: ReadOnly, ACL: aclKeyspace, Usage: "<key>",
			Summary: "Count the keys that hold this value: one, as values are never shared.",
			Run:     inspect(objectRefcount)},
	}})
)

const (
	policyNote     = "Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust."
	errNoFrequency = Error("ERR An LFU maxmemory policy is not selected, access frequency not tracked. " + policyNote)
	errNoIdleTime  = Error("ERR An LFU maxmemory policy is selected, idle time not tracked. " + policyNote)
)

// More of Redis's default limits for its compact encodings.
const (
	maxEmbeddedBytes     = 41 // name and value together
	maxListpackFields    = 512
	maxListpackListBytes = 8192
)

// inspect makes the handler of a subcommand that answers null for a missing key.
func inspect(answer func(key kv.Key, name []byte, out *Reply) error) func(*kv.Tx, Args, *Reply) error {
	return func(tx *kv.Tx, args Args, out *Reply) error {
		key := tx.Peek(args[2])
		if !key.Exists() {
			out.Null()
			return nil
		}
		return answer(key, args[2], out)
	}
}

func objectFreq(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	return inspect(func(key kv.Key, _ []byte, out *Reply) error {
		if !conf.Disk.Eviction.CountsUses() {
			return errNoFrequency
		}
		out.Int(int64(key.Frequency()))
		return nil
	})(tx, args, out)
}

func objectIdleTime(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	return inspect(func(key kv.Key, _ []byte, out *Reply) error {
		if conf.Disk.Eviction.CountsUses() {
			return errNoIdleTime
		}
		out.Int(int64(key.Idle().Seconds()))
		return nil
	})(tx, args, out)
}

func objectRefcount(_ kv.Key, _ []byte, out *Reply) error {
	out.Int(1)
	return nil
}

func objectEncoding(key kv.Key, name []byte, out *Reply) error {
	out.BulkString(encodingOf(key, name))
	return nil
}

func encodingOf(key kv.Key, name []byte) string {
	switch key.Kind() {
	case kv.KindString:
		return stringEncoding(kv.String{Key: key}, name)
	case kv.KindList:
		return listEncoding(kv.List{Key: key})
	case kv.KindSet:
		return setEncoding(kv.Set{Key: key})
	case kv.KindZSet:
		return zsetEncoding(kv.ZSet{Key: key})
	case kv.KindStream:
		return "stream"
	default:
		return hashEncoding(kv.Hash{Key: key})
	}
}

func stringEncoding(s kv.String, name []byte) string {
	if s.Len() <= num.MaxIntLen {
		if _, ok := num.ParseInt(s.Bytes()); ok {
			return "int"
		}
	}
	if len(name)+s.Len() <= maxEmbeddedBytes {
		return "embstr"
	}
	return "raw"
}

func listEncoding(l kv.List) string {
	size := 7 // a listpack's header and end mark
	for value := range l.Range(0, l.Len(), false) {
		if size += listpackEntryBytes(value); size > maxListpackListBytes {
			return "quicklist"
		}
	}
	return "listpack"
}

// listpackEntryBytes returns the room that a value under 16 KB takes in a
// listpack: a header, the data, and the length again.
func listpackEntryBytes(value []byte) int {
	n, isInt := num.ParseInt(value)
	switch {
	case !isInt && len(value) < 64:
		return len(value) + 2
	case !isInt && len(value) < 126:
		return len(value) + 3
	case !isInt && len(value) < 4096:
		return len(value) + 4
	case !isInt:
		return len(value) + 7
	}
	return listpackIntBytes(n)
}

func listpackIntBytes(n int64) int {
	if n >= 0 && n < 128 {
		return 2
	}
	for i, bits := range [...]int{13, 16, 24, 32} {
		if high := n >> (bits - 1); high == 0 || high == -1 {
			return 3 + i
		}
	}
	return 10
}

func setEncoding(s kv.Set) string {
	switch {
	case s.Integers():
		return "intset"
	case s.Len() > maxListpackMembers:
		return "hashtable"
	}
	for member := range s.All() {
		if len(member) > maxListpackMemberBytes {
			return "hashtable"
		}
	}
	return "listpack"
}

func zsetEncoding(z kv.ZSet) string {
	if fitsListpack(z) {
		return "listpack"
	}
	return "skiplist"
}

func hashEncoding(h kv.Hash) string {
	if h.Len() > maxListpackFields {
		return "hashtable"
	}
	for field, value := range h.All() {
		if max(len(field), len(value)) > maxListpackMemberBytes {
			return "hashtable"
		}
	}
	if h.Expiring() {
		return "listpackex"
	}
	return "listpack"
}
