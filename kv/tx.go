package kv

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"runtime/debug"
	"time"

	"github.com/cairndb/cairn/kv/journal"
)

// Sink is where a command's reply collects.
type Sink interface {
	// Backlog is how many bytes of the running command's reply are still buffered.
	Backlog() int
	// Drain calls Store.Settle and sends what is buffered, blocking while the client is slow.
	// No lock is held meanwhile.
	Drain() error
	// Abort makes Drain fail. Any goroutine may call it, and it does not wait.
	Abort()
}

// Mode says what a transaction may do.
type Mode uint8

// The bits of a Mode.
const (
	Read  Mode = 0
	Write Mode = 1 // may change data
	Grow  Mode = 2 // with Write: is refused when the disk is full
	Alone Mode = 4 // excludes all other commands, and may use keys that it did not declare
	// Optional, with Write, lets a command run on a replica, where it must heed Tx.Frozen.
	Optional Mode = 8
	// Unadmitted, with Write, expires nothing while the fence is shut, until Tx.Admit.
	Unadmitted Mode = 16

	hiding Mode = 32 // something that has lapsed is being kept out of sight
)

// Tx runs one session's commands, one at a time.
type Tx struct {
	store      *Store
	sink       Sink
	gate       int // its shard of the gate
	db         int
	replay     bool
	noTouch    bool
	background bool
	evicting   bool
	giveUp     <-chan struct{} // ends a worker's waits when the workers are stopped
	observer   Observer
	wroteTo    int64 // see LastOffset

	ahead *ahead
	cold  int // see Cold
	// ownsAhead is set if the running command fetched it, and declaredAhead counts down to its next fetch.
	ownsAhead     bool
	declaredAhead int

	batching bool
	batch    journal.Record
	relayed  []byte // see Relay
	relayDue bool   // the Batch has changed something

	// The rest describes the running command.
	mode     Mode
	command  [][]byte
	record   journal.Record
	refs     []*ref // spare ones lie beyond the length
	byHash   map[uint64]*ref
	stripes  []int // locked, in order
	views    []*view
	draining drainState
	now      int64
	use      usage
	locked   bool
	reserved bool
	changed  bool // since the last commit
	// committed is set once the command is in the journal, though it may still have work to do.
	committed   bool
	mustFlush   bool
	lapsed      bool // it has expired something
	counts      []countChange
	slotChanges []slotChange
	// effort is the work done since the locks were last let go, in bytes handled or the like.
	effort int
	// pinned is above zero while bytes that were handed out rule out a switch to a view.
	pinned int
	debt   time.Duration // that this writer has yet to be slowed by

	section       [16]byte
	keyBuf, other []byte
	valueBuf      []byte
	rowKey        []byte // see keyRow
}

// Few keys are found by comparing names, and more through a map.
const fewKeys = 8

// NewTx returns a session's transaction. With a nil sink, replies never stream.
func (s *Store) NewTx(sink Sink) *Tx {
	return &Tx{store: s, sink: sink, observer: s.observer, gate: int(s.sessions.Add(1) % uint32(len(s.gate)))}
}

// NewBackgroundTx returns a transaction for the store's own upkeep, which must keep up with any number of
// clients. It is not slowed along with writers, and its use of a key does not count as one.
func (s *Store) NewBackgroundTx() *Tx {
	tx := s.NewTx(nil)
	tx.background, tx.noTouch = true, true
	return tx
}

// NewReplayTx returns the transaction for Recover's commands. It expires and journals nothing.
func (s *Store) NewReplayTx() *Tx { return &Tx{store: s, replay: true} }

// Select picks the database for the commands that follow.
func (tx *Tx) Select(db int) { tx.db = db }

// DB is the selected database.
func (tx *Tx) DB() int { return tx.db }

// Store is the store that the transaction works on.
func (tx *Tx) Store() *Store { return tx.store }

// Replaying reports whether the command comes from the journal.
func (tx *Tx) Replaying() bool { return tx.replay }

// Now is the time in Unix milliseconds. It stands still during a command.
func (tx *Tx) Now() int64 {
	if tx.now == 0 && tx.replay {
		tx.now = tx.store.replayMs.Load()
	}
	if tx.now == 0 {
		tx.now = tx.store.Now()
	}
	return tx.now
}

// Lapsed reports whether a new deadline has passed already. In replay none has.
func (tx *Tx) Lapsed(ms int64) bool { return !tx.replay && ms <= tx.Now() }

