// Package settings is the one registry of the server's settings. The command
// line, redis.conf, CONFIG GET, CONFIG SET and the reference page all go
// through its table, so they cannot disagree.
package settings

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cairndb/cairn/compat/hll"
	"github.com/cairndb/cairn/kv"
)

// Values is the settings at one moment. It is never changed once published.
type Values struct {
	File string // the redis.conf that was read, if any
	// given has the settings that the file or the command line named.
	given map[*Setting]bool
	// Ignored has those of them that have no effect.
	Ignored []string

	Persistence
	Visibility

	Dir                    string
	Bind                   []string
	SourceAddr             netip.Addr
	Port                   int64
	Databases              int64
	MaxMemory              int64 // the budget in force
	AppendFsync            kv.SyncPolicy
	RequirePass            string
	ProtectedMode          bool
	MaxClients             int64
	ProtoMaxBulkLen        int64
	ClientQueryBufferLimit int64
	OutputLimits           OutputLimits
	NotifyKeyspaceEvents   Events
	TrackingTableMaxKeys   int64
	HLLSparseMaxBytes      int64
	BusyReplyThreshold     int64 // in milliseconds
	StreamNodeMaxEntries   int64
	StreamNodeMaxBytes     int64
	StreamIDMPDuration     int64
	StreamIDMPMaxSize      int64
	Disk                   kv.DiskPolicy
	EnableDebugCommand     Access
	ACL                    ACL
	TLSCluster             bool // MIGRATE and the links between nodes use TLS

	Replica Replica
	Primary Primary
	Cluster Cluster

	Clients Clients
	Process Process
	TLS     TLS

	sanitizePayloads string // only reported

	// MaxMemoryAsked is maxmemory as it was given.
	MaxMemoryAsked int64

	inert map[string]string
}

// Access says which clients may use a protected command.
type Access uint8

// The kinds of Access.
const (
	NoClients Access = iota
	AllClients
	LocalClients
)

// Registry holds the current settings. It is safe for concurrent use.
type Registry struct {
	current atomic.Pointer[Values]

	setMu    sync.Mutex
	watchers []Watcher

	rewriteMu sync.Mutex
}

// A Watcher puts into effect what Set has just changed. If it fails, Set restores
// the old values and calls every watcher again. A *SetError is passed on as it is.
type Watcher func(before, after *Values) error

// Watch has every later Set call w. Calls come one at a time.
func (r *Registry) Watch(w Watcher) {
	r.setMu.Lock()
	defer r.setMu.Unlock()
	r.watchers = append(r.watchers, w)
}

// Update changes settings for a command that puts them into effect itself, so it calls
// no watcher. edit gets a shallow copy, and may run more than once.
func (r *Registry) Update(edit func(*Values)) {
	for {
		old := r.Values()
		values := *old
		if edit(&values); r.current.CompareAndSwap(old, &values) {
			return
		}
	}
}

// New returns the default settings.
func New() *Registry {
	values := new(Values)
	for _, s := range table {
		if s.Change == FileOnly || s.Inert {
			continue
		}
		if err := s.value.set(values, s.Default); err != nil {
			panic(fmt.Sprintf("the default of %s: %v", s.Name, err))
		}
	}
	r := new(Registry)
	r.current.Store(values)
	return r
}

// Unlimited returns a copy of the settings under which no value is too big, for replay.
// HyperLogLogs turn dense at the default size, which is what their journal forms assume.
func (r *Registry) Unlimited() *Registry {
	values := *r.Values()
	values.ProtoMaxBulkLen = math.MaxInt64 / 16 // leaves room to count its bits
	values.HLLSparseMaxBytes = hll.DefaultSparseBytes
	unlimited := new(Registry)
	unlimited.current.Store(&values)
	return unlimited
}

// Values returns the current settings, which the caller must not change.
func (r *Registry) Values() *Values { return r.current.Load() }

// Given reports whether the file or the command line named a setting.
func (v *Values) Given(name string) bool { return v.given[find(name)] }

