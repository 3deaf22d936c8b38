package kv

import (
	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/kv/journal"
)

// ref is a transaction's hold on one key. Every change to a key's entry goes through it.
type ref struct {
	tx     *Tx
	name   []byte
	hash   uint64
	db     int
	stripe *stripe
	next   *ref // with the same hash, in Tx.byHash

	space *keyspace
	e     *entry  // nil until opened
	obj   *object // locked, or a view; nil until needed
	// private is set if e is in no stripe: the key is scratch, or a frozen copy.
	private bool
	// hiddenFields is how many lapsed fields a hash has that could not be removed.
	hiddenFields int

	before            Kind // when it was opened
	changed, replaced bool
	stream            StreamChange
	job               *codec.Trim // what is left of a long change to a stream
}

// touch notes that the command is changing the key.
func (r *ref) touch() {
	if r.private {
		return
	}
	// A key that has been absent starts afresh. A new one gets its stamp with its cell.
	if rule := r.tx.store.recency.rule.Load(); !r.changed && r.e != missing && (rule&writesOnly != 0 || r.e.kind() == KindNone) {
		r.cell().setStamp(stamp(rule >> 1))
	}
	r.changed, r.tx.changed = true, true
}

// open loads the key, and expires what is due in it.
func (r *ref) open() {
	tx := r.tx
	r.space = tx.store.keyspaces()[r.db]
	r.stripe.lookups.Add(1)
	if c := r.stripe.find(r.hash, r.space.id, r.name); c != nil {
		if !tx.noTouch {
			// A needless write would take the cache line from the other cores.
			if use := uint32(tx.store.touched(c.stamp()))<<2 | min(c.use&maxUsed+1, maxUsed); use != c.use {
				c.use = use
			}
		}
		r.e = c.e
	} else {
		r.e = r.read()
	}
	if due := r.e.due(); due != 0 && !tx.replay && due < tx.Now() {
		r.expire()
	}
	r.before = r.e.kind()
}

// read fetches the key's row into the hot tier.
func (r *ref) read() *entry {
	tx, e := r.tx, missing
	if r.space.partial.Load() {
		tx.store.keyReads.Add(1)
		tx.readDeclared()
		section, key := tx.keyRow(r.space.id, r.name)
		tx.get(section, key, func(row []byte) {
			e = decodeEntry(r.space.id, r.name, row)
			st := r.recall()
			if !tx.noTouch {
				st = tx.store.touched(st)
			}
			tx.use.hot += r.stripe.add(r.hash, e, st)
		})
	}
	return e
}

// expire deletes the key if its deadline has passed, and otherwise its lapsed fields.
func (r *ref) expire() {
	whole, hides := r.e.deadline != 0 && r.e.deadline < r.tx.Now(), r.tx.hidesLapsed()
	if hides {
		r.tx.mode |= hiding
	}
	switch {
	case whole && hides:
		r.hide()
	case hides:
		Hash{Key{r}}.hideLapsedFields()
	case whole:
		r.tx.store.expiredKeys.Add(1)
		r.lapse([][]byte{[]byte("DEL"), r.name}, nil, r.clear)
	default:
		Hash{Key{r}}.settleLapsedFields()
	}
}

// lapse makes a change that is time's and not the command's, and journals it at once as command.
// A nil command is for a change that nobody can see.
func (r *ref) lapse(command [][]byte, fields [][]byte, change func()) {
	tx := r.tx
	changed := tx.changed
	change()
	tx.changed, r.changed, tx.lapsed = changed, false, true
	if command == nil {
		return
	}
	var record journal.Record
	record.Add(command, nil)
	flush := tx.append(r.db, &record)
	tx.use.work += readWork
	if tx.observer != nil {
		tx.observer.Expired(tx, r.db, r.name, fields, r.e.kind() == KindNone)
		tx.journaled()
	}
	if flush {
		tx.store.journal.Flush()
	}
}

// release unlocks the key's object, and remembers a miss so that the next one reads no disk.
func (r *ref) release() {
	if r.obj != nil && r.obj.view == nil {
		r.obj.tx, r.obj.owner = nil, nil
		r.obj.mu.Unlock()
		r.obj = nil
	}
	if r.e == missing && !r.private && r.space.partial.Load() {
		r.e = newEntry(r.space.id, r.name, 0)
		r.tx.use.hot += r.stripe.add(r.hash, r.e, 0)
	}
}

// reattach follows a time in which the key was reserved but not locked. It can only have been evicted.
func (r *ref) reattach() {
	if r.e != nil && r.e != missing && !r.private && r.stripe.find(r.hash, r.space.id, r.name) == nil {
		r.tx.use.hot += r.stripe.add(r.hash, r.e, r.recall())
	}
}