// Declare names a key, in any database, that the next Run will use. It keeps name until then.
func (tx *Tx) Declare(name []byte) {
	if len(tx.refs) == 0 || tx.findRef(tx.db, name) == nil {
		tx.addRef(tx.db, name)
	}
}

func (tx *Tx) findRef(db int, name []byte) *ref {
	if len(tx.byHash) == 0 {
		for _, r := range tx.refs {
			if r.db == db && r.stripe != nil && bytes.Equal(r.name, name) {
				return r
			}
		}
		return nil
	}
	r := tx.byHash[maphash.Bytes(tx.store.nameSeed, name)]
	for r != nil && (r.db != db || !bytes.Equal(r.name, name)) {
		r = r.next
	}
	return r
}

// pushRef returns a blank ref that lasts until the command ends.
func (tx *Tx) pushRef() *ref {
	n := len(tx.refs)
	if n < cap(tx.refs) && tx.refs[:n+1][n] != nil {
		tx.refs = tx.refs[:n+1]
	} else {
		tx.refs = append(tx.refs, &ref{})
	}
	r := tx.refs[n]
	r.tx = tx
	return r
}

func (tx *Tx) namedRef(db int, name []byte) *ref {
	r := tx.pushRef()
	r.db, r.name, r.hash = db, name, maphash.Bytes(tx.store.nameSeed, name)
	r.stripe = &tx.store.stripes[tx.store.stripeOf(r.hash)]
	return r
}

func (tx *Tx) addRef(db int, name []byte) *ref {
	r := tx.namedRef(db, name)
	if len(tx.refs) <= fewKeys {
		return r
	}
	unindexed := tx.refs[len(tx.refs)-1:]
	if len(tx.byHash) == 0 {
		unindexed = tx.refs
		if tx.byHash == nil {
			tx.byHash = map[uint64]*ref{}
		}
	}
	for _, u := range unindexed {
		if u.stripe != nil {
			u.next, tx.byHash[u.hash] = tx.byHash[u.hash], u
		}
	}
	return r
}

// Key opens a key of the selected database, and expires it if it is due.
func (tx *Tx) Key(name []byte) Key { return tx.KeyIn(tx.db, name) }

// KeyIn is Key in another database.
func (tx *Tx) KeyIn(db int, name []byte) Key {
	r := tx.findRef(db, name)
	if r == nil {
		if !tx.locked || tx.mode&Alone == 0 && tx.findRef(tx.db, name) == nil {
			panic(fmt.Sprintf("kv: key %q was not declared", name))
		}
		r = tx.addRef(db, name)
	}
	if r.e == nil {
		r.open()
	}
	return Key{r}
}

// Glance opens a key just for visit, so that a command that runs Alone can read any number of them.
// Once it has been called during a reply, that reply does not stream.
func (tx *Tx) Glance(name []byte, visit func(Key)) {
	const glanceEffort = 256
	tx.spend(glanceEffort)
	tx.pinned++
	if tx.findRef(tx.db, name) != nil {
		visit(tx.Key(name))
	} else {
		r := tx.namedRef(tx.db, name)
		r.open()
		visit(Key{r})
		r.release()
		if last := len(tx.refs) - 1; tx.refs[last] == r {
			*r, tx.refs = ref{}, tx.refs[:last]
		} else {
			*r = ref{tx: tx, db: -1, next: r.next, e: missing, private: true}
		}
	}
	if tx.sink == nil || tx.sink.Backlog() == 0 {
		tx.pinned--
	}
}

// Scratch returns a nameless, empty key that may grow to any size. It is gone when the command ends,
// unless MoveTo publishes it. Writing to it is not a change, and needs no Write mode.
func (tx *Tx) Scratch() Key { return tx.scratchIn(tx.db) }

func (tx *Tx) scratchIn(db int) Key {
	r := tx.pushRef()
	r.db, r.space, r.e, r.private = db, tx.store.keyspaces()[db], missing, true
	return Key{r}
}

// Journal records a command in place of the one that was sent, and may be called again for more.
// It is for whatever would not repeat exactly in replay, such as a relative time or a random pick.
func (tx *Tx) Journal(args ...[]byte) {
	switch {
	case tx.batching:
		tx.record.Add(args, nil)
	case !tx.replay:
		tx.record.Add(args, tx.command)
	}
}

