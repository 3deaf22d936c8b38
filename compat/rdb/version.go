package rdb

import "fmt"

// Version is a version of the format.
type Version int

// The versions that can be written. No Redis loads Valkey, and Valkey loads no other but Redis72.
const (
	Redis72 Version = 11
	Redis74 Version = 12 // adds the expiry of hash fields
	Redis86 Version = 13 // adds the receipts of streams
	Redis88 Version = 14 // adds the entries that XNACK hands back
	Valkey  Version = 80 // Redis72 with the expiry of hash fields
)

// Writable reports whether a Writer can give the version.
func (v Version) Writable() bool { return v >= Redis72 && v <= Redis88 || v == Valkey }

// Holds reports whether v holds all that Redis's version needed does.
func (v Version) Holds(needed Version) bool {
	if v == Valkey {
		return needed <= Redis74
	}
	return needed <= v
}

// Servers names the servers that load a writable version.
func (v Version) Servers() string {
	switch v {
	case Redis72:
		return "Redis 7.2 or later, or Valkey"
	case Redis74:
		return "Redis 7.4 or later"
	case Redis86:
		return "Redis 8.6 or later"
	case Redis88:
		return "Redis 8.8 or later"
	}
	return "Valkey 9 or later"
}

func (v Version) header() string {
	if v == Valkey {
		return fmt.Sprintf("VALKEY%03d", v)
	}
	return fmt.Sprintf("REDIS%04d", v)
}
