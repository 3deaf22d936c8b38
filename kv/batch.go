package kv

import (
	"fmt"
	"slices"
)

// Batch locks the declared keys around several Runs, which see one time and reach the journal as one.
// Their replies do not stream, and their changes stay in memory until it ends.
//
// The Runs declare their keys as usual. Unless the Batch is Alone those must be among its own, and
// each Run must have some. A Run that fails has changed nothing, and the Batch may go on.
func (tx *Tx) Batch(mode Mode, body func() error) (err error) {
	tx.mode = mode
	defer tx.end(&err)
	tx.begin()
	tx.forgetRefs()
	tx.batching = true
	return body()
}

// InBatch reports whether the command is part of a Batch.
func (tx *Tx) InBatch() bool { return tx.batching }

// runNested is Run inside a Batch.
func (tx *Tx) runNested(mode Mode, command [][]byte, body func() error) (err error) {
	tx.command = command
	defer tx.endNested(&err)
	if tx.mode&Alone == 0 {
		for _, r := range tx.refs {
			if _, locked := slices.BinarySearch(tx.stripes, tx.store.stripeOf(r.hash)); !locked || mode&Alone != 0 {
				panic(fmt.Sprintf("kv: the batch did not declare key %q", r.name))
			}
		}
	}
	if tx.refuses(mode) {
		return ErrReadOnly
	}
	// A batch that has begun to write, or was let in to grow the data, is let finish.
	if mode&Write != 0 && tx.mode&Grow == 0 && tx.batch.Empty() && tx.lacksRoom(mode) {
		return ErrDiskFull
	}
	if mode&Write != 0 && len(tx.refs) > 1 {
		tx.openAll()
	}
	return body()
}

func (tx *Tx) endNested(err *error) {
	defer tx.resetNested()
	tx.settleFailure(recover(), err)
	tx.commit()
}

func (tx *Tx) resetNested() {
	tx.dropScratch()
	for _, r := range tx.refs {
		r.release()
	}
	tx.resetCommand()
	if tx.mode&Alone == 0 {
		return
	}
	tx.publishCounts()
	// A script may read any number of cold keys.
	if m := &tx.store.meter; m.hot.Load()+tx.use.hot > m.limit.Load() {
		m.add(&tx.use)
		tx.store.evictSome()
	}
}

// commitBatch journals what the Batch's commands have changed.
func (tx *Tx) commitBatch() {
	tx.batching = false
	if tx.relayDue {
		tx.relayDue, tx.mustFlush = false, tx.appendRelayed()
	} else if !tx.batch.Empty() {
		tx.mustFlush = tx.append(tx.batch.DB(), &tx.batch)
	}
	tx.journaled() // Even with no change, its messages must go out before its locks do.
}

// Functions returns the bytes last given to SetFunctions. They must not be modified.
func (tx *Tx) Functions() []byte { return *tx.store.functions.Load() }

// SetFunctions stores the server's function libraries, and keeps blob. It needs Write and Alone.
func (tx *Tx) SetFunctions(blob []byte) {
	tx.store.functions.Store(&blob)
	tx.changed = true
}