// Run locks the declared keys and runs body. If that changed anything, it journals command, or what
// Journal was given. It returns body's error, ErrDiskFull, ErrReadOnly, a *StorageError or the sink's error.
func (tx *Tx) Run(mode Mode, command [][]byte, body func() error) (err error) {
	if tx.batching {
		return tx.runNested(mode, command, body)
	}
	tx.mode, tx.command = mode, command
	defer tx.end(&err)
	if tx.begin(); tx.refuses(mode) {
		return ErrReadOnly
	}
	if mode&Write != 0 && len(tx.refs) > 1 {
		tx.openAll()
	}
	return body()
}

func (tx *Tx) begin() {
	if tx.mode&Write != 0 {
		tx.awaitRoom()
	}
	tx.admit(tx.mode&Write != 0)
	tx.lock()
}

// openAll opens the declared keys, so that no later use of one can fail.
func (tx *Tx) openAll() {
	for _, r := range tx.refs {
		if r.e == nil {
			tx.spend(0)
			r.open()
		}
	}
}

// end finishes a command or a Batch, however its body ended.
func (tx *Tx) end(err *error) {
	defer tx.reset()
	tx.settleFailure(recover(), err)
	if tx.batching {
		tx.commitBatch()
	} else {
		tx.commit()
	}
}

// settleFailure turns what unwound a body into its error, provided that nothing is left half done.
func (tx *Tx) settleFailure(recovered any, err *error) {
	if recovered == nil {
		return
	}
	failure, expected := recovered.(unwind)
	if !expected {
		failure.err = fmt.Errorf("%v\n%s", recovered, debug.Stack())
	}
	if tx.locked && (tx.changed || tx.committed || !expected && (tx.relayDue || !tx.batch.Empty())) {
		tx.store.fatal(fmt.Errorf("a command failed after it had changed data: %w", failure.err))
	}
	if !expected {
		panic(recovered)
	}
	if storage, ok := errors.AsType[*StorageError](failure.err); ok {
		storage.Committed = tx.committed
	}
	*err = failure.err
}

// commit journals the command, if it has changed anything and is not in the journal yet.
func (tx *Tx) commit() {
	if !tx.changed {
		return
	}
	tx.changed = false
	tx.use.work += 1 + int64(tx.effort/effortPerWork)
	if tx.committed {
		return
	}
	tx.committed = true
	switch {
	case !tx.replay:
		if tx.record.Empty() {
			tx.Journal(tx.command...)
		}
		tx.mustFlush = tx.append(tx.db, &tx.record)
	case tx.relayed == nil:
		tx.store.replayed(tx.db)
	case tx.batching:
		tx.relayDue = true
	default:
		tx.mustFlush = tx.appendRelayed()
	}
	if tx.observer != nil {
		tx.observer.Changed(tx)
		tx.journaled()
	}
}

// append adds a record to the journal or to the Batch, and reports whether the journal needs a Flush.
func (tx *Tx) append(db int, record *journal.Record) bool {
	if tx.batching {
		tx.batch.Extend(db, record)
		return false
	}
	flush := tx.store.journal.Append(db, record)
	tx.wroteTo = tx.store.Offset()
	return flush
}

// reset releases everything, and readies the transaction for the next command.
func (tx *Tx) reset() {
	tx.letGo()
	tx.resetCommand()
	tx.batch.Reset()
	tx.now, tx.batching = 0, false
	if cap(tx.stripes) > maxIdleRefs {
		tx.stripes = nil
	}
	if tx.mustFlush {
		tx.mustFlush = false
		tx.store.journal.Flush()
	}
}

func (tx *Tx) resetCommand() {
	for _, v := range tx.views {
		tx.closeView(v)
	}
	tx.forgetRefs()
	if tx.cold > 0 {
		tx.cold--
	}
	if tx.ownsAhead {
		tx.DropAhead()
	}
	tx.ownsAhead, tx.declaredAhead = false, 0
	const maxIdleBuffer = 4 << 10
	if cap(tx.keyBuf)+cap(tx.other)+cap(tx.valueBuf) > maxIdleBuffer {
		tx.keyBuf, tx.other, tx.valueBuf = nil, nil, nil
	}
	tx.record.Reset()
	tx.command, tx.views, tx.effort, tx.pinned = nil, nil, 0, 0
	tx.changed, tx.committed, tx.lapsed = false, false, false
}

const maxIdleRefs = 128

func (tx *Tx) forgetRefs() {
	for _, r := range tx.refs {
		*r = ref{}
	}
	tx.refs = tx.refs[:0]
	if cap(tx.refs) > maxIdleRefs {
		tx.refs, tx.byHash = nil, nil
	} else if len(tx.byHash) > 0 {
		clear(tx.byHash)
	}
}
