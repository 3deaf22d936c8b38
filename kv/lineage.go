package kv

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/kv/journal"
)

// An id and an offset name one state of the data, on any server: they are Redis's replication id and
// offset. So a store that may have lost its journal's tail, or that takes writes of its own after
// following another, first branches: it takes a new id, and remembers up to where the old one holds.

const (
	lineageFile  = "lineage"
	maxAncestors = 64
)

// Origin is a point in a stream of commands.
type Origin struct {
	ID       string
	Offset   int64
	Selected int // the database that the stream has selected there
}

// Lineage is the stream's id, and the earlier ones with the offsets where they end, the latest first.
type Lineage struct {
	ID        string
	Ancestors []Origin
}

// following is the lineage, and those who follow the journal.
type following struct {
	mu sync.Mutex
	codec.Lineage
	followers    map[*Follower]struct{}
	backlogBytes int64
	unsavedSince int64 // when a mark first moved after the last save, or 0
}

func newID() string {
	var id [20]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return hex.EncodeToString(id[:])
}

// Lineage returns the stream's ids.
func (s *Store) Lineage() Lineage {
	f := &s.following
	f.mu.Lock()
	defer f.mu.Unlock()
	l := Lineage{ID: f.ID}
	for _, a := range f.Ancestors {
		l.Ancestors = append(l.Ancestors, Origin{ID: a.ID, Offset: a.End})
	}
	return l
}

// Offset is the length of the stream.
func (s *Store) Offset() int64 { return s.journal.Appended() }

// SyncedOffset is how much of the stream is safe from a power cut.
func (s *Store) SyncedOffset() int64 { return s.journal.Synced() }

// ResumePoint is where the stream ends.
func (s *Store) ResumePoint() Origin {
	offset, selected := s.journal.Position()
	return Origin{ID: s.Lineage().ID, Offset: offset, Selected: selected}
}

// BecomeReplica leaves the journal to a primary's stream, once the commands under way have ended.
// It must not be called inside Run.
func (s *Store) BecomeReplica() {
	s.setReplica(true)
	s.following.mu.Lock()
	defer s.following.mu.Unlock()
	s.dropEmptyBranch()
}

// dropEmptyBranch is for a store that will add nothing of its own. A branch with nothing on it would
// only hide what the store has in common with its primary. It needs the lock.
func (s *Store) dropEmptyBranch() {
	if f := &s.following; !f.Shared && len(f.Ancestors) > 0 && f.Ancestors[0].End == s.Offset() {
		f.ID, f.Shared, f.Ancestors = f.Ancestors[0].ID, true, f.Ancestors[1:]
	}
}

// Rename follows a primary's word that its stream goes on from here under id.
func (s *Store) Rename(id string) error {
	f := &s.following
	f.mu.Lock()
	defer f.mu.Unlock()
	if id != f.ID {
		s.takeID(id)
	}
	f.Shared = true
	return s.saveLineage()
}

// Promote takes the journal back from a primary, whose stream must have stopped. It must not be called inside Run.
func (s *Store) Promote() error {
	s.following.mu.Lock()
	err := s.branch()
	if s.following.mu.Unlock(); err == nil {
		s.setReplica(false)
	}
	return err
}

func (s *Store) setReplica(replica bool) {
	tx := s.NewTx(nil)
	// Only a script that runs long turns it away.
	for tx.Run(Alone, nil, func() error { s.replica.Store(replica); return nil }) != nil {
		s.AwaitReadmission()
	}
	s.applyLimit()
}

// branch needs the lock.
func (s *Store) branch() error {
	f := &s.following
	shared := f.Shared
	if s.takeID(newID()); len(f.Ancestors) > 0 {
		// Servers at the same offset can differ on what is selected: a Redis that was the primary
		// goes on in database 0, and so may one that had a full sync there.
		s.journal.Reselect()
	}
	if !shared {
		return nil
	}
	return s.saveOrDropLineage()
}

// disown branches, and forgets where the stream came from.
func (s *Store) disown() error {
	f := &s.following
	f.mu.Lock()
	defer f.mu.Unlock()
	s.takeID(newID())
	f.Ancestors = nil
	return s.saveOrDropLineage()
}

// saveOrDropLineage needs the lock.
func (s *Store) saveOrDropLineage() error {
	if s.saveLineage() == nil {
		return nil
	}
	// On a full disk: with no lineage, followers start afresh.
	if err := s.opts.FS.Remove(s.lineagePath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return journal.SyncDir(s.opts.FS, s.path(journalDir))
}

// takeID also ends the followers, so that they learn the id. It needs the lock.
func (s *Store) takeID(id string) {
	f := &s.following
	if f.Shared {
		s.journal.Sync() // A power cut must not leave the stream shorter than its ancestor's end.
		older := slices.DeleteFunc(f.Ancestors, func(a codec.Ancestor) bool { return a.ID == id })
		f.Ancestors = slices.Concat([]codec.Ancestor{{ID: f.ID, End: s.Offset()}}, older[:min(len(older), maxAncestors-1)])
	}
	f.ID, f.Shared = id, false
	for follower := range f.followers {
		follower.cancel(errNewID)
	}
}

var errNewID = errors.New("the stream has a new id")

// includes reports whether the stream of id, up to offset, is part of this one. It needs the lock.
func (s *Store) includes(id string, offset int64) bool {
	f := &s.following
	return id == f.ID && offset <= s.Offset() ||
		slices.ContainsFunc(f.Ancestors, func(a codec.Ancestor) bool { return a.ID == id && offset <= a.End })
}

// share precedes any use of the id that a follower may rely on. It needs the lock.
func (s *Store) share() error {
	f := &s.following
	if f.Shared {
		return nil
	}
	f.Shared = true
	err := s.saveLineage()
	f.Shared = err == nil
	return err
}

func (s *Store) lineagePath() string { return s.opts.FS.PathJoin(s.path(journalDir), lineageFile) }

// saveLineage needs the lock.
func (s *Store) saveLineage() error {
	data, err := json.Marshal(s.following.Lineage)
	if err == nil {
		err = replaceFile(s.opts.FS, s.lineagePath(), data)
	}
	if err != nil {
		return fmt.Errorf("saving the replication id: %w", err)
	}
	s.following.unsavedSince = 0
	return nil
}

// openLineage follows the recovery of the journal. It needs the lock.
func (s *Store) openLineage() error {
	data, err := readFile(s.opts.FS, s.lineagePath(), 1<<20)
	if err != nil {
		return err
	}
	var stored codec.Lineage
	if data == nil || json.Unmarshal(data, &stored) != nil || stored.ID == "" {
		if stored = (codec.Lineage{ID: newID()}); data != nil {
			s.opts.Logger.Warn("the replication id is damaged; replicas and backups will start afresh", "file", s.lineagePath())
		}
	}
	if s.following.Lineage = stored; s.IsReplica() {
		return nil
	}
	if err = s.branch(); s.opts.Offline {
		s.dropEmptyBranch()
	}
	return err
}

// setLineage gives a staged store the id of the stream that it copies, or a new one for "".
func (s *Store) setLineage(id string) error {
	f := &s.following
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.Lineage = (codec.Lineage{ID: id, Shared: true}); id == "" {
		f.Lineage = codec.Lineage{ID: newID()}
	}
	return s.saveLineage()
}
