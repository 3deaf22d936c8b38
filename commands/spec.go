// Package commands is Cairn's command engine: the command table, the
// dispatcher, client sessions and a handler for every command.
//
// A command is a Spec, registered beside its handler. From the Spec the
// dispatcher checks the arity, locks the keys and opens the transaction, so a
// handler only parses, reads, changes and replies. Clients and journal replay
// go through the same dispatcher, which knows nothing of sockets.
package commands

import (
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/resp"
	"github.com/cairndb/cairn/kv"
)

// Reply is where a handler writes its answer. If the handler returns an error,
// that replaces what it wrote.
type Reply = resp.Writer

// Spec describes a command. It has one of Run, RunWith, RunIn, Session and
// Subcommands; a Session handler beside Subcommands serves the bare name.
type Spec struct {
	Name  string // in lower case; a subcommand gives only its own word
	Arity int    // the number of arguments with the name, or minus the least number
	Keys  KeySpec
	Flags Flags
	ACL   Category // besides those that follow from Flags

	Usage       string // a subcommand's arguments, for HELP
	Summary     string
	Differences string // from Redis, for the command reference

	// ModeFor replaces the mode that follows from Flags, where it depends on the arguments.
	ModeFor func(args Args) kv.Mode
	// AloneIf gives the Alone flag to some calls only.
	AloneIf func(args Args) bool
	// Guard may refuse a call on grounds that only the session knows, just ahead of Run or RunWith.
	Guard func(s *Session, args Args) error

	// Run handles a command inside a transaction that holds its keys.
	Run func(tx *kv.Tx, args Args, out *Reply) error
	// RunWith is Run for a handler that depends on a setting.
	RunWith func(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error
	// RunIn is Run for a handler that needs the session or the server.
	RunIn func(s *Session, args Args, out *Reply) error
	// Session handles a command about the connection or the server, outside any transaction.
	Session func(s *Session, args Args, out *Reply) error
	// Subcommands are chosen by the second argument. HELP is added to them.
	Subcommands []Spec
}

// Flags are a command's properties. Those before Alone are Redis's, and COMMAND shows them.
type Flags uint32

// The flags, in the order in which COMMAND lists them.
const (
	Write           Flags = 1 << iota // may change data
	ReadOnly                          // reads data and changes none
	DenyOOM                           // may grow the data, so is refused when the disk is full
	Admin                             // for operators
	PubSub                            // belongs to publish and subscribe
	NoScript                          // not for scripts
	Blocking                          // may wait for a key
	Loading                           // needs no dataset
	Stale                             // allowed on a replica that is out of date
	SkipMonitor                       // hidden from MONITOR
	SkipSlowlog                       // hidden from the slow log
	asking                            // allowed on a slot that is being imported
	Fast                              // takes constant or logarithmic time
	NoAuth                            // allowed before AUTH
	NoMandatoryKeys                   // may be called with no key
	noAsyncLoading                    // not allowed while a replica loads in the background
	NoMulti                           // not allowed inside MULTI
	movableKeys                       // follows from the KeySpec
	AllowBusy                         // allowed while a script runs long
	Alone                             // no other command runs meanwhile, so it may touch any key
	debugOnly                         // needs enable-debug-command
	unqueued                          // runs at once inside MULTI
	keyless                           // has a Session handler that uses no key, so EXEC need not run Alone for it
	wakesNobody                       // its changes to a stream give blocked readers nothing new
	mayWrite                          // lacks Write, but calls commands that have it
	clusterOnly                       // needs cluster mode
)

var flagNames = []string{
	"write", "readonly", "denyoom", "admin", "pubsub", "noscript", "blocking", "loading", "stale", "skip_monitor",
	"skip_slowlog", "asking", "fast", "no_auth", "no_mandatory_keys", "no_async_loading", "no_multi", "movablekeys", "allow_busy",
}

// Category is a set of Redis's ACL categories.
type Category uint32

const (
	aclKeyspace Category = 1 << iota
	aclRead
	aclWrite
	aclSet
	aclSortedSet
	aclList
	aclHash
	aclString
	aclBitmap
	aclHyperLogLog
	aclGeo
	aclStream
	aclPubSub
	aclAdmin
	aclFast
	aclSlow
	aclBlocking
	aclDangerous
	aclConnection
	aclTransaction
	aclScripting
)

var categoryNames = []string{
	"keyspace", "read", "write", "set", "sortedset", "list", "hash", "string", "bitmap",
	"hyperloglog", "geo", "stream", "pubsub", "admin", "fast", "slow", "blocking", "dangerous",
	"connection", "transaction", "scripting",
}

// categories adds the categories that follow from the flags.
func (s *Spec) categories() Category {
	all := s.ACL
	if s.Flags&Write != 0 {
		all |= aclWrite
	}
	if s.Flags&ReadOnly != 0 && s.ACL&aclScripting == 0 {
		all |= aclRead
	}
	if s.Flags&Admin != 0 {
		all |= aclAdmin | aclDangerous
	}
	if s.Flags&PubSub != 0 {
		all |= aclPubSub
	}
	if s.Flags&Blocking != 0 {
		all |= aclBlocking
	}
	if s.Flags&Fast != 0 {
		return all | aclFast
	}
	return all | aclSlow
}

// accepts reports whether n arguments, the name among them, fit the arity.
func (s *Spec) accepts(n int) bool { return n == s.Arity || s.Arity < 0 && n >= -s.Arity }

func (f Flags) mode() kv.Mode {
	mode := kv.Read
	if f&Write != 0 {
		mode |= kv.Write
		if f&DenyOOM != 0 {
			mode |= kv.Grow
		}
	}
	if f&Alone != 0 {
		mode |= kv.Alone
	}
	return mode
}