// Pair is a setting's name and its value as text.
type Pair struct{ Name, Value string }

// Get returns the value of the setting with this name in any case.
func (r *Registry) Get(name string) (value string, ok bool) {
	s := find(strings.ToLower(name))
	if s == nil || s.Change == FileOnly {
		return "", false
	}
	return s.value.get(r.Values()), true
}

// All returns every setting that patterns can match, once under each of its names.
func (r *Registry) All() []Pair {
	values := r.Values()
	var pairs []Pair
	for _, s := range table {
		if s.Change == FileOnly || s.hidden {
			continue
		}
		text := s.value.get(values)
		pairs = append(pairs, Pair{s.Name, text})
		if s.Alias != "" {
			pairs = append(pairs, Pair{s.Alias, text})
		}
	}
	return pairs
}

// Set changes several settings of a running server, or none of them. The
// error's text is CONFIG SET's in Redis.
func (r *Registry) Set(pairs ...Pair) error { return r.set(pairs, false) }

// SetProtected is Set for a client that may change the protected settings too.
func (r *Registry) SetProtected(pairs ...Pair) error { return r.set(pairs, true) }

func (r *Registry) set(pairs []Pair, protected bool) error {
	seen := map[string]bool{}
	for _, pair := range pairs {
		name := strings.ToLower(pair.Name)
		switch s := find(name); {
		case s == nil || s.Change == FileOnly:
			return &SetError{Name: pair.Name}
		case s.Change == Protected && !protected:
			return &SetError{pair.Name, "can't set protected config"}
		case name == "dir" && absolute(pair.Value) != absolute(r.Values().Dir):
			return &SetError{pair.Name, "the store cannot move while the server runs"}
		case s.Change == AtStart && (!s.repeatable || pair.Value != s.value.get(r.Values())):
			return &SetError{pair.Name, "can't set immutable config"}
		case seen[name]:
			return &SetError{pair.Name, "duplicate parameter"}
		}
		seen[name] = true
	}
	r.setMu.Lock()
	defer r.setMu.Unlock()
	before, after, err := r.publish(pairs)
	if err != nil {
		return err
	}
	for _, watch := range r.watchers {
		if err := watch(before, after); err != nil {
			r.undo(pairs, before, after)
			if _, worded := errors.AsType[*SetError](err); worded {
				return err
			}
			return &SetError{strings.ToLower(pairs[0].Name), err.Error()}
		}
	}
	return nil
}

func (r *Registry) publish(pairs []Pair) (before, after *Values, _ error) {
	for {
		old := r.Values()
		values := *old
		for _, pair := range pairs {
			name := strings.ToLower(pair.Name)
			if err := find(name).value.set(&values, pair.Value); err != nil {
				return nil, nil, &SetError{name, err.Error()}
			}
		}
		if at := slices.IndexFunc(pairs, isTLS); at >= 0 {
			if err := values.loadTLS(); err != nil {
				return nil, nil, &SetError{strings.ToLower(pairs[at].Name), "Unable to update TLS configuration. " + err.Error()}
			}
		}
		if r.current.CompareAndSwap(old, &values) {
			return old, &values, nil
		}
	}
}

// undo goes back to values that were in effect, so nothing in it can be refused.
func (r *Registry) undo(pairs []Pair, before, after *Values) {
	if !r.current.CompareAndSwap(after, before) { // An Update came between, and must stay.
		r.Update(func(v *Values) {
			for _, pair := range pairs {
				value := find(strings.ToLower(pair.Name)).value
				_ = value.set(v, value.get(before))
			}
		})
	}
	for _, watch := range r.watchers {
		_ = watch(after, r.Values())
	}
}

// SetError is why Set refused. An empty Cause means that there is no such setting.
type SetError struct{ Name, Cause string }

func (e *SetError) Error() string {
	if e.Cause == "" {
		return "Unknown option or number of arguments for CONFIG SET - '" + e.Name + "'"
	}
	return "CONFIG SET failed (possibly related to argument '" + e.Name + "') - " + e.Cause
}
