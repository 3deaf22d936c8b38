package kv

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/cairndb/cairn/kv/journal"
)

// JournalDamage is why a store with a damaged journal does not recover. RepairJournal is the way forward.
type JournalDamage = journal.DamageError

// Repair is what RepairJournal has done.
type Repair struct {
	Damage *JournalDamage
	journal.Salvage
	Aside string // the folder that holds the journal as it was
}

// RepairJournal makes the store in a folder recover again, by giving up the writes from the damage on.
// It returns nil, and changes nothing, if the journal is sound.
func RepairJournal(folder *Folder) (*Repair, error) {
	if has, err := folder.HasStore(); err != nil {
		return nil, err
	} else if !has {
		return nil, fmt.Errorf("%s holds no store", folder.dir)
	}
	s, err := Open(Options{Folder: folder, Offline: true, MemoryBytes: MinMemoryBytes})
	if err != nil {
		return nil, err
	}
	defer s.Abandon()
	r, offset := &Repair{}, s.saver.offset.Load()
	if r.Damage, err = s.journal.Damaged(offset); r.Damage == nil {
		return nil, err
	}
	for n := 1; err == nil; n++ {
		r.Aside = folder.path(fmt.Sprintf("%s-damaged-%d", journalDir, n))
		_, err = folder.fs.Stat(r.Aside)
	}
	// Replicas and backups may have what is about to be lost, so they must start afresh.
	if err := folder.fs.Remove(s.lineagePath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	r.Salvage, err = s.journal.Repair(offset, r.Aside)
	return r, err
}
