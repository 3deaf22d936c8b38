package cluster

import (
	"crypto/tls"
	"log/slog"
	"net/netip"
	"time"

	"github.com/cairndb/cairn/compat/slot"
)

// Host is the server, as a [Coordinator] drives it. No lock is held while a method runs, except as MapChanged says.
type Host interface {
	// Follow makes the server a replica of primary. With nil it makes it a replica of nobody, and returns once
	// nothing more will be applied. It is called again if the primary's endpoint changes.
	Follow(primary *Node)
	// Promote makes the server a primary, if it is not one.
	Promote() error
	// Position says how far the server's data reaches. It is called often, and must not wait for commands.
	Position() Position
	// Drain returns once every write to the slots has ended that may have been admitted before the call.
	// With nil it waits for all writes.
	Drain(slots *slot.Set) error
	// Keys counts all keys.
	Keys() (int64, error)
	// KeysInSlot counts a slot's keys.
	KeysInSlot(slot.Slot) (int64, error)
	// Flush deletes all keys.
	Flush() error
	// MapChanged follows each new map, in order, and the first one too. It must neither wait nor change the cluster.
	MapChanged(*Map)
}

// Position is a point in a replication stream.
type Position struct {
	// Lineage is the stream's id and offset, and then the ids that it had before and where each ended.
	Lineage []Mark
	// Linked is when a primary's stream was last being applied: now, if it is, and zero if it never was.
	Linked time.Time
}

// Mark is a replication id, and an offset in its stream.
type Mark struct {
	ID     string `json:"id"`
	Offset int64  `json:"offset,omitempty"`
}

// Config is what a [Coordinator] is opened with.
type Config struct {
	// Dir is the data folder, which the caller has locked.
	Dir string
	// Name keeps clusters apart that share an etcd.
	Name string
	Etcd Etcd
	// Listening is the addresses that the server has bound. MEET finds the node by any of them.
	Listening []netip.AddrPort
	Log       *slog.Logger
	Options
}

// Etcd says how to reach etcd. Without endpoints the node is a cluster of its own, which starts with every slot.
type Etcd struct {
	Endpoints      []string
	User, Password string
	TLS            *tls.Config
}

// Options is the part of a [Config] that can change.
type Options struct {
	// Endpoint is what the node announces. An empty IP is chosen among those that it listens on.
	Endpoint Endpoint
	// NodeTimeout is the length of a lease. etcd counts it in whole seconds, and has a minimum of its own.
	NodeTimeout time.Duration
	// RequireFullCoverage takes the cluster down while any slot lacks a working primary.
	RequireFullCoverage bool
	// NoFailover keeps a replica from being elected.
	NoFailover bool
	// ValidityFactor is for how many node timeouts a replica may have been cut off from a living primary,
	// and still replace it. 0 means any time.
	ValidityFactor int64
}

// Endpoint is where clients and other nodes find a node.
type Endpoint struct {
	// IP may be empty while the node is alone.
	IP       string `json:"ip,omitempty"`
	Hostname string `json:"hostname,omitempty"`
	// HumanName is for logs.
	HumanName string `json:"name,omitempty"`
	Port      int    `json:"port,omitempty"`
	TLSPort   int    `json:"tlsPort,omitempty"`
	// BusPort is only shown. 0 shows what Redis would use.
	BusPort int `json:"busPort,omitempty"`
}

// ClientPort is the port for a client that does or does not use TLS, or the other if the node has only that.
func (e Endpoint) ClientPort(tls bool) int {
	if tls && e.TLSPort != 0 || e.Port == 0 {
		return e.TLSPort
	}
	return e.Port
}

// Error is a refusal. Its text is the whole reply, with Redis's prefix.
type Error string

func (e Error) Error() string { return string(e) }