// edit returns the key's entry, ready to be changed and with room for a value of size bytes.
// Of the present value, at least that many bytes are kept.
func (r *ref) edit(size int) *entry {
	e := r.e
	spare := e.room() - size
	fits := spare >= 0 && spare <= size+256
	if r.private {
		if !fits || e == missing {
			r.e = e.clone(r.space.id, nil, roomFor(e, size))
		}
		return r.e
	}

	tx, s := r.tx, r.tx.store
	r.touch()
	first := e.epoch != s.epoch
	if !first && fits {
		return e
	}
	if first {
		r.stripe.dirty.items = append(r.stripe.dirty.items, dirtyEntry{
			oldDue: e.due(), oldBytes: uint32(e.storedBytes()), stored: e.kind() != KindNone, hadParts: e.hasParts(),
		})
		tx.use.hold(dirtyBytes)
		if behind := &s.listing.behind[s.stripeOf(r.hash)]; !behind.Load() {
			behind.Store(true)
		}
	} else {
		tx.use.changed -= int64(e.size)
	}
	frozen := first && e.epoch > s.committed.Load()
	switch {
	case e == missing:
		r.e = newEntry(r.space.id, r.name, size)
		tx.use.hot += r.stripe.add(r.hash, r.e, s.recency.fresh())
	case frozen || !fits:
		r.e = e.clone(r.space.id, r.name, roomFor(e, size))
		r.stripe.find(r.hash, r.space.id, r.name).e = r.e
		tx.use.hot += int64(r.e.size) - int64(e.size)
		if frozen {
			tx.use.retained += int64(e.size)
		}
	}
	e = r.e
	if first {
		e.epoch, e.dirtyAt = s.epoch, uint32(len(r.stripe.dirty.items)-1)
	}
	r.stripe.dirty.items[e.dirtyAt].e = e
	tx.use.changed += int64(e.size)
	return e
}

// roomFor leaves a growing value some slack, so that appending costs linear time.
func roomFor(e *entry, size int) int {
	if e.valueLen() > 0 && size > e.room() {
		return size + size/4
	}
	return size
}

// assign sets the form, deadline and value length of an edited entry, and keeps the counts of keys.
func (r *ref) assign(form codec.Form, deadline int64, size int) {
	e := r.e
	keys, expiring := one(form != 0)-one(e.form() != 0), one(deadline != 0)-one(e.deadline != 0)
	subexpiring := one(form&codec.FieldDeadlines != 0) - one(e.is(codec.FieldDeadlines))
	deadlines := deadlineSeconds(deadline) - deadlineSeconds(e.deadline)
	if !r.private && keys|expiring|subexpiring|deadlines != 0 {
		r.tx.count(countChange{r.space, keys, expiring, subexpiring, deadlines})
		if keys != 0 && r.tx.store.order == codec.BySlot {
			r.tx.countInSlot(r.space, r.name, keys)
		}
	}
	e.deadline = deadline
	e.setShape(form, size)
}

// noteDue tells the sweeper of an edited entry's time.
func (r *ref) noteDue() {
	if !r.private {
		r.stripe.dirty.noteDue(int(r.e.dirtyAt), r.e.due())
	}
}

// write replaces the entry's contents, and leaves any object alone.
func (r *ref) write(form codec.Form, deadline int64, value []byte) {
	e := r.edit(len(value))
	r.assign(form, deadline, len(value))
	copy(e.value(), value)
	r.noteDue()
}

// replace replaces the key's value, whatever it was.
func (r *ref) replace(form codec.Form, deadline int64, value []byte) {
	if r.e.is(codec.Large) {
		o := r.object()
		r.obj = nil
		if r.private {
			r.tx.store.setUnpublished(o.name, false)
		}
		o.drop()
	}
	r.replaced = form != 0
	r.write(form, deadline, value)
}

func (r *ref) clear() { r.replace(0, NoDeadline, nil) }

// splice replaces cut bytes of the value at off with a gap of size bytes, which it returns.
func (r *ref) splice(off, cut, size int) []byte {
	before := r.e.valueLen()
	after := before - cut + size
	e := r.edit(max(before, after))
	value := e.tail()[e.nameLen:]
	if cut != size {
		copy(value[off+size:], value[off+cut:before])
		e.setShape(e.form(), after)
	}
	return value[off : off+size : off+size]
}

// setFlag turns a bit of the form on or off.
func (r *ref) setFlag(flag codec.Form, on bool) {
	if r.e.is(flag) != on {
		e := r.edit(r.e.valueLen())
		r.assign(e.form()^flag, e.deadline, e.valueLen())
	}
}

func (r *ref) large() bool { return r.e.is(codec.Large) }

func (r *ref) handle() codec.Handle { return codec.DecodeHandle(r.e.payload()) }

// object returns a large key's object. Like its trees, it must be fetched again after a pause.
func (r *ref) object() *object {
	if r.obj == nil {
		r.obj = r.tx.lockObject(codec.ObjectName{Space: r.space.id, Object: r.handle().Object}, r.e.kind())
		r.obj.owner = r
	}
	return r.obj
}

func (r *ref) tree(index int) *tree { return r.object().tree(index) }

// makeLarge gives a key that is missing or small an empty object in place of its value.
// For a string, h holds the length and chunk size. A hash keeps its trailing time.
func (r *ref) makeLarge(kind Kind, h codec.Handle) {
	s := r.tx.store
	h.Object = s.nextObject.Add(1) - 1
	var buf [codec.MaxHandleSize]byte
	value := append(codec.AppendHandle(buf[:0], h), r.e.value()[len(r.e.payload()):]...)
	r.write(codec.Form(kind)|codec.Large|r.e.form()&codec.FieldDeadlines, r.e.deadline, value)
	o := r.object()
	o.born = s.epoch
	for i := range o.trees {
		o.trees[i].reset()
	}
	if r.private {
		s.setUnpublished(o.name, true)
	}
}
